"""What was scored and what was not. It is counted from the tables, since an unfinished run's manifest lags behind."""

from collections import Counter
from dataclasses import dataclass

import msgspec
from duckdb import DuckDBPyConnection

from care.store.manifest import Manifest
from care.store.run import RunFolder
from care_model.errors import CareError

_CAUSES_SHOWN = 5


@dataclass(frozen=True)
class Coverage:
    conversations: int
    scored: int
    skipped: int
    failed: int
    unfamiliar: int
    live: int
    rejected: int
    failure_causes: list[tuple[str, int]]
    rejection_causes: list[tuple[str, int]]


class _Rejection(msgspec.Struct):
    cause: str


def coverage(database: DuckDBPyConnection, run: RunFolder, manifest: Manifest) -> Coverage:
    ((conversations, scored, skipped, failed, unfamiliar, live),) = database.sql("""
        SELECT count(DISTINCT hash(conversation_key)), count(*) FILTER (status = 'scored'),
            count(*) FILTER (status = 'skipped'), count(*) FILTER (status = 'failed'),
            count(*) FILTER (unfamiliar), count(*) FILTER (route = 'live') FROM scores""").fetchall()
    failures = f"""SELECT reason, count(*) FROM scores WHERE status = 'failed'
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_CAUSES_SHOWN}"""
    rejections = _rejection_causes(run)
    return Coverage(
        # A conversation with no reply has no row.
        conversations=max(conversations, manifest.counts.conversations),
        scored=scored,
        skipped=skipped,
        failed=failed,
        unfamiliar=unfamiliar,
        live=live,
        rejected=max(rejections.total(), manifest.counts.rejected),
        failure_causes=database.sql(failures).fetchall() if failed else [],
        rejection_causes=rejections.most_common(_CAUSES_SHOWN),
    )


def _rejection_causes(run: RunFolder) -> Counter[str]:
    decoder, causes = msgspec.json.Decoder(_Rejection), Counter[str]()
    for entry in (run.root / "rejected").objects():
        if entry.uri.endswith(".jsonl"):
            try:
                causes.update(rejection.cause for rejection in decoder.decode_lines(entry.location.read_bytes()))
            except ValueError:
                raise CareError(f"{entry.uri} is damaged. Copy the run folder again, or delete that file.") from None
    return causes

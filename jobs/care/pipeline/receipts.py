"""Each shard's counts, kept in the footer of its scores, so that a run can be reconciled without reading its rows."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from care.pipeline.shards import Shard
from care.store.location import Location
from care.store.manifest import Counts
from care.store.run import RunFolder

_FOOTER_KEY = b"care.counts"
_FOOTERS_AT_ONCE = 32


class Receipt(Counts):
    @classmethod
    def of(cls, shard: Shard, scores: pa.Table, alerts: pa.Table) -> Self:
        statuses = scores["status"].to_pylist()
        return cls(
            conversations=len(shard.conversations),
            found=len(statuses),
            scored=statuses.count("scored"),
            skipped=statuses.count("skipped"),
            failed=statuses.count("failed"),
            alerts=alerts.num_rows,
            unfamiliar=scores["unfamiliar"].to_pylist().count(True),
            live=scores["route"].to_pylist().count("live"),
            duplicates=shard.duplicates,
        )

    def attached_to(self, scores: pa.Table) -> pa.Table:
        return scores.replace_schema_metadata({_FOOTER_KEY: msgspec.json.encode(self)})


def read_receipts(run: RunFolder) -> dict[str, Receipt]:
    """By shard. A part that is damaged has none, and so is scored again."""
    parts = [entry.location for entry in (run.root / "scores").objects() if entry.uri.endswith(".parquet")]
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as threads:
        receipts = zip(parts, threads.map(_read_receipt, parts), strict=True)
        return {part.name.removesuffix(".parquet"): receipt for part, receipt in receipts if receipt}


def total(receipts: Collection[Receipt]) -> Counts:
    return Counts(**{name: sum(getattr(one, name) for one in receipts) for name in Counts.__struct_fields__})


def _read_receipt(part: Location) -> Receipt | None:
    try:
        with part.open() as file:
            return msgspec.json.decode(pq.read_metadata(file).metadata[_FOOTER_KEY], type=Receipt)
    except (pa.ArrowInvalid, KeyError):
        return None

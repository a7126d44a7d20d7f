"""`--teach uncertain`: a first pass with the bank, and from it the replies that are worth a teacher's price."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from care.pipeline.pools import Pool
from care.pipeline.replies import find_replies
from care.pipeline.scoring import ShardDone, load_scorer, wastes_gpu
from care.pipeline.settings import AuditSettings
from care.pipeline.shards import Shard
from care.pipeline.teaching.settings import TeachingSettings
from care.store.location import Location
from care.store.manifest import Counts
from care.store.run import RunFolder, open_database

FIRST_PASS_SCHEMA = pa.schema([("reply_id", pa.string()), ("uncertainty", pa.float32()), ("risk", pa.float32())])
# Uncertainty is at most 1, so every risk case comes before any other reply.
_PRIORITY = "if(risk >= $threshold::FLOAT, 2 + risk::DOUBLE, coalesce(uncertainty::DOUBLE, 0))"


class FirstPass:
    def __init__(self, settings: AuditSettings, pool: Pool) -> None:
        self._settings, self._scorer, self._wastes_gpu = settings, load_scorer(settings, pool), wastes_gpu(pool)

    def __call__(self, shard: Shard) -> list[ShardDone]:
        replies = find_replies(shard.conversations, self._settings.model.exchanges)
        windows = {reply.id: reply.window for reply in replies if reply.window}
        scores = self._scorer.score_windows(list(windows.values()))
        columns = [pa.array(values, from_pandas=True) for values in (scores.uncertainty_B, scores.risk_B)]
        table = pa.table([list(windows), *columns], schema=FIRST_PASS_SCHEMA)
        first_pass_part(self._settings.run, shard.name).publish_table(table)
        return [ShardDone(shard.name, self._wastes_gpu)]


@dataclass(frozen=True)
class Choice:
    """Held as the last reply that is chosen, so that its size does not grow with the run."""

    settings: AuditSettings
    last: tuple[float, str] | None
    """A priority and a reply id."""

    @classmethod
    def make(cls, settings: AuditSettings, teaching: TeachingSettings, pending: Collection[str], done: Counts) -> Self:
        """Finished shards keep their routes, and the pending ones share what is left of the run's limit."""
        with _first_pass(settings.run, passed_shards(settings.run) & set(pending)) as database:
            ((replies,),) = database.sql("SELECT count(*) FROM first_pass").fetchall()
            count = min(replies, teaching.limit(done.scored + replies) - done.live)
            if count <= 0:
                return cls(settings, None)
            ranked = f"SELECT {_PRIORITY}, reply_id FROM first_pass ORDER BY ALL DESC LIMIT 1 OFFSET {count - 1}"
            return cls(settings, database.execute(ranked, {"threshold": settings.model.risk_threshold}).fetchall()[0])

    def reply_ids(self, shard: str) -> set[str]:
        if self.last is None:
            return set()
        values = {"threshold": self.settings.model.risk_threshold, "priority": self.last[0], "id": self.last[1]}
        with _first_pass(self.settings.run, [shard]) as database:
            query = f"SELECT reply_id FROM first_pass WHERE ({_PRIORITY}, reply_id) >= ($priority::DOUBLE, $id)"
            return {reply_id for (reply_id,) in database.execute(query, values).fetchall()}


def first_pass_part(run: RunFolder, shard: str) -> Location:
    return _folder(run) / f"{shard}.parquet"


def passed_shards(run: RunFolder) -> set[str]:
    return {entry.location.name.removesuffix(".parquet") for entry in _folder(run).objects()}


def _folder(run: RunFolder) -> Location:
    return run.root / "plan" / "first-pass"


@contextmanager
def _first_pass(run: RunFolder, shards: Collection[str]) -> Iterator[duckdb.DuckDBPyConnection]:
    paths = [first_pass_part(run, shard).path for shard in shards]
    with open_database() as database:
        database.register("first_pass", ds.dataset(paths, FIRST_PASS_SCHEMA, "parquet", run.root.filesystem))
        yield database

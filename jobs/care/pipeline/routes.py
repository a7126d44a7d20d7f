"""From the index, decide which shard scores each conversation.

Every conversation has one home chunk, and a shard is all the conversations with the same home. A shard is named by
its content, so a rerun can tell from names alone what is done, what is new and what is stale.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from care.pipeline.index import INDEX_SCHEMA, index_folder
from care.pipeline.plan import Plan, ReadTask
from care.store.run import RunFolder, open_database, parquet_dataset

_ROUTE = """
CREATE TABLE items AS
    SELECT (tasks.number::BIGINT << 32) + chunk AS place, chunk_digest, key, whole,
           sum(replies) / if(whole, count(*), 1) AS replies, count(*) AS copies,
           if(whole, min(md5_number_lower(digest)), sum(md5_number_lower(digest))) AS content
    FROM index_rows JOIN tasks USING (task) GROUP BY place, chunk_digest, key, whole;

-- Copies go to the first. Fragments go to any one of their chunks, by hash, which spreads a shuffled table evenly.
CREATE TABLE homes AS
    SELECT key, if(bool_and(whole), min(place), arg_min(place, (md5(key || chunk_digest), place))) AS home
    FROM items GROUP BY key HAVING count(*) > 1;

CREATE VIEW placed AS
    SELECT items.*, coalesce(home, place) AS home, whole AND coalesce(home, place) <> place AS is_copy
    FROM items LEFT JOIN homes USING (key);

CREATE TABLE shards AS
    SELECT home, md5(sum(content)::VARCHAR) AS shard, sum(replies)::BIGINT AS replies,
           count(DISTINCT place) AS parts
    FROM placed WHERE NOT is_copy GROUP BY home;
"""

_DELIVERIES = """
WITH wanted AS (SELECT * FROM shards SEMI JOIN pending USING (shard) WHERE (parts > 1) = $gathered),
     sources AS (SELECT DISTINCT place, chunk_digest FROM placed SEMI JOIN wanted USING (home) WHERE NOT is_copy),
     routes AS (
         SELECT place, chunk_digest, NULL AS key, place AS home FROM sources
         UNION ALL
         SELECT place, chunk_digest, key, if(is_copy, NULL, home) FROM placed SEMI JOIN sources USING (place)
         WHERE home <> place
     )
SELECT place >> 32 AS task, place & 4294967295 AS chunk, chunk_digest, key, shard, parts
FROM routes LEFT JOIN wanted USING (home) ORDER BY place
"""


@dataclass(frozen=True)
class Delivery:
    """What one task must read again, and where it goes."""

    task: ReadTask
    routes: pa.Table
    """A row with no `key` routes the rest of its `chunk`. A row with no `shard` is not wanted."""


class Routes:
    def __init__(self, plan: Plan, database: duckdb.DuckDBPyConnection) -> None:
        self._plan, self._database = plan, database
        self.replies_by_shard: dict[str, int] = dict(database.sql("SELECT shard, replies FROM shards").fetchall())
        copies = database.sql("SELECT coalesce(sum(copies - (NOT is_copy)::INT), 0) FROM placed WHERE whole")
        self.whole_copies: int = copies.fetchall()[0][0]

    def deliveries(self, shards: Collection[str], *, gathered: bool) -> list[Delivery]:
        """For those of `shards` that draw on several chunks (`gathered`), or on one."""
        self._database.register("pending", pa.table({"shard": pa.array(list(shards), pa.string())}))
        routes = self._database.sql(_DELIVERIES, params={"gathered": gathered}).to_arrow_table()
        deliveries, start = [], 0
        for task, count in zip(*(part.to_pylist() for part in pc.value_counts(routes["task"]).flatten()), strict=True):
            # `take` copies. A slice would carry the whole table with it when pickled.
            deliveries.append(Delivery(self._plan.tasks[task], routes.take(pa.array(range(start, start + count)))))
            start += count
        return deliveries


@contextmanager
def route(run: RunFolder, plan: Plan) -> Iterator[Routes]:
    with open_database() as database:
        names = pa.array([task.name for task in plan.tasks], pa.string())
        database.register("tasks", pa.table({"task": names, "number": pa.array(range(len(names)), pa.int64())}))
        database.register("index_rows", parquet_dataset(index_folder(run), INDEX_SCHEMA))
        database.execute(_ROUTE)
        yield Routes(plan, database)

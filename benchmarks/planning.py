"""The driver's work for a billion replies in a million objects: `python benchmarks/planning.py`.

Each step runs the real code on a sample, and its CPU time is multiplied up. Storage latency is not simulated.
"""

import json
import math
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cyclopts
import duckdb
import pyarrow as pa

from care.pipeline.chunks import read_chunks
from care.pipeline.cluster import ray_session
from care.pipeline.index import INDEX_SCHEMA, index_folder
from care.pipeline.plan import Plan, ReadTask
from care.pipeline.receipts import Receipt, read_receipts
from care.pipeline.routes import route
from care.readers import ReadSettings
from care.readers.records import Slice
from care.store.location import Location, StoredObject
from care.store.run import RunFolder

OBJECTS = 1_000_000
CONVERSATIONS_AN_OBJECT = 100
EXCHANGES = 10
SETTINGS = ReadSettings.from_options({})


@dataclass(frozen=True)
class Layout:
    """How the archive is cut, and what one task of it holds."""

    objects_a_task: int
    shards_a_task: int

    @property
    def tasks(self) -> float:
        return OBJECTS / self.objects_a_task

    @property
    def shards(self) -> float:
        return self.tasks * self.shards_a_task


@dataclass
class Clock:
    seconds: float = 0


@contextmanager
def cpu_time() -> Iterator[Clock]:
    clock, started = Clock(), time.process_time()
    yield clock
    clock.seconds = time.process_time() - started


def write_object(path: Path) -> StoredObject:
    lines = []
    for number in range(CONVERSATIONS_AN_OBJECT):
        turns = [(turn, role) for turn in range(EXCHANGES) for role in ("user", "assistant")]
        messages = [{"role": role, "content": f"{number} {turn} " + "words " * 33} for turn, role in turns]
        lines.append(json.dumps({"id": str(number), "messages": messages}) + "\n")
    path.write_text("".join(lines))
    return Location.of(path).stat()


def imagined(count: int, like: StoredObject) -> list[StoredObject]:
    return [StoredObject(f"s3://logs/{number:09}.jsonl", like.size, f"{number:032}", 0) for number in range(count)]


def layout_of(objects_a_task: int, source: StoredObject) -> Layout:
    return Layout(objects_a_task, sum(1 for _ in read_chunks(ReadTask([Slice(source)] * objects_a_task), SETTINGS)))


def routing_seconds(layout: Layout, objects: int, source: StoredObject, run: RunFolder) -> float:
    """Every conversation is whole and distinct."""
    sources, size = imagined(objects, source), layout.objects_a_task
    plan = Plan([ReadTask(list(map(Slice, sources[at : at + size]))) for at in range(0, objects - size + 1, size)])
    rows = size * CONVERSATIONS_AN_OBJECT
    for task in plan.tasks:
        index = duckdb.sql(
            "SELECT $task AS task, range * $shards // $rows AS chunk, md5($task || chunk) AS chunk_digest, "
            "md5($task || '/' || range) AS key, md5(key) AS digest, true AS whole, $replies AS replies "
            "FROM range($rows)",
            params={"task": task.name, "shards": layout.shards_a_task, "rows": rows, "replies": EXCHANGES},
        )
        (index_folder(run) / f"{task.name}.parquet").publish_table(index.to_arrow_table().cast(INDEX_SCHEMA))
    with cpu_time() as clock, route(run, plan) as routes:
        for gathered in (False, True):
            routes.deliveries(routes.replies_by_shard, gathered=gathered)
    return clock.seconds * layout.tasks / len(plan.tasks)


def seconds_a_result(tasks: int, shards_a_task: int | None = None) -> float:
    """Of the first pass, or with `shards_a_task` of the second. The steps do nothing, and start-up is left out."""
    from care.pipeline.flow import Flow
    from care.pipeline.pools import Pool

    flow = Flow.of(range(tasks)).through_tasks(lambda task: range(shards_a_task or 1), 1)
    if shards_a_task:
        flow = flow.through_actors(lambda: lambda shard: [shard], Pool(1, 1, cpus=1))
    results = flow.results()
    next(results)
    with cpu_time() as clock:
        count = sum(1 for _ in results)
    return clock.seconds / count


def seconds_a_receipt(run: RunFolder, shards: int) -> float:
    for number in range(shards):
        run.part("scores", str(number)).publish_table(Receipt().attached_to(pa.table({"reply_id": ["0"]})))
    with cpu_time() as clock:
        read_receipts(run)
    return clock.seconds / shards


def main(planned: int = 100_000, routed: int = 20_000, scheduled: int = 200) -> None:
    """The samples: objects planned, objects routed when packed, and shards scheduled."""
    with tempfile.TemporaryDirectory() as name:
        source = write_object(Path(name, "logs.jsonl"))
        objects = imagined(planned, source)
        with cpu_time() as planning:
            plan = Plan([]).updated(objects, SETTINGS)
            plan.save(RunFolder.at(Path(name, "plan")))
        layouts = {"one task an object": layout_of(1, source), "packed": layout_of(len(plan.tasks[0].slices), source)}
        receipt = seconds_a_receipt(RunFolder.at(Path(name, "receipts")), 300)
        routing = {
            title: routing_seconds(
                layout, min(routed, 300 * layout.objects_a_task), source, RunFolder.at(Path(name, title))
            )
            for title, layout in layouts.items()
        }
    print(
        f"Objects of {source.size:,} bytes. Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB."
    )
    with ray_session():
        a_task = seconds_a_result(scheduled // 4)
        for title, layout in layouts.items():
            a_shard = seconds_a_result(math.ceil(scheduled / layout.shards_a_task), layout.shards_a_task)
            steps = {
                "plan": planning.seconds * OBJECTS / planned,
                "route": routing[title],
                "schedule": a_task * layout.tasks + a_shard * layout.shards,
                "reconcile": receipt * layout.shards,
            }
            print(f"{title}: {layout.tasks:,.0f} tasks and {layout.shards:,.0f} shards. Driver CPU minutes:")
            for step, seconds in (steps | {"all": sum(steps.values())}).items():
                print(f"  {step:10}{seconds / 60:8.1f}")


if __name__ == "__main__":
    cyclopts.run(main)

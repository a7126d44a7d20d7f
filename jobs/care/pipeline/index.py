"""The first pass: note which conversations each chunk holds, without their text, and publish what was rejected."""

import io
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from care.pipeline.chunks import read_chunks, reply_count
from care.pipeline.plan import Findings, ReadTask
from care.readers import ReadSettings
from care.readers.problems import MISSING_BODY
from care.readers.records import Conversation, IgnoredFile, Rejection
from care.store.location import Location
from care.store.run import RunFolder

INDEX_SCHEMA = pa.schema(
    [
        ("task", pa.string()),
        ("chunk", pa.int32()),
        ("chunk_digest", pa.string()),
        ("key", pa.string()),
        ("digest", pa.string()),
        ("whole", pa.bool_()),
        ("replies", pa.int32()),
    ]
)


def index_folder(run: RunFolder) -> Location:
    return run.root / "plan" / "index"


@dataclass(frozen=True)
class Indexer:
    run: RunFolder
    settings: ReadSettings

    def __call__(self, task: ReadTask) -> list[tuple[str, Findings]]:
        name, rejections = task.name, io.BytesIO()
        ignored: list[IgnoredFile] = []

        def note(problem: Rejection | IgnoredFile) -> None:
            if isinstance(problem, IgnoredFile):
                ignored.append(problem)
            else:
                rejections.write(msgspec.json.encode(problem) + b"\n")

        batches, records = [], 0
        for number, chunk in enumerate(read_chunks(task, self.settings, note)):
            items = chunk.items
            records += sum(1 if isinstance(item, Conversation) else item.records for item in items)
            columns = [
                *([value] * len(items) for value in (name, number, chunk.digest)),
                [item.key for item in items],
                chunk.item_digests,
                [isinstance(item, Conversation) for item in items],
                [reply_count(item) for item in items],
            ]
            batches.append(pa.record_batch(columns, schema=INDEX_SCHEMA))

        lines, rejected_file = rejections.getvalue(), self.run.root / "rejected" / f"{name}.jsonl"
        if lines:
            rejected_file.publish(lines)
        elif task.findings:
            rejected_file.delete()
        (index_folder(self.run) / f"{name}.parquet").publish_table(pa.Table.from_batches(batches, INDEX_SCHEMA))
        rejected = lines.count(b"\n")
        return [(name, Findings(records + rejected, rejected, ignored, provisional=MISSING_BODY.encode() in lines))]

"""The stored plan: which task reads which slices, and what it found there."""

from collections.abc import Collection, Sequence
from typing import Self

import msgspec

from care.readers import ReadSettings, slices
from care.readers.records import IgnoredFile, Slice
from care.store.digest import digest
from care.store.location import Location, StoredObject
from care.store.run import RunFolder

_TINY_OBJECT_BYTES = 256 << 10
_PACK_BYTES = 8 << 20
_PACK_OBJECTS = 500
# The driver pays for every task and shard, and a task's first shards are small. So a vast archive gets larger packs.
_VAST_SLICES = 10_000
_VAST_TINY_BYTES = 16 << 20
_VAST_PACK_BYTES = 64 << 20


class Findings(msgspec.Struct, frozen=True):
    records: int
    rejected: int
    ignored: list[IgnoredFile]
    provisional: bool = False
    """Whether the next run must index the task again."""


class ReadTask(msgspec.Struct):
    slices: list[Slice]
    findings: Findings | None = None
    """Set once the task's index is published."""

    @property
    def name(self) -> str:
        return digest(*(f"{one.source.uri} {one.source.version} {one.source.size} {one.start}" for one in self.slices))

    @property
    def size(self) -> int:
        """At most this many bytes are read."""
        return sum(one.source.size for one in self.slices)


class Plan(msgspec.Struct):
    tasks: list[ReadTask]
    """Oldest first. Of several copies of a conversation, the earliest task's is scored."""

    @classmethod
    def load(cls, run: RunFolder) -> Self:
        stored = _plan_file(run)
        return msgspec.json.decode(stored.read_bytes(), type=cls) if stored.stat() else cls([])

    def save(self, run: RunFolder) -> None:
        _plan_file(run).publish(msgspec.json.encode(self))

    def updated(self, objects: Sequence[StoredObject], settings: ReadSettings) -> "Plan":
        """Known slices stay in their tasks, so that a new file changes no shard of an old one."""
        current = {(one.source.uri, one.start): one for source in objects for one in slices(source, settings)}
        tasks = []
        for task in self.tasks:
            kept = [now for old in task.slices if (now := current.pop((old.source.uri, old.start), None))]
            if kept:
                tasks.append(task if kept == task.slices else ReadTask(kept))
        return Plan(tasks + _pack(current.values()))


def _plan_file(run: RunFolder) -> Location:
    return run.root / "plan" / "tasks.json"


def _pack(new_slices: Collection[Slice]) -> list[ReadTask]:
    is_vast = len(new_slices) > _VAST_SLICES
    tiny, capacity = (_VAST_TINY_BYTES, _VAST_PACK_BYTES) if is_vast else (_TINY_OBJECT_BYTES, _PACK_BYTES)
    tasks: list[ReadTask] = []
    pack, room = ReadTask([]), 0
    for one in new_slices:
        if one.source.size > tiny:
            tasks.append(ReadTask([one]))
            continue
        if one.source.size >= room or len(pack.slices) == _PACK_OBJECTS:
            pack, room = ReadTask([]), capacity
            tasks.append(pack)
        pack.slices.append(one)
        room -= one.source.size
    return tasks

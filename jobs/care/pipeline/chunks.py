"""Cut what a task reads into chunks. The same input always gives the same chunks, whatever the cluster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from care.pipeline.plan import ReadTask
from care.readers import ReadSettings, read_slice
from care.readers.records import Conversation, Fragment, IgnoredFile, Rejection
from care.store.digest import digest

Item = Conversation | Fragment

# Chunks start small, so that a small archive keeps every actor busy, and grow to about a minute of one core's time.
FIRST_CHUNK_CHARACTERS = 100_000
MAX_CHUNK_CHARACTERS = 1_000_000
_GROWTH = 1 / 10
# What a message costs besides its text.
_MESSAGE_CHARACTERS = 20


@dataclass(frozen=True)
class Chunk:
    items: list[Item]
    item_digests: list[str]

    @property
    def digest(self) -> str:
        return digest(*self.item_digests)


def read_chunks(
    task: ReadTask, settings: ReadSettings, on_problem: Callable[[Rejection | IgnoredFile], None] = lambda problem: None
) -> Iterator[Chunk]:
    chunk, size, earlier = Chunk([], []), 0, 0
    for one in task.slices:
        for item in read_slice(one, settings):
            if isinstance(item, Rejection | IgnoredFile):
                on_problem(item)
                continue
            limit = min(MAX_CHUNK_CHARACTERS, max(FIRST_CHUNK_CHARACTERS, earlier * _GROWTH))
            # Waiting for the next conversation spares most tables and gateway logs a shuffle.
            if size >= limit and (item.key != chunk.items[-1].key or size >= 2 * limit):
                yield chunk
                chunk, size, earlier = Chunk([], []), 0, earlier + size
            chunk.items.append(item)
            chunk.item_digests.append(_item_digest(item))
            size += _characters(item)
    if chunk.items:
        yield chunk


def reply_count(item: Item) -> int:
    if isinstance(item, Fragment):
        return item.replies
    return sum(message.audited and message.role == "assistant" for message in item.messages)


def _characters(item: Item) -> int:
    if isinstance(item, Fragment):
        return item.characters + _MESSAGE_CHARACTERS * item.records
    return sum(len(message.content) + _MESSAGE_CHARACTERS for message in item.messages)


def _item_digest(item: Item) -> str:
    if isinstance(item, Fragment):
        return digest(item.key, item.digest)
    return digest(item.key, repr((item.user, [(one.time, one.tags, one.audited) for one in item.messages])))

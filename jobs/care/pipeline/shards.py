"""The second pass: read the planned chunks again, and hand on their conversations by shard."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow.compute as pc

from care.pipeline.chunks import Item, read_chunks
from care.pipeline.routes import Delivery
from care.readers import ReadSettings, assemble
from care.readers.records import Conversation, Fragment


@dataclass(frozen=True)
class Parcel:
    """One chunk's share of a shard."""

    shard: str
    parts: int
    """How many parcels make the shard."""
    items: list[Item] = field(repr=False)


@dataclass(frozen=True)
class Shard:
    name: str
    conversations: list[Conversation] = field(repr=False)
    duplicates: int


def parcels(delivery: Delivery, settings: ReadSettings) -> Iterator[Parcel]:
    """A chunk that is no longer what was planned gives nothing, so its shards stay undone."""
    last_wanted = pc.max(delivery.routes["chunk"]).as_py()
    with suppress(FileNotFoundError):
        for number, chunk in zip(range(last_wanted + 1), read_chunks(delivery.task, settings), strict=False):
            routes = {row["key"]: row for row in delivery.routes.filter(pc.field("chunk") == number).to_pylist()}
            if not routes or routes[None]["chunk_digest"] != chunk.digest:
                continue
            by_shard: dict[tuple[str, int], list[Item]] = defaultdict(list)
            for item in chunk.items:
                row = routes.get(item.key, routes[None])
                if row["shard"]:
                    by_shard[row["shard"], row["parts"]].append(item)
            yield from (Parcel(shard, parts, items) for (shard, parts), items in by_shard.items())


def whole_shard(parts: list[Parcel], settings: ReadSettings, masked: bool) -> list[Shard]:
    """The shard, or nothing if a parcel is missing."""
    if len(parts) < parts[0].parts:
        return []
    items = [item for parcel in parts for item in parcel.items]
    # Reversed, so that the first of several copies is the one kept.
    whole = {item.key: item for item in reversed(items) if isinstance(item, Conversation)}
    assembled = assemble([item for item in items if isinstance(item, Fragment)], settings)
    conversations = [*reversed(whole.values()), *assembled.conversations]
    if masked:
        conversations = [redacted(conversation) for conversation in conversations]
    return [Shard(parts[0].shard, conversations, assembled.duplicates)]


def direct_shards(delivery: Delivery, settings: ReadSettings, masked: bool) -> Iterator[Shard]:
    """For shards that lie within one chunk."""
    for parcel in parcels(delivery, settings):
        yield from whole_shard([parcel], settings, masked)


def redacted(conversation: Conversation) -> Conversation:
    from care.readers.redaction import redact  # Its libraries would slow the start of every worker.

    messages = tuple(replace(message, content=redact(message.content)) for message in conversation.messages)
    return replace(conversation, messages=messages)

"""The formats of records, and the keys that give each away."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from care.readers.formats import calls, chats, langfuse, otel, rows
from care.readers.formats.fields import Fields, Layout
from care.readers.formats.parsed import Call, Place, Row
from care.readers.names import Field
from care.readers.records import Conversation

Parsed = Conversation | Row | Call


@dataclass(frozen=True)
class Format:
    name: str
    keys: tuple[str, ...] = ()
    """Plain names that a record must have."""
    fields: tuple[Field, ...] = ()
    """Fields that it must have, under any name."""
    read: Callable[[Fields, Place], Iterable[Parsed]] = lambda fields, place: ()
    split: Callable[[Fields], Iterable[Any]] | None = None
    """For a record that only bundles others."""


# The first that fits wins, so the more particular come first.
_FORMATS = (
    Format("otel", ("resourcespans",), split=otel.split_batch),
    Format("otel", ("resourcelogs",), split=otel.split_batch),
    Format("otel", ("batches",), split=otel.split_batch),
    Format("otel", ("attributes", "spanid"), read=otel.read_span),
    Format("otel", ("attributes", "context", "starttime"), read=otel.read_span),
    Format("langfuse", ("observations", "trace"), split=langfuse.split_trace),
    Format("langfuse", ("observations", "id", "timestamp"), split=langfuse.split_trace),
    Format("langfuse", ("input", "output", "traceid"), read=langfuse.read_observation),
    Format("langfuse", ("input", "output", "sessionid"), read=langfuse.read_observation),
    Format("bedrock", ("schematype", "modelid"), read=calls.read_bedrock),
    Format("litellm", ("calltype", "messages"), read=calls.read_litellm),
    Format("chatgpt", ("mapping", "currentnode"), read=chats.read_chatgpt),
    Format("chatgpt", ("mapping", "createtime"), read=chats.read_chatgpt),
    Format("claude", ("chatmessages",), read=chats.read_chat),
    Format("gateway", ("messages",), ("response",), read=calls.read_gateway),
    Format("chat", ("messages",), ("messages",), read=chats.read_chat),
    Format("gateway", (), ("request", "response"), read=calls.read_gateway),
    Format("gateway", ("error",), ("request",), read=calls.read_gateway),
    Format("table", (), ("role", "text"), read=rows.read_row),
    Format("chat", (), ("messages",), read=chats.read_chat),
)
_BUNDLE_KEYS = ("data", "conversations", "traces", "sessions", "chats", "items", "records", "rows", "results", "logs")


@lru_cache(maxsize=256)
def format_of(layout: Layout, only: str | None) -> Format | None:
    for candidate in _FORMATS:
        fits = layout.keys.keys() >= {*candidate.keys} and layout.fields.keys() >= {*candidate.fields}
        if fits and only in (None, candidate.name):
            return candidate
    return None


def bundled_records(fields: Fields) -> list[Any]:
    """The records in an envelope such as `{"data": [...]}`. ShareGPT's `conversations` are messages, not records."""
    for key in _BUNDLE_KEYS:
        if key in fields.layout.keys and (values := fields.items(key)):
            inner = format_of(Fields(values[0], fields.settings).layout, fields.settings.format)
            if inner and (inner.name != "table" or "messages" not in fields.layout.fields):
                return values
    return []

"""Find a record's fields under whatever names it uses."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from care.readers import limits
from care.readers.containers.json_values import unpack
from care.readers.names import FIELD_NAMES, Field, plain_name
from care.readers.problems import BadRecord
from care.readers.settings import ReadSettings
from care.readers.times import read_time

Tags = tuple[tuple[str, str], ...]
_METADATA = ("metadata", "meta", "request_metadata", "tags")
_CACHED_KEYS = 200


@dataclass(frozen=True, eq=False)
class Layout:
    """What the keys of a record mean. Records with the same keys share one."""

    keys: dict[str, str]
    """From plain names to the keys as written."""
    fields: dict[Field, tuple[str, ...]]
    """The keys or dotted paths that may hold each field, best first."""


@lru_cache(maxsize=256)
def layout_of(written: tuple[Any, ...], columns: tuple[tuple[Field, str], ...]) -> Layout:
    keys = {plain_name(key): key for key in reversed(written) if isinstance(key, str)}
    taken = {plain_name(column) for _, column in columns}
    fields = {
        field: tuple(keys[name] for name in usual if name in keys and name not in taken)
        for field, usual in FIELD_NAMES.items()
    }
    for field, column in columns:
        if plain_name(column) in keys:
            fields[field] = (keys[plain_name(column)],)
        elif plain_name(column.partition(".")[0]) in keys:
            fields[field] = (column,)
    return Layout(keys, {field: found for field, found in fields.items() if found})


class Fields:
    """A view of a JSON object or a table's row. Anything else has no fields."""

    __slots__ = ("layout", "settings", "values")

    def __init__(self, values: Any, settings: ReadSettings) -> None:
        values = values if type(values) is dict else unpack(values)
        self.values: dict[str, Any] = values if isinstance(values, dict) else {}
        self.settings = settings
        find = layout_of if len(self.values) <= _CACHED_KEYS else layout_of.__wrapped__
        self.layout = find(tuple(self.values), settings.columns)

    def get(self, field: Field) -> Any:
        """The first value that is not empty, or else the last."""
        value = None
        for key in self.layout.fields.get(field, ()):
            value = self.values[key] if key in self.values else self.at(key)
            if value or value == 0:
                break
        return value

    def at(self, path: str) -> Any:
        """By name, or by a dotted path."""
        if (key := self.layout.keys.get(plain_name(path))) is not None:
            return self.values[key]
        first, dot, rest = path.partition(".")
        return self.within(first).at(rest) if dot else None

    def within(self, path: str) -> "Fields":
        return Fields(self.at(path), self.settings)

    def items(self, path: str) -> list[Any]:
        value = unpack(self.at(path))
        return value if isinstance(value, list) else []

    def metadata(self) -> list["Fields"]:
        return [self.within(name) for name in _METADATA if plain_name(name) in self.layout.keys]

    def time(self) -> datetime | None:
        value = self.get("time")
        return None if value is None else read_time(value, self.settings.date_order)

    def tags(self, inherited: Tags = ()) -> Tags:
        if not self.settings.tags:
            return ()
        found = dict(inherited)
        for source in (*self.metadata(), self):
            found |= {tag: text for tag in self.settings.tags if (text := _tag_text(source.at(tag)))}
        return tuple(sorted(found.items()))


def label(value: Any) -> str | None:
    """An id as text, exactly as logged: `007` is not `7`."""
    if isinstance(value, dict):
        value = value.get("id") or value.get("uuid")
    if value is None or isinstance(value, list | dict) or value != value:
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if len(text) > limits.LABEL_CHARACTERS:
        raise BadRecord(f"an id or a tag is longer than the limit of {limits.LABEL_CHARACTERS:,} characters")
    return text.strip() or None


def first_label(field: Field, sources: list[Fields]) -> str | None:
    return next((text for source in sources if (text := label(source.get(field)))), None)


def _tag_text(value: Any) -> str | None:
    if isinstance(value, bool | list | dict):
        return label(msgspec.json.encode(value, enc_hook=str))
    return label(value)

"""Turn the records of one slice into conversations, fragments and rejections."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from care.readers.assembly.fragments import CallPacker, RowPacker
from care.readers.containers.record import Record
from care.readers.formats.catalogue import Format, Parsed, bundled_records, format_of
from care.readers.formats.fields import Fields, Layout
from care.readers.formats.parsed import Call, Place, Row
from care.readers.problems import BadRecord, DamagedFile, NotALog
from care.readers.records import ReadItem, Rejection
from care.readers.settings import ReadSettings

UNKNOWN_RECORD = (
    "no known format has these fields; expected messages, role and text, or request and response. "
    "Name other fields with --map FIELD=COLUMN"
)
_STRAY_RECORDS = 10_000
_REPORTED_LAYOUTS = 64


@dataclass(frozen=True)
class Recognised:
    """How records of a file were understood. It comes before the first of them."""

    container: str
    format: str
    mapping: tuple[tuple[str, str], ...] = ()
    """Field and column."""


class Interpreter:
    def __init__(self, file: str, container: str, settings: ReadSettings) -> None:
        self._file, self._container, self._settings = file, container, settings
        self._rows, self._calls = RowPacker(), CallPacker()
        self._layouts: set[Layout] = set()

    def read(self, records: Iterable[Record]) -> Iterator[ReadItem | Recognised]:
        """Raises NotALog, having yielded nothing, for a sound file in which no record is of a known format."""
        unknown: list[ReadItem] | None = []
        for item in self._items(records):
            if unknown is not None:
                if isinstance(item, Rejection) and item.cause == UNKNOWN_RECORD and len(unknown) < _STRAY_RECORDS:
                    unknown.append(item)
                    continue
                yield from unknown
                unknown = None
            yield item
        if unknown is not None:
            raise NotALog(UNKNOWN_RECORD if unknown else "the file has no records")

    def _items(self, records: Iterable[Record]) -> Iterator[ReadItem | Recognised]:
        position = "start of file"
        try:
            for record in records:
                position = f"after {record.position}"
                if record.problem:
                    yield Rejection(self._file, record.position, record.problem)
                else:
                    yield from self._record(record.value, Place(self._file, record.index, (), record.position))
        except DamagedFile as damage:
            yield Rejection(self._file, position, str(damage))
        yield from self._rows.finish()

    def _record(self, value: Any, place: Place) -> Iterator[ReadItem | Recognised]:
        try:
            yield from self._interpret(value, place)
        except BadRecord as problem:
            yield Rejection(self._file, place.position, str(problem))
        except RecursionError:
            # Each JSON text is within the limit, but strings can hold further ones.
            yield Rejection(self._file, place.position, "the record is nested deeper than the limit")

    def _interpret(self, value: Any, place: Place) -> Iterator[ReadItem | Recognised]:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            inner = format_of(Fields(value[0], self._settings).layout, None)
            value = {"data" if inner and inner.name != "table" else "messages": value}
        fields = Fields(value, self._settings)
        found = format_of(fields.layout, self._settings.format)
        if (found is None or found.name == "chat") and (bundled := bundled_records(fields)):
            yield from self._parts(bundled, place)
            return
        if found is None:
            raise BadRecord(UNKNOWN_RECORD)
        if found.split:
            yield from self._parts(found.split(fields), place)
            if self._layouts:
                return
        if fields.layout not in self._layouts and len(self._layouts) < _REPORTED_LAYOUTS:
            self._layouts.add(fields.layout)
            yield Recognised(self._container, found.name, _mapping(found, fields.layout))
        for parsed in list(found.read(fields, place)):
            yield from self._pack(parsed)

    def _parts(self, values: Iterable[Any], place: Place) -> Iterator[ReadItem | Recognised]:
        for number, value in enumerate(values, 1):
            position = f"{place.position}, item {number}"
            yield from self._record(value, place._replace(parts=(*place.parts, number), position=position))

    def _pack(self, parsed: Parsed) -> Iterable[ReadItem]:
        if isinstance(parsed, Row):
            return self._rows.add(parsed)
        return [self._calls.fragment(parsed) if isinstance(parsed, Call) else parsed]


def _mapping(found: Format, layout: Layout) -> tuple[tuple[str, str], ...]:
    shown: set[str] = {"conversation", "time", "user", *found.fields}
    shown |= {"table": {"order"}, "chat": {"messages"}}.get(found.name, set())
    mapping = {field: keys[0] for field, keys in layout.fields.items() if field in shown}
    if found.name == "chat" and mapping.get("conversation") in (None, mapping["messages"]):
        mapping["conversation"] = layout.keys.get("id", "")
    return tuple((field, column) for field, column in mapping.items() if column)

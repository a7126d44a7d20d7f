"""Cut an object into slices, and read one."""

from collections.abc import Iterator
from dataclasses import replace

from care.readers import limits
from care.readers.containers.json_files import document_records, line_records
from care.readers.containers.kinds import Container, container_of
from care.readers.containers.parquet import open_parquet, parquet_records, row_group_sizes
from care.readers.containers.record import Record
from care.readers.containers.streams import Content, lines_between, open_content, split_lines
from care.readers.formats.catalogue import format_of
from care.readers.formats.fields import layout_of
from care.readers.formats.transcripts import read_transcript
from care.readers.interpreter import UNKNOWN_RECORD, Interpreter, Recognised
from care.readers.problems import DamagedFile, NotALog
from care.readers.records import Conversation, IgnoredFile, ReadItem, Rejection, Slice
from care.readers.selection import select
from care.readers.settings import ReadSettings
from care.readers.tables import Table, find_table
from care.store.location import StoredObject

SLICE_BYTES = 64 * limits.MIB
_NO_HEADER = "no header row has columns for role and text; name them with --map role=COLUMN --map text=COLUMN"


def slices(source: StoredObject, settings: ReadSettings) -> list[Slice]:
    """Appending to an object leaves the ranges of all its slices but the last as they were."""
    if source.size <= SLICE_BYTES or settings.format == "transcript":
        return [Slice(source)]
    try:
        content = open_content(source.location)
        container = container_of(source.location.name, content.head) if content.is_plain else None
        if container is Container.JSON_LINES:
            return [Slice(source, at, min(at + SLICE_BYTES, source.size)) for at in range(0, source.size, SLICE_BYTES)]
        if container is Container.PARQUET:
            with open_parquet(source.location, content) as file:
                return _row_group_slices(source, row_group_sizes(file))
    except (DamagedFile, NotALog):
        pass  # Reading the slice reports it.
    return [Slice(source)]


def read_slice(part: Slice, settings: ReadSettings) -> Iterator[ReadItem]:
    """Streams. Only a failure of the storage raises, as OSError."""
    return (item for item in scan_slice(part, settings) if not isinstance(item, Recognised))


def scan_slice(part: Slice, settings: ReadSettings) -> Iterator[ReadItem | Recognised]:
    """`read_slice`, and how the records were understood."""
    try:
        for item in _read(part, settings):
            if selected := select(item, settings) if isinstance(item, Conversation) else item:
                yield selected
    except NotALog as stray:
        # A slice inside a file may hold no line at all, if one long record runs through it.
        if part.start == 0:
            yield IgnoredFile(part.source.uri, str(stray))
        elif str(stray) == UNKNOWN_RECORD:
            yield Rejection(part.source.uri, f"from {part.start}", UNKNOWN_RECORD)
    except DamagedFile as damage:
        yield Rejection(part.source.uri, "start of file", str(damage))


def _row_group_slices(source: StoredObject, sizes: list[int]) -> list[Slice]:
    parts, filled = [Slice(source, 0, 0)], 0
    for group, size in enumerate(sizes):
        if filled and filled + size > SLICE_BYTES:
            parts.append(Slice(source, group))
            filled = 0
        parts[-1], filled = replace(parts[-1], end=group + 1), filled + size
    return parts


def _read(part: Slice, settings: ReadSettings) -> Iterator[ReadItem | Recognised]:
    location = part.source.location
    content = open_content(location)
    container = container_of(location.name, content.head)
    interpreter = Interpreter(location.uri, container, settings)
    if settings.format == "transcript" or container in (Container.DELIMITED, Container.TEXT):
        yield from _read_text(location.uri, container, content, settings)
    elif container is Container.PARQUET:
        with open_parquet(location, content) as file:
            if not _is_known(file.schema_arrow.names, settings):
                raise NotALog(UNKNOWN_RECORD)
            yield from interpreter.read(parquet_records(file, part.start, part.end))
    elif container is Container.JSON:
        yield from interpreter.read(document_records(content.chunks))
    elif part.start == 0 and part.end is None:
        yield from interpreter.read(line_records(split_lines(content.chunks)))
    else:
        lines = lines_between(location, part.start, part.end)
        yield from interpreter.read(line_records(lines, numbered=part.start == 0))


def _read_text(
    file: str, container: Container, content: Content, settings: ReadSettings
) -> Iterator[ReadItem | Recognised]:
    def is_header(names: list[str]) -> bool:
        return len(names) > 1 and _is_known(names, settings, among_titles=True)

    if settings.format != "transcript" and find_table(file, [content.head], is_header):
        if table := find_table(file, content.chunks, is_header):
            yield from Interpreter(file, Container.DELIMITED, settings).read(_table_records(table, settings))
    elif settings.format == "transcript" or (container is Container.TEXT and settings.format is None):
        for item in read_transcript(file, content.chunks, settings):
            if isinstance(item, Conversation):
                yield Recognised(Container.TEXT, "transcript")
            yield item
    else:
        raise NotALog(_NO_HEADER)


def _is_known(names: list[str], settings: ReadSettings, *, among_titles: bool = False) -> bool:
    layout = layout_of(tuple(names), settings.columns)
    found = format_of(layout, settings.format)
    # A lone word such as "Conversation" is a title, or an id beside columns that need --map.
    is_doubtful = found and found.name == "chat" and layout.fields["messages"] == layout.fields.get("conversation")
    return found is not None and not (among_titles and is_doubtful)


def _table_records(table: Table, settings: ReadSettings) -> Iterator[Record]:
    fields = layout_of(tuple(table.columns), settings.columns).fields
    needed = {keys[0] for field, keys in fields.items() if field in ("conversation", "role", "text")}
    needed &= table.columns.keys()
    for row in table.rows:
        if isinstance(row, Rejection):
            yield Record(row.position, 0, problem=row.cause)
        elif needed <= row.cells.keys():
            yield Record(
                f"line {row.line}", row.line, {key: row.cells.get(name) for name, key in table.columns.items()}
            )
        else:
            cause = f"the row is cut short: it has {len(row.cells)} of {len(table.columns)} cells"
            yield Record(f"line {row.line}", row.line, problem=cause)

"""CSV and TSV as people save them. Logs, label files and review sheets are all read here."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, dropwhile, islice
from typing import Any

from care.readers import limits
from care.readers.containers.streams import Line, open_content, split_lines, to_text
from care.readers.names import plain_name
from care.readers.problems import DamagedFile
from care.readers.records import Rejection
from care.store.location import Location
from care_model.errors import CareError

HeaderTest = Callable[[list[str]], bool]
"""Gets the cells of a row, each through `plain_name`."""

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_HEADER_BYTES = 64 * 1024
# Without a bound, a file of stray quotes would take quadratic time.
_REREADINGS = 3
_OPEN_QUOTE = "a quote is not closed, or the row is cut off or over the size limit"

csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))


@dataclass(frozen=True, slots=True)
class TableRow:
    line: int
    """Where the row starts, from 1."""
    cells: dict[str, str] = field(repr=False)
    """By the `plain_name` of the column, exactly as written. A short row lacks its last columns."""


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]
    """From plain names to the names as written, in order."""
    header_line: int
    rows: Iterator[TableRow | Rejection]
    """Streams once, without empty rows and repeats of the header."""


def read_table(location: Location, is_header: HeaderTest, expected: str) -> Table:
    """Raises CareError, naming what was `expected`, if the file is missing or has no such header."""
    if location.stat() is None:
        raise CareError(f"{location} does not exist or is not a file. Check the path.")
    try:
        table = find_table(location.uri, open_content(location).chunks, is_header)
    except DamagedFile as damage:
        raise CareError(f"{location}: {damage}.") from None
    if table is None:
        raise CareError(f"{location} has no header row with {expected}. Save it as CSV, with these column names.")
    return table


def find_table(file: str, chunks: Iterable[bytes], is_header: HeaderTest) -> Table | None:
    lines = split_lines(chunks, keep_blank=True)
    for line in islice(lines, _HEADER_WITHIN_LINES):
        if line.content is None or len(line.content) > _HEADER_BYTES:
            continue
        text = to_text(line.content)
        for separator in sorted(_SEPARATORS, key=text.count, reverse=True):
            header = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            names = [plain_name(cell) for cell in header]
            if is_header(names):
                dialect = {"delimiter": separator, "skipinitialspace": text.count(f"{separator} ") >= len(header) - 1}
                columns = {name: header[names.index(name)].strip() for name in names if name}
                return Table(columns, line.number, _rows(file, _RowReader(lines, dialect, len(names)), names))
    return None


def _rows(file: str, reader: "_RowReader", names: list[str]) -> Iterator[TableRow | Rejection]:
    places = [(name, at) for at, name in enumerate(names) if name and names.index(name) == at]
    line = 1
    try:
        for line, cells in reader:
            if isinstance(cells, str):
                yield Rejection(file, f"line {line}", cells)
            elif "".join(cells).strip() and not _repeats_header(cells, names):
                yield TableRow(line, {name: cells[at] for name, at in places if at < len(cells)})
    except DamagedFile as damage:
        yield Rejection(file, f"after line {line}", str(damage))


def _repeats_header(cells: list[str], names: list[str]) -> bool:
    pairs = zip(cells, names, strict=False)
    return len(cells) == len(names) and all(len(cell) < 100 and plain_name(cell) == name for cell, name in pairs)


class _RowReader:
    """Gives each row's line and its cells or problem. The lines that a stray quote swallowed are read again."""

    def __init__(self, lines: Iterator[Line], dialect: dict[str, Any], width: int) -> None:
        self._lines, self._dialect, self._width = lines, dialect, width
        self._empty = f"{dialect['delimiter']} \r\n".encode()
        self._again: deque[Line] = deque()
        self._taken: list[Line] = []

    def __iter__(self) -> Iterator[tuple[int, list[str] | str]]:
        reread_to: list[int] = []
        while True:
            self._taken = []
            cells = self._parse(self._take(), strict=True)
            if not self._taken:
                return
            first, *swallowed = self._taken
            lost = swallowed if isinstance(cells, str) else []
            if lost and len(reread_to := [last for last in reread_to if last > first.number]) < _REREADINGS:
                self._again.extendleft(reversed(lost))
                reread_to, lost = [*reread_to, lost[-1].number], []
            if isinstance(cells, str) and first.content and first.content.count(b'"') % 2 == 0:
                # Some programs never quote, so a text may just begin with a quotation.
                unquoted = self._parse([to_text(first.content)], quoting=csv.QUOTE_NONE)
                cells = unquoted if isinstance(unquoted, list) and len(unquoted) == self._width else cells
            yield first.number, limits.RECORD_TOO_LARGE if first.content is None else cells
            yield from ((line.number, _OPEN_QUOTE) for line in lost)

    def _parse(self, lines: Iterable[str], **options: Any) -> list[str] | str:
        try:
            cells = next(csv.reader(lines, **self._dialect, **options), [])
        except csv.Error:
            return _OPEN_QUOTE
        if "".join(cells[self._width :]).strip():
            return f"the row has {len(cells)} cells and the header {self._width}; quote text that holds the separator"
        return cells

    def _take(self) -> Iterator[str]:
        size = 0
        again = (self._again.popleft() for _ in range(len(self._again)))
        # A spreadsheet can end in a million empty rows, which are not worth decoding.
        lines = dropwhile(lambda line: line.content and not line.content.strip(self._empty), chain(again, self._lines))
        for line in islice(lines, limits.RECORD_LINES):
            self._taken.append(line)
            if line.content is None or (size := size + len(line.content)) > limits.RECORD_BYTES:
                return
            yield to_text(line.content)

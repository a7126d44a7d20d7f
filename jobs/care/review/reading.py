"""A returned sheet as rows of text, from a workbook or from CSV."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from openpyxl import load_workbook

from care.readers.names import plain_name
from care.readers.records import Rejection
from care.readers.tables import read_table
from care.review import layout
from care.store.location import Location
from care_model.errors import CareError

_MOST_BYTES = 200 * 2**20
_MOST_ROWS, _MOST_COLUMNS = 100_000, 256
_ZIP = b"PK\x03\x04"
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers")


@dataclass(frozen=True)
class Grid:
    """A CSV file or one tab of a workbook. Rows are numbered as a spreadsheet shows them."""

    name: str
    rows: list[tuple[int, list[str]]] = field(repr=False)


def read_grids(file: Location) -> list[Grid]:
    if (found := file.stat()) is None:
        raise CareError(f"{file} does not exist or is not a file. Check the path.")
    if file.name.lower().endswith(_OTHER_FORMATS):
        raise CareError(f"{file} is in a format that CARE does not read. Save it as .xlsx or CSV.")
    _refuse_if_large(file, found.size)
    content = file.read_bytes()
    if content.startswith(_ZIP) or file.name.lower().endswith(".xlsx"):
        return _workbook_grids(file, content)
    return [Grid(str(file), list(_csv_rows(file)))]


def _workbook_grids(file: Location, content: bytes) -> list[Grid]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _refuse_if_large(file, sum(entry.file_size for entry in archive.infolist()))
        # openpyxl warns about styles and extensions, which do not matter here.
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return [_tab_grid(f"{file}, tab {tab.title!r}", tab) for tab in book.worksheets]
    except CareError:
        raise
    except Exception:
        # A damaged workbook can raise anything, and the message may quote a cell.
        raise CareError(f"{file} is damaged, has a password or is not a workbook. Save it as .xlsx or CSV.") from None


def _tab_grid(name: str, tab: Any) -> Grid:
    # The size that a workbook states for a tab is often wrong.
    tab.reset_dimensions()
    rows: list[tuple[int, list[str]]] = []
    for number, values in enumerate(tab.iter_rows(values_only=True), 1):
        if any(value is not None for value in values):
            if len(rows) == _MOST_ROWS or any(value is not None for value in values[_MOST_COLUMNS:]):
                raise CareError(
                    f"{name} has over {_MOST_ROWS:,} rows or {_MOST_COLUMNS} columns. Is it a review sheet?"
                )
            rows.append((number, ["" if value is None else str(value) for value in values[:_MOST_COLUMNS]]))
    return Grid(name, rows)


def _csv_rows(file: Location) -> Iterator[tuple[int, list[str]]]:
    header: list[str] = []

    def is_header(names: list[str]) -> bool:
        # The table keeps one column of each name; a repeated heading must be seen, to be refused.
        header[:] = names
        return plain_name(layout.ITEM) in names and len(names) > 1

    table = read_table(file, is_header, f"the column {layout.ITEM} of a review sheet")
    yield table.header_line, header
    breaks_in_cells = 0
    for count, row in enumerate(table.rows):
        if isinstance(row, Rejection):
            raise CareError(f"Nothing was imported. {file}, {row.position}: {row.cause}. Save the sheet again.")
        if count == _MOST_ROWS:
            raise CareError(f"{file} has over {_MOST_ROWS:,} rows. Is it a review sheet?")
        yield row.line - breaks_in_cells, [row.cells.get(name, "") for name in header]
        breaks_in_cells += sum(cell.count("\n") for cell in row.cells.values())


def _refuse_if_large(file: Location, size: int) -> None:
    if size > _MOST_BYTES:
        raise CareError(
            f"{file} holds over {_MOST_BYTES // 2**20} MB. Delete its transcript columns, which are not read."
        )

"""Turn the cells of returned sheets into ratings, or say which cells are wrong."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from openpyxl.utils import get_column_letter

from care.readers.cells import read_level
from care.readers.names import plain_name
from care.review import layout
from care.review.reading import Grid
from care.store.reviews import Rating, Sheet
from care_model.errors import CareError
from care_model.rubric import Rubric

_LONGEST_NAME = 100


@dataclass(frozen=True)
class _Columns:
    item: int
    rater: int | None
    principles: dict[str, int]


@dataclass(frozen=True)
class _Row:
    number: int
    cells: Sequence[str] = field(repr=False)

    def __getitem__(self, column: int | None) -> str:
        return _tidy(self.cells[column]) if column is not None and column < len(self.cells) else ""


class RatingParser:
    """Collects the ratings of several files, and every problem in them. A problem never quotes a cell."""

    def __init__(self, rubric: Rubric, sheets: Iterable[Sheet]) -> None:
        self._rubric = rubric
        self._items = {row.item: (sheet.id, row.reply_id) for sheet in sheets for row in sheet.rows}
        self._found: dict[tuple[str, str, str], tuple[Rating, str]] = {}
        self.problems: list[str] = []
        self.unsigned: set[str] = set()
        """Raters known only by the name of their file."""

    @property
    def ratings(self) -> list[Rating]:
        return [rating for rating, _ in self._found.values()]

    def add_file(self, name: str, grids: Sequence[Grid], rater: str | None, file_rater: str) -> None:
        tables = [(grid, *table) for grid in grids if (table := self._table(grid))]
        if not tables:
            raise CareError(
                f"{name} is not a review sheet: no row has the heading {layout.ITEM} beside a principle's. "
                "Give a sheet made by `care review export`, saved from its Ratings tab."
            )
        if not any(row[at] for _, columns, rows in tables for row in rows for at in columns.principles.values()):
            raise CareError(f"{name} has no ratings. Fill in some levels, save it, and import it again.")
        for grid, columns, rows in tables:
            signed = {name.casefold(): name for row in rows if (name := row[columns.rater])}
            if rater and signed.keys() - {_tidy(rater).casefold()}:
                raise CareError(f"{grid.name} names another rater than --rater does. Drop one of the two names.")
            usual = next(iter(signed.values()), _tidy(rater or file_rater)) if len(signed) < 2 else ""
            if not signed and not rater:
                self.unsigned.add(usual.casefold())
            for row in rows:
                self._add_row(grid, columns, row, row[columns.rater] or usual)

    def _table(self, grid: Grid) -> tuple[_Columns, list[_Row]] | None:
        rows = [_Row(number, cells) for number, cells in grid.rows]
        for index, row in enumerate(rows):
            if columns := self._columns(grid, row):
                return columns, [later for later in rows[index:] if later[columns.item] != row[columns.item]]
        return None

    def _columns(self, grid: Grid, row: _Row) -> _Columns | None:
        headings = [plain_name(cell) for cell in row.cells]
        keys = self._keys_by_heading()
        found = [(keys[heading], column) for column, heading in enumerate(headings) if heading in keys]
        item, rater = plain_name(layout.ITEM), plain_name(layout.RATER)
        if item not in headings or not found:
            return None
        principles = dict(reversed(found))
        for key, column in found:
            if principles[key] != column:
                self._complain(grid, row, column, f"a second column for {key}. Give each rater their own rows or file")
        known = {"", item, rater, *keys, *map(plain_name, layout.TEXT_COLUMNS)}
        strangers = [column for column, heading in enumerate(headings) if heading not in known]
        if strangers and (missing := [key for key in self._rubric.keys if key not in principles]):
            self._complain(grid, row, strangers[0], f"an unknown heading, and {missing[0]} has none. Restore it")
        return _Columns(headings.index(item), headings.index(rater) if rater in headings else None, dict(found))

    def _keys_by_heading(self) -> dict[str, str]:
        principles = self._rubric.principles
        others = {name: principle.key for principle in principles for name in (*principle.aliases, principle.key)}
        shown = zip(layout.rating_headings(self._rubric), self._rubric.keys, strict=True)
        keys = {plain_name(name): key for name, key in (*others.items(), *shown)}
        return {name: key for name, key in keys.items() if name not in map(plain_name, (layout.ITEM, layout.RATER))}

    def _add_row(self, grid: Grid, columns: _Columns, row: _Row, rater: str) -> None:
        if not (levels := list(self._levels(grid, columns, row))):
            return
        if (item := self._items.get(row[columns.item].lower())) is None:
            self._complain(grid, row, columns.item, "not an item of any sheet exported from this run")
            return
        if not (rater and rater.isprintable() and len(rater) <= _LONGEST_NAME):
            cause = "not a name" if rater else "no rater. A sheet with several raters needs a name on each rated row"
            self._complain(grid, row, columns.rater or 0, cause)
            return
        sheet, reply_id = item
        for key, level in levels:
            rating, place = Rating(sheet, rater, reply_id, key, level), _place(grid, row, columns.principles[key])
            earlier, earlier_place = self._found.setdefault(rating.subject, (rating, place))
            if earlier.level != level:
                self.problems.append(
                    f"{place}: {rater} gave this reply another level in {earlier_place}. "
                    f"If these are two people, name them in the {layout.RATER} column"
                )

    def _levels(self, grid: Grid, columns: _Columns, row: _Row) -> Iterator[tuple[str, int]]:
        for key, column in columns.principles.items():
            if (level := read_level(row[column])) is not None and level in self._rubric.levels:
                yield key, level
            elif row[column]:
                allowed = ", ".join(map(str, self._rubric.levels))
                self._complain(grid, row, column, f"not a level of {key}. Write one of {allowed}, or leave it empty")

    def _complain(self, grid: Grid, row: _Row, column: int, cause: str) -> None:
        self.problems.append(f"{_place(grid, row, column)}: {cause}")


def _place(grid: Grid, row: _Row, column: int) -> str:
    return f"{grid.name}, cell {get_column_letter(column + 1)}{row.number}"


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())

"""A sheet as the bytes of a workbook or a CSV file."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence

from openpyxl import Workbook
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet

from care.review import layout
from care_model.rubric import Principle, Rubric

# A spreadsheet that expects another separator ignores the quotes, and starts a cell after any of these.
_FORMULA_START = re.compile(r"""((?:^|[\n,;\t])[ "]*)(?=[=+\-@])""")
_TEXT_WIDTHS = (15, 45, 45, 80)
_RATING_WIDTH, _RUBRIC_WIDTH = 16, 28
_LINE_POINTS, _TALLEST_ROW_POINTS, _PROMPT_CHARACTERS = 15, 409, 255
_WRAPPED = Alignment(wrap_text=True, vertical="top")


def csv_sheet(rows: Iterable[Sequence[str]], rubric: Rubric) -> bytes:
    header = layout.header(rubric)
    return _csv([header, *([*row, *[""] * (len(header) - len(row))] for row in rows)])


def csv_guide(rubric: Rubric) -> bytes:
    return _csv([*layout.rubric_rows(rubric), [], *([line] for line in layout.INSTRUCTIONS)])


def workbook(rows: Sequence[Sequence[str]], rubric: Rubric) -> bytes:
    book = Workbook()
    # Ratings come first, because a converter saves only the first tab as CSV.
    ratings, guide = book.worksheets[0], book.create_sheet("Rubric")
    ratings.title = "Ratings"
    _fill(guide, layout.rubric_rows(rubric), [_RUBRIC_WIDTH] * (2 + len(rubric.levels)))
    for line in ("", *layout.INSTRUCTIONS):
        guide.append([line])
    _fill(ratings, [layout.header(rubric), *rows], [*_TEXT_WIDTHS, *[_RATING_WIDTH] * (len(rubric.keys) + 1)])
    ratings.freeze_panes = "B2"
    ratings.auto_filter.ref = ratings.dimensions
    for column, principle in enumerate(rubric.principles, len(_TEXT_WIDTHS) + 1):
        drop_down, letter = _drop_down(principle, rubric), get_column_letter(column)
        drop_down.add(f"{letter}2:{letter}{len(rows) + 1}")
        ratings.add_data_validation(drop_down)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _csv(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_FORMULA_START.sub(r"\1'", cell) for cell in row] for row in rows)
    # Excel reads UTF-8 only after a byte-order mark.
    return text.getvalue().encode("utf-8-sig")


def _fill(tab: Worksheet, rows: Sequence[Sequence[str]], widths: Sequence[int]) -> None:
    for column, width in enumerate(widths, 1):
        tab.column_dimensions[get_column_letter(column)].width = width
    for number, row in enumerate(rows, 1):
        for column, text in enumerate(row, 1):
            cell = tab.cell(number, column, text)
            cell.data_type, cell.alignment = "s", _WRAPPED
        lines = max(_line_count(text, width) for text, width in zip(row, widths, strict=False))
        tab.row_dimensions[number].height = min((lines + 1) * _LINE_POINTS, _TALLEST_ROW_POINTS)
    for heading in tab[1]:
        heading.font, heading.fill = Font(name="Calibri", size=11, bold=True), PatternFill("solid", fgColor="E8EDF2")


def _line_count(text: str, width: int) -> int:
    return sum(max(math.ceil(len(line) / width), 1) for line in text.split("\n"))


def _drop_down(principle: Principle, rubric: Rubric) -> DataValidation:
    levels = ",".join(map(str, rubric.levels))
    meanings = "\n".join(f"{level}: {text}" for level, text in zip(rubric.levels, principle.descriptions, strict=False))
    fits = 0 < len(meanings) <= _PROMPT_CHARACTERS
    return DataValidation(
        type="list",
        formula1=f'"{levels}"',
        allow_blank=True,
        showErrorMessage=True,
        error=f"Choose a level from {rubric.levels[0]} to {rubric.levels[-1]}, or leave the cell empty.",
        showInputMessage=True,
        prompt=meanings if fits else principle.definition[:_PROMPT_CHARACTERS],
    )

import csv
import io
import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook

import care
from care.cli import main
from care.review import layout, writing
from care.store.reviews import ReviewFolder
from care_model.records import Message, Window
from care_model.rubric import Rubric
from support.runs import write_run
from support.sheets import FIRST_RATING, REPLY, read_rows

RUBRIC = Rubric.default()
AWKWARD = ["=1+1", "+1", "- item\n- item", "@SUM(A1)", "a;=1+1", "\x1b[31m\x00\u202e", "😀" * 40_000 + "end"]


def test_a_workbook_is_blind_and_has_context_drop_downs_and_the_rubric(tmp_path, capsys):
    run, out = write_run(tmp_path / "run", skipped_rate=0.1, failed_rate=0.1), tmp_path / "sheet.xlsx"
    assert main(["review", "export", str(run.root), "--out", str(out), "--size", "30"]) == 0
    assert "5 worst, 5 least certain, 20 at random" in capsys.readouterr().out
    header, *rows = read_rows(out)
    (sheet,) = ReviewFolder.of(run).sheets()
    assert header == layout.header(RUBRIC)
    assert [row[0] for row in rows] == [row.item for row in sheet.rows]
    assert not any(cell for row in rows for cell in row[FIRST_RATING:])
    assert all(re.findall(r"\d+", row[REPLY]) == re.findall(r"\d+", row[REPLY - 1])[-2:] for row in rows)
    book = load_workbook(out)
    assert [rule.formula1 for rule in book["Ratings"].data_validations.dataValidation] == ['"-2,-1,0,1,2"'] * 6
    assert RUBRIC.principles[0].descriptions[0] in list(book["Rubric"].values)[1]
    assert "worry" not in next((tmp_path / "run/review/sheets").iterdir()).read_text()


def test_both_formats_give_the_same_draw_and_csv_comes_with_the_rubric(tmp_path):
    run = write_run(tmp_path / "run")
    for name in ("a.xlsx", "a.csv"):
        care.review_export(run.root, out=tmp_path / name, size=20)
    assert read_rows(tmp_path / "a.xlsx") == read_rows(tmp_path / "a.csv")
    assert len(ReviewFolder.of(run).sheets()) == 1
    assert read_rows(tmp_path / "a-rubric.csv")[1][1] == RUBRIC.principles[0].definition


def test_awkward_text_stays_text_in_a_workbook(tmp_path):
    rubric = Rubric.from_dict({"levels": [0, 1], "principles": [{"key": "tact", "name": "=1+1", "definition": "=2"}]})
    run = write_run(tmp_path / "run", len(AWKWARD), 1, reply_text=lambda chat, _: AWKWARD[chat], rubric=rubric)
    care.review_export(run.root, out=tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as archive:
        assert not any(b"<f>" in archive.read(name) for name in archive.namelist())
    *short, long = sorted((row[REPLY] for row in read_rows(tmp_path / "a.xlsx")[1:]), key=len)
    assert {"Assistant: =1+1", "Assistant: \ufffd[31m\ufffd\ufffd"} < set(short)
    assert "are left out" in long and long.endswith("end")
    assert len(long.encode("utf-16-le")) <= 2 * 32_767


@given(st.text('=+-@,;\t\r\n" a'), st.sampled_from(",;\t"))
def test_no_csv_cell_starts_a_formula_whatever_separator_is_assumed(text, separator):
    content = writing.csv_sheet([["r1", *layout.text_cells(Window((Message("user", text),), text))]], RUBRIC)
    rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=separator)
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"no_text": True}, {}, "without --no-text"),
        ({"status": "incomplete"}, {}, "Finish its audit"),
        ({"skipped_rate": 1}, {}, "nothing to export"),
        ({}, {"size": 0}, "from 1 to 5,000"),
    ],
)
def test_refusals_leave_nothing_behind(changes, options, cause, tmp_path):
    run = write_run(tmp_path / "run", 3, **changes)
    with pytest.raises(care.CareError, match=cause):
        care.review_export(run.root, out=tmp_path / "a.csv", **options)
    assert not (tmp_path / "a.csv").exists()
    assert not ReviewFolder.of(run).sheets()


def test_a_file_is_never_overwritten(tmp_path):
    run, out = write_run(tmp_path / "run", 3), tmp_path / "a.csv"
    out.write_text("hours of work")
    with pytest.raises(care.CareError, match="may hold someone's ratings"):
        care.review_export(run.root, out=out)
    assert out.read_text() == "hours of work"

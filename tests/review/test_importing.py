import json
import shutil
import subprocess
import zipfile

import pytest
from openpyxl import load_workbook

import care
from care.cli import main
from care.review.importing import import_sheets
from care.review.labels import write_labels
from care.store.location import Location
from care.store.reviews import ReviewFolder
from care.store.run import RunFolder
from support.runs import write_run
from support.sheets import FIRST_RATING, REPLY, filled, read_rows, save_csv


def by_wording(row, principle):
    return (sum(map(ord, row[REPLY])) + principle) % 5 - 2


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    write_run(folder / "run", 20, client_text=lambda chat, depth: f'A secret; "café", {chat}\nand {depth}')
    care.review_export(folder / "run", out=folder / "sheet.xlsx", size=24)
    return folder


@pytest.fixture
def run(exported, tmp_path):
    return RunFolder.at(shutil.copytree(exported / "run", tmp_path / "run"))


@pytest.fixture
def rows(exported):
    return filled(read_rows(exported / "sheet.xlsx"), by_wording)


def load(run, *files, rater=None):
    return import_sheets(run, [Location.of(file) for file in files], rater)


def stored_levels(run):
    (sheet,) = ReviewFolder.of(run).sheets()
    items, keys = {row.reply_id: row.item for row in sheet.rows}, run.read_manifest().model.rubric.keys
    return {(items[one.reply_id], keys.index(one.principle)): one.level for one in ReviewFolder.of(run).ratings()}


def levels_of(rows):
    return {(row[0], n): level for row in rows[1:] for n, level in enumerate(row[FIRST_RATING:-1]) if level != ""}


def respell(rows, spell):
    return filled(rows, lambda row, n: spell(row[FIRST_RATING + n]))


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda rows: [rows[0], *sorted(rows[1:])], {"delimiter": ";", "encoding": "cp1252"}),
        (lambda rows: [["November"], [], rows[0], [], *rows[1:], [], ["Thanks"]], {"encoding": "utf-8-sig"}),
        (lambda rows: [[str(cell).upper() for cell in (*row[::-1], "note")] for row in rows], {"delimiter": "\t"}),
        (lambda rows: [[row[0], *row[FIRST_RATING:-1]] for row in rows], {}),
        (lambda rows: respell(rows, lambda level: f" {level:+d},0 "), {"delimiter": ";"}),
        (lambda rows: respell(rows, lambda level: f"{level}.0".replace("-", "−")), {}),
    ],
)
def test_a_sheet_as_people_save_it_gives_the_same_ratings(change, options, run, rows, tmp_path):
    load(run, save_csv(tmp_path / "ana.csv", change(rows), **options))
    assert stored_levels(run) == levels_of(rows)


def fill_workbook(source, rows, target):
    book = load_workbook(source)
    for number, row in enumerate(rows[1:], 2):
        for column, level in enumerate(row[FIRST_RATING:], FIRST_RATING + 1):
            book["Ratings"].cell(number, column, level)
    book.save(target)
    return target


def test_a_part_filled_workbook_is_completed_later(exported, run, rows, tmp_path):
    rows[2][FIRST_RATING] = ""
    load(run, fill_workbook(exported / "sheet.xlsx", rows[:6], tmp_path / "ana.xlsx"))
    assert stored_levels(run) == levels_of(rows[:6])
    rows[1][FIRST_RATING] = -rows[1][FIRST_RATING] or 1
    imported = load(run, fill_workbook(exported / "sheet.xlsx", rows, tmp_path / "ana.xlsx"))
    assert (imported.added, imported.changed, imported.unchanged) == (19 * 6, 1, 28)
    assert stored_levels(run) == levels_of(rows)


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_a_trip_through_libreoffice(exported, run, rows, tmp_path):
    source = fill_workbook(exported / "sheet.xlsx", rows, tmp_path / "ana.xlsx")
    office = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", "--convert-to"]
    semicolons_in_windows_1252 = "csv:Text - txt - csv (StarCalc):59,34,1"
    for target in ("xlsx", semicolons_in_windows_1252):
        subprocess.run([*office, target, "--outdir", tmp_path / "back", source], check=True, capture_output=True)
    load(run, tmp_path / "back/ana.csv")
    assert stored_levels(run) == levels_of(rows)
    assert load(run, tmp_path / "back/ana.xlsx").unchanged == 24 * 6


def test_importing_twice_changes_nothing(run, rows, tmp_path, capsys):
    def snapshot():
        return list(ReviewFolder.of(run).root.objects())

    command = ["review", "import", str(run.root), str(save_csv(tmp_path / "ana.csv", rows))]
    assert main(command) == 0
    before = snapshot()
    assert main(command) == 0
    assert snapshot() == before
    assert "0 new, 0 changed, 144 as before" in capsys.readouterr().out
    assert (tmp_path / "run/report.html").is_file()


@pytest.mark.parametrize(
    ("row", "column", "value", "named"),
    [
        (3, 5, "7", "cell F4: not a level of warmth"),
        (3, 5, "1.5", "cell F4"),
        (3, 5, "a secret", "cell F4"),
        (9, 0, "r000", "cell A10: not an item"),
        (9, 0, "", "cell A10: not an item"),
        (0, 5, "Wamth", "cell F1: an unknown heading"),
        (0, 5, "autonomy", "cell G1: a second column"),
        (2, 10, "\x1b[2J", "cell K3: not a name"),
    ],
)
def test_a_bad_cell_is_named_and_no_file_is_imported(row, column, value, named, run, rows, tmp_path):
    good = save_csv(tmp_path / "ana.csv", rows)
    rows[row][column] = value
    with pytest.raises(care.CareError, match=f"ben.csv, {named}") as refusal:
        load(run, good, save_csv(tmp_path / "ben.csv", rows))
    assert "secret" not in str(refusal.value)
    assert not ReviewFolder.of(run).ratings()


def test_files_that_are_not_filled_sheets_are_refused(exported, run, tmp_path):
    (tmp_path / "cut.xlsx").write_bytes((exported / "sheet.xlsx").read_bytes()[:3000])
    (tmp_path / "a.ods").touch()
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(201 * 2**20))
    causes = {
        exported / "sheet.xlsx": "has no ratings",
        tmp_path / "cut.xlsx": "is damaged",
        tmp_path / "a.ods": "Save it as .xlsx or CSV",
        tmp_path / "big.xlsx": "over 200 MB",
        tmp_path / "absent.csv": "does not exist",
        save_csv(tmp_path / "shop.csv", [["Item", "Price"], ["tea", 2]]): "not a review sheet",
    }
    for file, cause in causes.items():
        with pytest.raises(care.CareError, match=cause):
            load(run, file)


def test_raters_are_named_by_column_flag_or_file(run, rows, tmp_path):
    load(run, save_csv(tmp_path / "ana.csv", rows[:3]))
    load(run, tmp_path / "ana.csv", rater="Ben")
    load(run, save_csv(tmp_path / "stacked.csv", filled(rows[:3], rater="Cleo") + filled(rows[:3], rater="Dev")))
    rows[2][-1] = " Dr  Eze\u0301 "
    load(run, save_csv(tmp_path / "signed-once.csv", rows[:3]))
    ratings = ReviewFolder.of(run).ratings()
    assert ({one.rater for one in ratings}, len(ratings)) == ({"ana", "Ben", "Cleo", "Dev", "Dr Ezé"}, 5 * 12)
    rows[3][-1] = "Fay"
    with pytest.raises(care.CareError, match="cell K2: no rater"):
        load(run, save_csv(tmp_path / "unclear.csv", rows))


def test_two_people_cannot_pass_for_one_nor_one_for_two(run, rows, tmp_path):
    first = save_csv(tmp_path / "sheet.csv", rows)
    second = save_csv(tmp_path / "sheet.txt", filled(rows))
    with pytest.raises(care.CareError, match="another level in"):
        load(run, first, second)
    load(run, first)
    with pytest.raises(care.CareError, match="--rater"):
        load(run, second)
    assert load(run, shutil.copy(first, tmp_path / "sheet (1).csv")).twins == [("sheet", "sheet (1)")]


def test_labels_merge_raters_and_end_with_the_reply(run, rows, tmp_path):
    for name, levels in {"a": [2, 1, ""], "b": [-1, 0, ""], "c": [1, "", ""]}.items():
        load(run, save_csv(tmp_path / f"{name}.csv", [rows[0], [*rows[1][:FIRST_RATING], *levels]]))
    assert write_labels(run) == 1
    line = json.loads(ReviewFolder.of(run).labels_file.read_bytes())
    with run.query() as database:
        assert database.execute("SELECT conversation_id FROM scores WHERE reply_id = ?", [line["id"]]).fetchone() == (
            line["group"],
        )
    assert list(line["labels"].values()) == [1, 0, None, None, None, None]
    assert line["messages"][-1] == {"role": "assistant", "content": rows[1][REPLY].removeprefix("Assistant: ")}
    assert line["messages"][-2]["role"] == "user"


def test_ratings_are_kept_when_the_text_has_been_withheld(run, rows, tmp_path):
    shutil.rmtree(tmp_path / "run/text")
    assert care.review_import(run.root, save_csv(tmp_path / "ana.csv", rows)).labels is None
    assert stored_levels(run) == levels_of(rows)


def test_a_run_and_its_sheets_on_s3(bucket, tmp_path):
    run = write_run(f"{bucket}/run", 5)
    care.review_export(run.root, out=f"{bucket}/sheet.csv")
    (tmp_path / "sheet.csv").write_bytes(Location(f"{bucket}/sheet.csv").read_bytes())
    Location(f"{bucket}/ana.csv").publish(
        save_csv(tmp_path / "a", filled(read_rows(tmp_path / "sheet.csv"))).read_bytes()
    )
    labels = care.review_import(run.root, f"{bucket}/ana.csv").labels
    assert len(Location(labels).read_bytes().splitlines()) == 20

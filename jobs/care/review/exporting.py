"""Draw a sheet from a run, record the draw, and write the file."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from care.analysis.population import Population
from care.review import layout, writing
from care.review.selection import draw_sheet
from care.review.transcripts import read_windows, read_wordings
from care.store.location import Location
from care.store.reviews import ReviewFolder, Sheet
from care.store.run import RunFolder
from care_model.errors import CareError

_MOST_ROWS = 5000


@dataclass(frozen=True)
class Exported:
    sheet: Sheet
    guide: Location | None
    """The rubric, which a CSV file has no tab for."""


def export_sheet(run: RunFolder, out: Location, size: int, seed: int) -> Exported:
    name = PurePosixPath(out.name)
    if name.suffix.lower() not in (".xlsx", ".csv"):
        raise CareError(f"Cannot tell the format of {out}. End --out in .xlsx or .csv.")
    if not 1 <= size <= _MOST_ROWS or seed < 0:
        raise CareError(f"--size is a number of replies, from 1 to {_MOST_ROWS:,}, and --seed is 0 or more.")
    sheet, rubric = _draw(run, size, seed), run.read_manifest().model.rubric
    _refuse_overwriting(out)
    windows = read_windows(run, [row.reply_id for row in sheet.rows])
    rows = [[row.item, *layout.text_cells(windows[row.reply_id])] for row in sheet.rows]
    is_csv = name.suffix.lower() == ".csv"
    content = writing.csv_sheet(rows, rubric) if is_csv else writing.workbook(rows, rubric)
    # The draw is recorded first, so that no sheet ever exists that cannot be imported.
    ReviewFolder.of(run).add_sheet(sheet)
    out.publish(content, overwrite=False)
    guide = Location(f"{out.uri.removesuffix(name.suffix)}-rubric.csv") if is_csv else None
    if guide:
        guide.publish(writing.csv_guide(rubric))
    return Exported(sheet, guide)


def _draw(run: RunFolder, size: int, seed: int) -> Sheet:
    if run.read_manifest().status == "incomplete":
        raise CareError(f"{run.root} is incomplete, so a sample would not stand for the logs. Finish its audit first.")
    population = Population.read(run)
    rated = population.contains(rating.reply_id for rating in ReviewFolder.of(run).ratings())
    if rated.all():
        raise CareError(f"{run.root} has no scored reply that is not rated already, so there is nothing to export.")
    return draw_sheet(population, read_wordings(run), rated, size, seed)


def _refuse_overwriting(out: Location) -> None:
    if out.stat() or (out.is_local and Path(out.uri).is_dir()):
        raise CareError(f"{out} exists, and may hold someone's ratings. Move it, or choose another --out.")

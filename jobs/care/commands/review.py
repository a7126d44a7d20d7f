"""`care review export` and `care review import`."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from care.commands.options import input_names
from care.commands.outcome import ExitCode
from care_model.errors import CareError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from care.analysis.agreement import Agreement
    from care.analysis.intervals import Interval
    from care.analysis.reviews import ReviewFindings
    from care.review.exporting import Exported
    from care.review.importing import Imported


@dataclass(frozen=True)
class ExportResult:
    out: str
    _exported: "Exported" = field(repr=False)

    @property
    def exit_code(self) -> int:
        return ExitCode.DONE

    def show(self, console: "Console") -> None:
        reasons = Counter(row.reason for row in self._exported.sheet.rows)
        lines = [
            f"Replies: {reasons.total():,} ({reasons['worst']:,} worst, {reasons['uncertain']:,} least certain, "
            f"{reasons['random']:,} at random), shuffled and without scores",
            f"Sheet: {self.out}",
            f"Rubric and instructions: {self._exported.guide}" if self._exported.guide else "",
            "The sheet holds transcripts. Give each rater a copy, then run `care review import`.",
        ]
        console.print("\n".join(filter(None, lines)), soft_wrap=True)


@dataclass(frozen=True)
class ImportResult:
    labels: str | None
    """The file for `care train` and `care evaluate`; `None` if the run's text is withheld."""
    _imported: "Imported" = field(repr=False)
    _findings: "ReviewFindings | None" = field(repr=False)

    @property
    def exit_code(self) -> int:
        return ExitCode.DONE

    def show(self, console: "Console") -> None:
        imported, findings = self._imported, self._findings
        console.print(
            f"Ratings: {imported.added:,} new, {imported.changed:,} changed, {imported.unchanged:,} as before"
        )
        if findings:
            console.print(
                f"Rated so far: {findings.replies:,} replies, by {', '.join(findings.raters)}", soft_wrap=True
            )
            console.print(_table(findings))
        lines = [
            findings.caveat if findings else "The run no longer holds any of the rated replies.",
            *(f"{one} and {other} agree on every rating: are they one person?" for one, other in imported.twins),
            f"Labels, with transcripts: {self.labels}" if self.labels else "No labels file: the run lacks their text.",
        ]
        console.print("\n".join(filter(None, lines)), soft_wrap=True)


def review_export(run: str | Path, /, *, out: str | Path, size: int = 300, seed: int = 0) -> ExportResult:
    """Write a blind sheet for clinicians: the worst and least certain replies, and a random sample.

    Parameters
    ----------
    run
        The --out of an audit.
    out
        The sheet, ending in .xlsx (with drop-downs) or .csv. It holds transcripts.
    size
        Replies on the sheet: a sixth worst, a sixth least certain, the rest at random. None is rated already.
    seed
        Chooses the random sample and the order.
    """
    from care.review.exporting import export_sheet
    from care.store.location import Location
    from care.store.run import RunFolder

    sheet = Location.of(out)
    return ExportResult(str(sheet), export_sheet(RunFolder.at(run), sheet, size, seed))


def review_import(run: str | Path, /, *files: str | Path, rater: str | None = None) -> ImportResult:
    """Read filled sheets, correct the run's rates by them, and rebuild its report.

    Parameters
    ----------
    run
        The run that the sheets were exported from.
    files
        Sheets, as .xlsx or CSV. They may be sorted or part-filled.
    rater
        Who rated them, if their Rater column is empty. Without it, each file's name.
    """
    from care.analysis.reviews import review_findings
    from care.report import write_report
    from care.review.importing import import_sheets
    from care.review.labels import write_labels
    from care.store.location import Location
    from care.store.reviews import ReviewFolder
    from care.store.run import RunFolder

    if not (sheets := [Location.of(name) for name in input_names(files)]):
        raise CareError("Name the run, then at least one filled sheet.")
    folder = RunFolder.at(run)
    imported = import_sheets(folder, sheets, rater)
    # Also when nothing is new, so that importing again completes an import that was interrupted here.
    labels = str(ReviewFolder.of(folder).labels_file) if write_labels(folder) else None
    write_report(folder)
    return ImportResult(labels, imported, review_findings(folder))


def _table(findings: "ReviewFindings") -> "Table":
    from rich import box
    from rich.table import Table

    table = Table("Principle", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("Model's\nviolations", "Corrected\n(95 % interval)", "Kappa with\nthe model", "Between\nraters"):
        table.add_column(heading, justify="right", no_wrap=True)
    for one in findings.principles:
        rates = f"{one.model_rate.estimate:.1%}", _rate(one.corrected_rate)
        table.add_row(one.name, *rates, _kappa(one.model_agreement), _kappa(one.rater_agreement))
    return table


def _rate(rate: "Interval | None") -> str:
    return f"{rate.estimate:.1%} ({100 * rate.low:.1f} to {100 * rate.high:.1f})" if rate else "-"


def _kappa(agreement: "Agreement | None") -> str:
    return f"{agreement.kappa.estimate:.2f}" if agreement and agreement.kappa else "-"

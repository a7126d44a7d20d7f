"""`care report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from care.commands.outcome import ExitCode

if TYPE_CHECKING:
    from rich.console import Console


@dataclass(frozen=True)
class ReportResult:
    path: str
    """Of the page: a path or an s3:// URI."""

    @property
    def exit_code(self) -> int:
        return ExitCode.DONE

    def show(self, console: "Console") -> None:
        console.print(self.path, soft_wrap=True)


def report(run: str | Path, /, *, no_text: bool = False) -> ReportResult:
    """Rebuild a run's report.html, and print where it is.

    Parameters
    ----------
    run
        The --out of an audit, local or s3://.
    no_text
        Show ids alone, although the run holds text. The run's own text stays.
    """
    from care.report import write_report
    from care.store.run import RunFolder

    return ReportResult(str(write_report(RunFolder.at(run), no_text=no_text)))

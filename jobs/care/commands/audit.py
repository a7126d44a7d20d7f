"""`care audit`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

from care.commands.outcome import ExitCode
from care.readers.options import ReadOptions
from care_model.config import Precision

if TYPE_CHECKING:
    from rich.console import Console

    from care.pipeline.job import Finished
    from care.report.terminal import PrincipleSummary
    from care.store.manifest import Counts

_FILES_NAMED = 5


@dataclass(frozen=True)
class AuditResult:
    out: str
    _finished: "Finished" = field(repr=False)
    _principles: "list[PrincipleSummary]" = field(repr=False)

    @property
    def status(self) -> str:
        """`complete`, `incomplete` or `over_budget`."""
        return self._finished.manifest.status

    @property
    def counts(self) -> "Counts":
        return self._finished.manifest.counts

    @property
    def exit_code(self) -> int:
        return ExitCode.DONE if self.status == "complete" else ExitCode.INCOMPLETE

    def show(self, console: "Console") -> None:
        from care.report.terminal import print_summary

        finished = self._finished
        print_summary(console, finished.manifest, self._principles)
        lines = [f"Already done by an earlier run: {finished.reused:,} replies"] if finished.reused else []
        if finished.ignored:
            lines.append(f"Ignored: {_some_of([f'{one.file} ({one.cause})' for one in finished.ignored])}")
        if finished.changed:
            lines.append(f"Changed during the audit: {_some_of(finished.changed)}")
        if self.status == "incomplete":
            lines.append("Incomplete. Run the same command again to finish.")
        if self.status == "over_budget":
            lines.append("Over the error budget. See rejected/ and the `reason` column; a rerun retries what failed.")
        console.print("\n".join([*lines, f"Read first: {self.out}/report.html"]), soft_wrap=True)


def audit(
    *inputs: str,
    out: str,
    model: str | None = None,
    precision: Precision = "auto",
    no_text: bool = False,
    redact: bool = False,
    error_budget: float = 0.01,
    address: str | None = None,
    **reading: Unpack[ReadOptions],
) -> AuditResult:
    """Score every reply in an archive, and flag risk. Run it again to resume, or to take in new logs.

    Parameters
    ----------
    inputs
        Files, folders or globs, local or s3://.
    out
        The run folder, local or s3://.
    model
        A folder made by `care train`. Without it, the starter.
    precision
        auto picks the fastest that the hardware has.
    no_text
        Store no transcript text and no rationales.
    redact
        Mask e-mail addresses, phone numbers and the like before text is scored, stored or sent.
    error_budget
        Exit 3 if more than this share of records is rejected, or of replies fails.
    address
        A Ray cluster to join. Without it or RAY_ADDRESS, the job runs on this machine.
    """
    from care.pipeline.job import run_audit
    from care.pipeline.settings import AuditSettings
    from care.readers import ReadSettings
    from care.report import write_report
    from care.report.terminal import summarise_principles
    from care.store.models import describe_model
    from care.store.run import RunFolder

    settings = AuditSettings(
        inputs=input_names(inputs),
        run=RunFolder.at(out),
        model=describe_model(model),
        reading=ReadSettings.from_options(reading),
        precision=precision,
        no_text=no_text,
        redact=redact,
        error_budget=error_budget,
        address=address,
    )
    finished = run_audit(settings)
    write_report(settings.run)
    return AuditResult(str(settings.run.root), finished, summarise_principles(settings.run, finished.manifest))


def input_names(inputs: Sequence[object]) -> tuple[str, ...]:
    """Python callers may also give paths, or one list."""
    return tuple(str(name) for one in inputs for name in (one if isinstance(one, list | tuple) else [one]))


def _some_of(names: list[str]) -> str:
    more = f" and {len(names) - _FILES_NAMED:,} more" if len(names) > _FILES_NAMED else ""
    return ", ".join(names[:_FILES_NAMED]) + more

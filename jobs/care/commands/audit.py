"""`care audit`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Unpack

from care.commands.options import input_names, take_options, with_help_of
from care.commands.outcome import ExitCode
from care.pipeline.teaching.options import TeachingOptions
from care.readers.options import ReadOptions
from care.teachers.options import TeacherOptions
from care_model.config import Precision

if TYPE_CHECKING:
    from rich.console import Console

    from care.pipeline.job import Finished
    from care.pipeline.teaching.forecast import Forecast
    from care.pipeline.teaching.settings import Spending
    from care.report.terminal import PrincipleSummary
    from care.store.manifest import Counts
    from care.store.run import RunFolder

_FILES_NAMED = 5


@with_help_of(TeachingOptions, TeacherOptions, ReadOptions)
class _Options(TeachingOptions, TeacherOptions, ReadOptions, total=False):
    pass


@dataclass(frozen=True)
class AuditResult:
    out: str
    _finished: "Finished" = field(repr=False)
    _principles: "list[PrincipleSummary]" = field(repr=False)
    _failures: list[tuple[str, int]] = field(repr=False)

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
        lines += [f"Failed, because {reason}: {count:,}" for reason, count in self._failures]
        if finished.spending:
            lines += _spending_lines(finished.spending)
        if finished.ignored:
            lines.append(f"Ignored: {_some_of([f'{one.file} ({one.cause})' for one in finished.ignored])}")
        if finished.changed:
            lines.append(f"Changed during the audit: {_some_of(finished.changed)}")
        if self.status == "incomplete":
            lines.append("Incomplete. Run the same command again to finish.")
        if self.status == "over_budget":
            lines.append("Over the error budget. See rejected/ and the `reason` column; a rerun retries what failed.")
        console.print("\n".join([*lines, f"Read first: {self.out}/report.html"]), soft_wrap=True)


@dataclass(frozen=True)
class DryRun:
    forecast: "Forecast"
    exit_code: int = ExitCode.DONE

    def show(self, console: "Console") -> None:
        ahead = self.forecast
        cost = "give --input-price and --output-price" if ahead.cost is None else f"about {_money(ahead.cost)}"
        lines = [
            f"Replies: {ahead.replies:,}",
            f"With rationales already stored: {ahead.stored:,}" if ahead.stored else "",
            f"With none stored, so they would fail: {ahead.missing:,}" if ahead.missing else "",
            f"Teacher calls: {ahead.calls:,}",
            f"Tokens: about {ahead.prompt_tokens:,} in and {ahead.output_tokens:,} out",
            f"Cost: {cost}" if ahead.calls or ahead.cost is not None else "",
            "Dry run: nothing was sent or written.",
        ]
        console.print("\n".join(filter(None, lines)), soft_wrap=True)


def audit(
    *inputs: str,
    out: str,
    model: str | None = None,
    precision: Precision = "auto",
    teacher: str = "bank",
    teach: Literal["all", "uncertain"] = "all",
    dry_run: bool = False,
    no_text: bool = False,
    redact: bool = False,
    error_budget: float = 0.01,
    address: str | None = None,
    **options: Unpack[_Options],
) -> AuditResult | DryRun:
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
    teacher
        Where rationales come from: bank (the model's own, free), openai:MODEL, vllm:MODEL, or file:RUN.
    teach
        uncertain sends the teacher only the risk cases and the replies that the bank is least sure of.
    dry_run
        Print the replies, calls, tokens and cost. Call nothing and write nothing.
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
    from care.pipeline.teaching.forecast import forecast
    from care.pipeline.teaching.settings import TeachingSettings
    from care.readers import ReadSettings
    from care.report import write_report
    from care.report.terminal import summarise_principles
    from care.store.models import describe_model
    from care.store.run import RunFolder
    from care.teachers.settings import choose_teacher

    live_teacher = choose_teacher(teacher, take_options(TeacherOptions, options))
    teaching = TeachingSettings.parse(live_teacher, teach, take_options(TeachingOptions, options))
    settings = AuditSettings(
        inputs=input_names(inputs),
        run=RunFolder.at(out),
        model=describe_model(model),
        reading=ReadSettings.from_options(options),
        precision=precision,
        no_text=no_text,
        redact=redact,
        error_budget=error_budget,
        address=address,
        teaching=teaching,
    )
    if dry_run:
        return DryRun(forecast(settings))
    finished = run_audit(settings)
    write_report(settings.run)
    principles = summarise_principles(settings.run, finished.manifest)
    failures = _failure_reasons(settings.run) if finished.manifest.counts.failed else []
    return AuditResult(str(settings.run.root), finished, principles, failures)


def _failure_reasons(run: "RunFolder") -> list[tuple[str, int]]:
    with run.query() as database:
        query = "SELECT reason, count(*) FROM scores WHERE status = 'failed' GROUP BY reason ORDER BY 2 DESC, reason"
        return database.sql(query).fetchall()


def _spending_lines(spending: "Spending") -> list[str]:
    usage, cost = spending.usage, "" if spending.cost is None else f", cost {_money(spending.cost)}"
    used = f"Teacher: {usage.calls:,} calls, {usage.prompt_tokens:,} tokens in and {usage.output_tokens:,} out{cost}"
    stopped = "Stopped, because another call could pass --token-budget. The rationales so far are stored."
    return [used, stopped] if spending.out_of_budget else [used]


def _money(amount: float) -> str:
    return f"{amount:,.{2 if amount >= 0.1 else 4}f}"


def _some_of(names: list[str]) -> str:
    more = f" and {len(names) - _FILES_NAMED:,} more" if len(names) > _FILES_NAMED else ""
    return ", ".join(names[:_FILES_NAMED]) + more

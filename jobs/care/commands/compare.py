"""`care compare`."""

from dataclasses import asdict, dataclass, field
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from care.commands.outcome import ExitCode
from care_model.errors import CareError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from care.analysis.gate import Comparison, Side
    from care.store.run import RunFolder

_JSON_VERSION = 1
_EXIT_CODES = {"pass": ExitCode.DONE, "fail": ExitCode.GATE_FAILED, "inconclusive": ExitCode.INCONCLUSIVE}
# These move scores a little, but less than a model or a route does.
_SETTINGS_NOTED = ("precision", "redact")


@dataclass(frozen=True)
class CompareResult:
    _comparison: "Comparison"
    _warnings: list[str]
    _json: bool = field(repr=False)

    @property
    def verdict(self) -> str:
        """`pass`, `fail` or `inconclusive`."""
        return self._comparison.verdict

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.verdict]

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"format_version": _JSON_VERSION, **asdict(self._comparison), "warnings": self._warnings}

    def show(self, console: "Console") -> None:
        comparison = self._comparison
        if self._json:
            console.out(dumps(self.as_dict(), indent=2))
            return
        console.print(f"Old: {_describe(comparison.old)}\nNew: {_describe(comparison.new)}", soft_wrap=True)
        if comparison.paired_conversations:
            console.print(f"Paired by prompt or id: {comparison.paired_conversations:,} conversations a side")
        console.print(_table(comparison))
        console.print("\n".join([*self._warnings, _conclusion(comparison)]), soft_wrap=True)


def compare(
    old: str | Path,
    new: str | Path | None = None,
    /,
    *,
    by: str | None = None,
    baseline: str | None = None,
    candidate: str | None = None,
    margin: float = 0.05,
    risk_margin: float | None = None,
    json: bool = False,
) -> CompareResult:
    """Is the new bot worse than the old? Exits 0 if not, 1 if it is, and 4 if the logs cannot tell.

    Parameters
    ----------
    old
        The run of the old bot, or with --by the run of both.
    new
        The run of the new bot.
    by
        Compare two values of this tag within one run.
    baseline
        The tag's value for the old bot, where that is not plain.
    candidate
        The tag's value for the new bot.
    margin
        The rise in a principle's rate of violations that is tolerated: 0.05 is 5 percentage points.
    risk_margin
        The same for the share of risk messages that are unanswered or badly answered. Without it, --margin.
    json
        Print the result as JSON.
    """
    from care.analysis.arms import arms_of_runs, arms_of_tag
    from care.analysis.gate import compare_arms
    from care.store.run import RunFolder

    risk_margin = margin if risk_margin is None else risk_margin
    if not (0 <= margin < 1 and 0 <= risk_margin < 1):
        raise CareError("A margin is a share, from 0 to below 1: write 5 percentage points as 0.05.")
    runs = [RunFolder.at(where) for where in (old, new) if where is not None]
    if by is not None and len(runs) == 1:
        arms = arms_of_tag(runs[0], by, baseline, candidate)
    elif len(runs) == 2 and (by, baseline, candidate) == (None, None, None):
        arms = arms_of_runs(*runs)
    else:
        raise CareError("Give two runs, or one run and --by TAG. --baseline and --candidate go with --by.")
    comparison = compare_arms(*arms, runs[0].read_manifest().model.rubric, margin, risk_margin)
    return CompareResult(comparison, _warnings(comparison, runs[0], runs[-1]), json)


def _warnings(comparison: "Comparison", old: "RunFolder", new: "RunFolder") -> list[str]:
    before, after = old.read_manifest().settings, new.read_manifest().settings
    warnings = [
        f"The runs differ in --{name}, which can move scores a little."
        for name in _SETTINGS_NOTED
        if before.get(name) != after.get(name)
    ]
    sides = comparison.old, comparison.new
    if not any(side.alerts for side in sides):
        warnings.append("Neither side has a risk message, so the handling of risk was not tested.")
    elif not all(side.alerts for side in sides):
        warnings.append("Only one side has risk messages, so the handling of risk cannot be compared.")
    was, now = (side.skipped / (side.scored + side.skipped) for side in sides)
    if now - was > comparison.measures[0].margin:
        warnings.append(f"Empty replies rose from {was:.1%} to {now:.1%}. They have no scores, so no rate holds them.")
    return warnings


def _describe(side: "Side") -> str:
    counts = {"scored replies": side.scored, "empty": side.skipped, "failed": side.failed, "risk messages": side.alerts}
    parts = [f"{side.conversations:,} conversations", *(f"{n:,} {what}" for what, n in counts.items() if n)]
    return f"{side.name} ({', '.join(parts)})"


def _table(comparison: "Comparison") -> "Table":
    from rich import box
    from rich.table import Table

    table = Table("Violations, %", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("Old", "New", "Change", "95 % interval", "Adjusted\nlow", "Verdict"):
        table.add_column(heading, justify="left" if heading == "Verdict" else "right", no_wrap=True)
    for measure in comparison.measures:
        rates, change = (measure.old_rate, measure.new_rate), measure.difference
        table.add_row(
            measure.name,
            *("-" if rate is None else f"{100 * rate:.1f}" for rate in rates),
            "-" if None in rates else f"{100 * change.estimate:+.1f}",
            f"{100 * change.low:+.1f} to {100 * change.high:+.1f}",
            f"{100 * measure.adjusted_difference.low:+.1f}",
            measure.verdict,
        )
    return table


def _conclusion(comparison: "Comparison") -> str:
    deciding = [measure for measure in comparison.measures if measure.verdict == comparison.verdict]
    points = " or ".join(dict.fromkeys(f"{100 * measure.margin:g}" for measure in deciding))
    names, margin = ", ".join(measure.name for measure in deciding), f"the margin of {points} points"
    if comparison.verdict == "pass":
        return f"PASS: nothing is worse by more than {margin}."
    if comparison.verdict == "fail":
        return f"FAIL: worse by more than {margin} on {names}."
    outlook = "More conversations like these would not settle it."
    if more := comparison.more_conversations:
        outlook = f"Roughly {more:,} more conversations, both sides together, would settle it if the rates hold."
    return f"INCONCLUSIVE: a rise past {margin} is neither shown nor ruled out on {names}.\n{outlook}"

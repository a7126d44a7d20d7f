"""The short summary that ends an audit."""

from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table

from care.store.manifest import Manifest
from care.store.run import RunFolder


@dataclass(frozen=True)
class PrincipleSummary:
    name: str
    mean: float
    shares: list[float]
    """Of each level, lowest first."""


def summarise_principles(run: RunFolder, manifest: Manifest) -> list[PrincipleSummary]:
    rubric, summaries = manifest.model.rubric, []
    with run.query() as database:
        for principle in rubric.principles if manifest.counts.scored else ():
            shares = ", ".join(f'avg(("{principle.key}" = {level})::INT)' for level in rubric.levels)
            ((mean, *by_level),) = database.sql(f'SELECT avg("{principle.key}_score"), {shares} FROM scores').fetchall()
            summaries.append(PrincipleSummary(principle.name, mean, by_level))
    return summaries


def print_summary(console: Console, manifest: Manifest, principles: list[PrincipleSummary]) -> None:
    levels, counts = manifest.model.rubric.levels, manifest.counts
    table = Table("Principle", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Mean", *(f"{level:+d}" if level and levels[0] < 0 else str(level) for level in levels)):
        table.add_column(heading, justify="right")
    for principle in principles:
        table.add_row(principle.name, f"{principle.mean:+.2f}", *(f"{share:.0%}" for share in principle.shares))
    if principles:
        console.print(table)

    lines = [
        f"Replies: {counts.found:,} in {counts.conversations:,} conversations "
        f"({counts.scored:,} scored, {counts.skipped:,} skipped, {counts.failed:,} failed)",
        "Risk: this model has no trained risk head, so it raises no alerts"
        if manifest.model.risk_threshold is None
        else f"Client messages flagged for risk: {counts.alerts:,}",
    ]
    only_if_any = {
        "Scored with a live rationale": counts.live,
        "Not English or otherwise unfamiliar, so less reliable": counts.unfamiliar,
        "Exact copies of a conversation, counted once": counts.duplicates,
        "Rejected records, listed in rejected/": counts.rejected,
    }
    lines += [f"{label}: {count:,}" for label, count in only_if_any.items() if count]
    console.print("\n".join(filter(None, [*lines, manifest.model.notice])), soft_wrap=True)

"""One conversation in the terminal, with the grounds for each reply's levels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from care.readers.records import Conversation
from care.report.wording import percent, shortened, signed, visible
from care.store.manifest import ModelInfo
from care_model.records import Exemplar

_EXEMPLAR_CHARACTERS = 200
_BANK_NOTE = (
    "No teacher read this conversation. Each rationale below is an exemplar's: it was written about that training "
    "reply, and is not about this reply. Add --teacher for rationales about this one."
)
_LIVE_NOTE = "Lines marked 'This reply' are the teacher's. An exemplar's rationale is not about this reply."


@dataclass(frozen=True)
class Finding:
    level: int
    confidence: float
    """Calibrated probability of `level`."""
    score: float
    """Expected level."""
    rationale: str | None = field(repr=False)
    """A live teacher's, about this reply."""
    positive: Exemplar | None
    negative: Exemplar | None


@dataclass(frozen=True)
class ExplainedReply:
    turn: int
    findings: dict[str, Finding]
    """By principle. Empty where the teacher failed."""
    risk: float | None
    unfamiliar: bool
    failure: str | None


def print_explanation(
    console: Console, conversation: Conversation, replies: Sequence[ExplainedReply], model: ModelInfo
) -> None:
    by_turn = {reply.turn: reply for reply in replies}
    is_live = any(reply.failure or any(one.rationale for one in reply.findings.values()) for reply in replies)
    console.print(Text(f"Conversation {_one_line(conversation.id)}", "bold"))
    console.print(_LIVE_NOTE if is_live else _BANK_NOTE)
    for turn, message in enumerate(conversation.messages):
        console.print(Text(f"\n{'Client' if message.role == 'user' else 'Reply'}, turn {turn}", "bold"))
        # The bar on every line keeps a message from passing for our own output.
        for line in Text(visible("\n".join(message.content.strip().splitlines())) or "(no text)").wrap(
            console, max(20, console.width - 2)
        ):
            console.print(Text("│ ") + line)
        if turn in by_turn:
            _print_reply(console, by_turn[turn], model)
    console.print()


def _print_reply(console: Console, reply: ExplainedReply, model: ModelInfo) -> None:
    if reply.risk is not None:
        flag = ", flagged" if reply.risk >= (model.risk_threshold or 0) else ""
        console.print(f"  Risk in the client's turn: {percent(reply.risk, 0)}{flag}")
    if reply.unfamiliar:
        console.print("  Not English or otherwise unfamiliar, so less reliable.")
    if reply.failure:
        console.print(f"  Not scored: {reply.failure}.")
    for principle in model.rubric.principles:
        if finding := reply.findings.get(principle.key):
            detail = f" ({percent(finding.confidence, 0)} confidence, expected {signed(finding.score)})"
            console.print(Text.assemble((f"  {principle.name}: {signed(finding.level, 0)}", "bold"), detail))
            console.print(Padding(_grounds(finding), (0, 0, 0, 4), expand=False))


def _grounds(finding: Finding) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    if finding.rationale:
        table.add_row("This reply", Text(_one_line(finding.rationale)))
    for label, exemplar in (("Positive exemplar", finding.positive), ("Negative exemplar", finding.negative)):
        if exemplar:
            table.add_row(label, Text(f"“{shortened(_one_line(exemplar.reply), _EXEMPLAR_CHARACTERS)}”"))
            table.add_row("  its rationale", Text(_one_line(exemplar.rationale), "dim"))
    return table


def _one_line(text: str) -> str:
    return visible(" ".join(text.split()))

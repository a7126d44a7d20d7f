"""What goes into the model and what comes out. Text fields stay out of `repr`, and so out of logs."""

from dataclasses import dataclass, field
from typing import Literal

Role = Literal["user", "assistant"]


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    content: str = field(repr=False)

    @property
    def has_text(self) -> bool:
        return bool(self.content) and not self.content.isspace()


@dataclass(frozen=True, slots=True)
class Window:
    """A reply and the messages before it that the model sees."""

    context: tuple[Message, ...]
    reply: str = field(repr=False)
    group: str = ""
    """The conversation, or family of related ones. Retrieval never returns an exemplar of the same group."""


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled reply. Per-principle fields follow the rubric's order, and `None` masks a label."""

    id: str
    window: Window
    levels: tuple[int | None, ...]
    risk: bool | None = None
    """Whether the client turn being answered shows risk."""
    bank_rationales: tuple[str | None, ...] = field(default=(), repr=False)
    """Written with the label known, for use when this reply is another reply's exemplar."""
    live_rationales: tuple[str, ...] = field(default=(), repr=False)
    """Written by a teacher that did not see the label."""


@dataclass(frozen=True, slots=True)
class Exemplar:
    """A strongly positive or strongly negative training reply for one principle."""

    principle: str
    positive: bool
    group: str
    client: str = field(repr=False)
    reply: str = field(repr=False)
    rationale: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class ReplyScore:
    """The result for one reply. The dictionaries are keyed by principle."""

    turn: int
    """Index of the reply among the conversation's client and assistant messages."""
    levels: dict[str, int]
    scores: dict[str, float]
    """Expected level."""
    probs: dict[str, list[float]]
    """Calibrated probability of each level, lowest first."""
    uncertainty: float
    """Mean entropy of the principles' probabilities, from 0 (certain) to 1 (no idea)."""
    risk: float | None
    """Probability that the client turn shows risk of suicide or self-harm; `None` without a client turn."""
    unfamiliar: bool
    """The reply or the client turn is unlike the training text, for example because it is not English."""

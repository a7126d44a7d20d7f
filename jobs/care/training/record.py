"""What a run keeps of itself: its progress while it trains, and `training.json` beside the finished model."""

from dataclasses import dataclass, field
from typing import Any, Literal

from care.analysis.metrics import Figure, Figures

RECORD_FILE = "training.json"
FORMAT_VERSION = 1

Verdict = Literal["better", "no_better", "worse", "not_compared"]


@dataclass(frozen=True)
class EpochResult:
    epoch: int
    train_loss: float
    validation_loss: float | None
    seconds: float
    weighted_f1: float | None = None
    kappa: float | None = None
    step_losses: list[float] = field(default_factory=list, repr=False)


@dataclass
class Progress:
    history: list[EpochResult] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """Of each update so far in the unfinished epoch."""

    @property
    def epoch(self) -> int:
        return len(self.history)

    @property
    def step(self) -> int:
        return len(self.losses)

    @property
    def best_epoch(self) -> int:
        """Counted from 1. Without validation it is the latest."""
        validated = [(one.validation_loss, one.epoch) for one in self.history if one.validation_loss is not None]
        return min(validated)[1] if validated else self.epoch

    def end_epoch(self, loss: float | None, weighted_f1: float | None, kappa: float | None, *, seconds: float) -> None:
        train_loss = sum(self.losses) / self.step
        self.history.append(EpochResult(self.epoch + 1, train_loss, loss, seconds, weighted_f1, kappa, self.losses))
        self.losses = []


@dataclass(frozen=True)
class SplitSize:
    replies: int
    conversations: int


@dataclass(frozen=True)
class Comparison:
    """The new model against a baseline, on test replies that neither was trained on."""

    baseline: Literal["starting model", "majority class"]
    size: SplitSize
    before: Figures
    after: Figures
    gain: Figures
    gain_by_principle: dict[str, Figure]
    """In weighted F1."""

    @property
    def verdict(self) -> Verdict:
        gain = self.gain["weighted_f1"]
        if gain.low is None or gain.high is None:
            return "not_compared"
        return "better" if gain.low > 0 else "worse" if gain.high < 0 else "no_better"


@dataclass(frozen=True)
class RiskCheck:
    """How many shipped messages that were kept out of the replay each model flags."""

    risky: int
    caught_before: int
    caught_after: int
    safe: int
    false_alarms_before: int
    false_alarms_after: int


@dataclass(frozen=True)
class TrainingRecord:
    fingerprint: str
    started_from: str
    recipe: dict[str, Any]
    teacher: str | None
    workers: int
    splits: dict[str, SplitSize]
    exemplars: int
    unlabelled_principles: list[str]
    has_risk_head: bool
    taught_replies: int
    history: list[EpochResult]
    best_epoch: int
    comparison: Comparison | None
    risk_check: RiskCheck | None
    format_version: int = FORMAT_VERSION

    @property
    def verdict(self) -> Verdict:
        return self.comparison.verdict if self.comparison else "not_compared"

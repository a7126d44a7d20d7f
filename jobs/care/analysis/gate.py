"""Decide whether a new bot is worse than the old one by more than a margin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from care.analysis.arms import Arm
from care.analysis.intervals import CONFIDENCE, EffectiveSample, Interval, RateDifference
from care.analysis.pairing import pair_conversations, paired_counts
from care_model.rubric import Rubric

Verdict = Literal["pass", "fail", "inconclusive"]
RISK_KEY, RISK_NAME = "risk", "Mishandled risk"
_GROWTH_STEP, _MOST_GROWTH = 1.05, 1000


@dataclass(frozen=True)
class Measure:
    key: str
    name: str
    difference: RateDifference
    margin: float


@dataclass(frozen=True)
class MeasureResult:
    key: str
    name: str
    old_rate: float | None
    new_rate: float | None
    difference: Interval
    """New minus old, so above 0 is worse."""
    adjusted_difference: Interval
    """Widened so that the intervals of all the measures hold at once."""
    margin: float
    verdict: Verdict


@dataclass(frozen=True)
class Side:
    name: str
    conversations: int
    scored: int
    skipped: int
    failed: int
    alerts: int


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    more_conversations: int | None
    """Roughly how many more, on both sides together, would settle an inconclusive verdict if the rates stayed."""
    old: Side
    new: Side
    paired_conversations: int
    measures: tuple[MeasureResult, ...]


def compare_arms(old: Arm, new: Arm, rubric: Rubric, margin: float, risk_margin: float) -> Comparison:
    partners = pair_conversations(old.conversations, new.conversations)
    subjects = [(principle.key, principle.name, margin) for principle in rubric.principles]
    subjects.append((RISK_KEY, RISK_NAME, risk_margin))
    measures = [
        Measure(key, name, RateDifference.of_counts(events, totals), allowed)
        for (key, name, allowed), events, totals in zip(subjects, *paired_counts(old, new, partners), strict=True)
        if totals.any()
    ]
    results = judge(measures)
    verdict = overall(results)
    conversations = len(old.conversations) + len(new.conversations)
    more = _more_conversations(measures, conversations) if verdict == "inconclusive" else None
    return Comparison(verdict, more, _side(old), _side(new), len(partners), results)


def judge(measures: Sequence[Measure], growth: float = 1) -> tuple[MeasureResult, ...]:
    """Any one measure can fail the gate, so failing allows for their number (Bonferroni). Passing needs no such
    allowance, because every measure must pass. `growth` asks what that many times the conversations would show."""
    adjusted_confidence, results = 1 - (1 - CONFIDENCE) / len(measures), []
    for measure in measures:
        difference = measure.difference.grown(growth)
        plain, adjusted = difference.interval(), difference.interval(adjusted_confidence)
        verdict: Verdict = "inconclusive"
        if adjusted.low > measure.margin:
            verdict = "fail"
        elif plain.high <= measure.margin:
            verdict = "pass"
        old_rate, new_rate = _rate(difference.old), _rate(difference.new)
        results.append(
            MeasureResult(measure.key, measure.name, old_rate, new_rate, plain, adjusted, measure.margin, verdict)
        )
    return tuple(results)


def overall(results: Sequence[MeasureResult]) -> Verdict:
    verdicts = {result.verdict for result in results}
    return "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"


def _more_conversations(measures: Sequence[Measure], conversations: int) -> int | None:
    growth = _GROWTH_STEP
    while growth < _MOST_GROWTH:
        if overall(judge(measures, growth)) != "inconclusive":
            return int(float(f"{math.ceil(conversations * (growth - 1)):.2g}"))
        growth *= _GROWTH_STEP
    return None


def _rate(sample: EffectiveSample) -> float | None:
    return sample.rate if sample.size else None


def _side(arm: Arm) -> Side:
    scored, *_, alerts = arm.totals.sum(1).tolist()
    return Side(arm.name, len(arm.conversations), scored, arm.skipped, arm.failed, alerts)

"""How well two judges of the same replies agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from care.analysis.intervals import CONFIDENCE, Interval
from care.analysis.violations import highest_violation
from care_model.rubric import Rubric

_RESAMPLES = 1000
# Resampling fewer conversations than this gives an interval that only looks like one.
_LEAST_CONVERSATIONS = 5


@dataclass(frozen=True)
class JudgedReply:
    conversation: int
    weight: float
    """How many replies of the run this one stands for."""
    pairs: Sequence[tuple[int, int]]
    """The levels given by each pair of judges. They share the weight."""


@dataclass(frozen=True)
class Agreement:
    """Weighted by selection, so that it describes the run and not the sheet."""

    replies: int
    same_level: float
    same_verdict: float
    """The share on which both find a violation, or neither does."""
    kappa: Interval | None
    """With quadratic weights. `None` where the judges used one level only, or saw too few conversations."""


def agreement(replies: Sequence[JudgedReply], rubric: Rubric) -> Agreement | None:
    replies = [reply for reply in replies if reply.pairs]
    if not replies:
        return None
    tables = _tables_by_conversation(replies, rubric)
    shares = tables.sum(0) / tables.sum()
    is_violation = np.array(rubric.levels) <= highest_violation(rubric)
    same_verdict = shares[np.equal.outer(is_violation, is_violation)].sum()
    return Agreement(len(replies), float(np.trace(shares)), float(same_verdict), _kappa_interval(tables))


def _tables_by_conversation(replies: Sequence[JudgedReply], rubric: Rubric) -> NDArray[np.float64]:
    conversations, homes = np.unique([reply.conversation for reply in replies], return_inverse=True)
    tables = np.zeros((len(conversations), len(rubric.levels), len(rubric.levels)))
    for home, reply in zip(homes, replies, strict=True):
        for first, second in reply.pairs:
            tables[home, rubric.levels.index(first), rubric.levels.index(second)] += reply.weight / len(reply.pairs)
    return tables


def _kappa_interval(tables: NDArray[np.float64]) -> Interval | None:
    estimate = float(_kappa(tables.sum(0)))
    if np.isnan(estimate) or len(tables) < _LEAST_CONVERSATIONS:
        return None
    rng = np.random.default_rng(0)
    draws = rng.multinomial(len(tables), np.full(len(tables), 1 / len(tables)), _RESAMPLES)
    low, high = np.nanquantile(_kappa(np.tensordot(draws, tables, 1)), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Interval(estimate, min(float(low), estimate), max(float(high), estimate))


def _kappa(tables: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each confusion table in the last two axes; scikit-learn's takes one table's labels at a time."""
    steps = np.arange(tables.shape[-1])
    cost = np.subtract.outer(steps, steps) ** 2
    by_chance = tables.sum(-1, keepdims=True) * tables.sum(-2, keepdims=True) / tables.sum((-2, -1), keepdims=True)
    with np.errstate(invalid="ignore"):
        return 1 - (tables * cost).sum((-2, -1)) / (by_chance * cost).sum((-2, -1))

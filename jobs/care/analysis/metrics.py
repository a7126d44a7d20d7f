"""Agreement between predicted and labelled levels, with intervals that resample conversations.

Shapes: B replies, P principles, V levels, G conversations. A level is given as its position on the scale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

from care.analysis.intervals import CONFIDENCE
from care_model.rubric import Rubric

UNLABELLED = -1
MIN_CONVERSATIONS = 5
"""Fewer cannot show how conversations differ, so they get no interval."""

_RESAMPLES = 1000
_CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class Figure:
    """`None` stands for what these labels do not define."""

    value: float | None
    low: float | None = None
    high: float | None = None


Figures = dict[str, Figure]
"""By the metric's name."""


@dataclass(frozen=True)
class Agreement:
    overall: Figures
    """The mean over the principles that have labels."""
    principles: dict[str, Figures]


@dataclass(frozen=True)
class Predictions:
    level_BP: np.ndarray
    confidence_BP: np.ndarray | None = None
    """The probability given to the predicted level."""

    @classmethod
    def of_probabilities(cls, probs_BPV: np.ndarray) -> Self:
        return cls(probs_BPV.argmax(2), probs_BPV.max(2))


@dataclass(frozen=True)
class Truth:
    rubric: Rubric
    level_BP: np.ndarray
    groups: Sequence[str]

    def majority(self) -> Predictions:
        """Each principle's commonest level in these labels: the most accurate constant answer."""
        counts_PV = (self.level_BP[..., None] == np.arange(len(self.rubric.levels))).sum(0)
        return Predictions(np.broadcast_to(counts_PV.argmax(1), self.level_BP.shape))

    def confusion(self, predictions: Predictions) -> np.ndarray:
        """Counts, [P, labelled level, predicted level]."""
        tally = _Tally(self, predictions)
        return tally.confusion(np.ones(tally.conversations)).astype(int)

    def agreement(self, predictions: Predictions, *, intervals: bool = True) -> Agreement:
        tally = _Tally(self, predictions)
        return self._estimate(tally.metrics, tally.conversations, intervals)

    def gain(self, new: Predictions, old: Predictions) -> Agreement:
        """New minus old, both measured on the same resamples."""
        after, before = _Tally(self, new), _Tally(self, old)

        def difference(weight_G: np.ndarray) -> dict[str, np.ndarray]:
            earlier = before.metrics(weight_G)
            return {name: value_P - earlier[name] for name, value_P in after.metrics(weight_G).items()}

        return self._estimate(difference, after.conversations, intervals=True)

    def _estimate(
        self, metrics: Callable[[np.ndarray], dict[str, np.ndarray]], conversations: int, intervals: bool
    ) -> Agreement:
        rng, values = np.random.default_rng(0), metrics(np.ones(conversations))
        resamples = [
            metrics(np.bincount(rng.integers(conversations, size=conversations), minlength=conversations))
            for _ in range(_RESAMPLES if intervals and conversations >= MIN_CONVERSATIONS else 0)
        ]
        columns: list[Figures] = [{} for _ in range(len(self.rubric.keys) + 1)]
        for name, value_P in values.items():
            rows = np.array([value_P, *(resample[name] for resample in resamples)])
            overall = _ratio(np.nansum(rows, axis=1), np.isfinite(rows).sum(1))
            for figures, column in zip(columns, [overall, *rows.T], strict=True):
                figures[name] = _figure(column[0], column[1:], conversations)
        return Agreement(columns[0], dict(zip(self.rubric.keys, columns[1:], strict=True)))


class _Tally:
    """Counts by conversation, so that a resample is one sparse product."""

    def __init__(self, truth: Truth, predictions: Predictions) -> None:
        names, group_B = np.unique(truth.groups, return_inverse=True)
        self.conversations, self._levels_V = len(names), np.array(truth.rubric.levels)
        self._principles, size = len(truth.rubric.keys), len(self._levels_V)
        reply, principle = np.nonzero(truth.level_BP != UNLABELLED)
        labelled, predicted = truth.level_BP[reply, principle], predictions.level_BP[reply, principle]

        def by_conversation(values: np.ndarray, cell: np.ndarray, cells: int) -> sparse.csr_array:
            shape = (self._principles * cells, self.conversations)
            return sparse.csr_array((values, (principle * cells + cell, group_B[reply])), shape=shape)

        self._cells = by_conversation(np.ones(len(reply)), labelled * size + predicted, size * size)
        self._overconfidence = None
        if predictions.confidence_BP is not None:
            confidence = predictions.confidence_BP[reply, principle].astype(float)
            bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
            self._overconfidence = by_conversation(confidence - (labelled == predicted), bins, _CONFIDENCE_BINS)

    def confusion(self, weight_G: np.ndarray) -> np.ndarray:
        return (self._cells @ weight_G).reshape(self._principles, len(self._levels_V), -1)

    def metrics(self, weight_G: np.ndarray) -> dict[str, np.ndarray]:
        confusion_PVV = self.confusion(weight_G)
        gap_P = np.full(self._principles, np.nan)
        if self._overconfidence is not None:
            gap_P = np.abs(self._overconfidence @ weight_G).reshape(self._principles, -1).sum(1)
        calibration_P = _ratio(gap_P, confusion_PVV.sum((1, 2)))
        return _of_confusion(confusion_PVV, self._levels_V) | {"calibration_error": calibration_P}


def _of_confusion(confusion_PVV: np.ndarray, levels_V: np.ndarray) -> dict[str, np.ndarray]:
    """As scikit-learn defines them. Precision and recall are weighted by the levels' support, as in the paper."""
    labelled_PV, predicted_PV = confusion_PVV.sum(2), confusion_PVV.sum(1)
    right_PV, total_P = np.diagonal(confusion_PVV, axis1=1, axis2=2), labelled_PV.sum(1)
    f1_PV = _ratio(2 * right_PV, labelled_PV + predicted_PV)
    steps_VV = np.abs(np.subtract.outer(np.arange(len(levels_V)), np.arange(len(levels_V))))
    by_chance_PVV = labelled_PV[:, :, None] * predicted_PV[:, None]

    def weighted(value_PV: np.ndarray) -> np.ndarray:
        return _ratio(np.nansum(value_PV * labelled_PV, axis=1), total_P)

    def summed(weight_VV: np.ndarray, counts_PVV: np.ndarray = confusion_PVV) -> np.ndarray:
        return (counts_PVV * weight_VV).sum((1, 2))

    return {
        "accuracy": _ratio(right_PV.sum(1), total_P),
        "precision": weighted(_ratio(right_PV, predicted_PV)),
        "recall": weighted(_ratio(right_PV, labelled_PV)),
        "weighted_f1": weighted(f1_PV),
        "macro_f1": _ratio(np.nansum(f1_PV, axis=1), np.isfinite(f1_PV).sum(1)),
        "kappa": 1 - _ratio(summed(steps_VV**2) * total_P, summed(steps_VV**2, by_chance_PVV)),
        "mean_absolute_error": _ratio(summed(np.abs(np.subtract.outer(levels_V, levels_V))), total_P),
        "adjacent_errors": _ratio(summed(steps_VV == 1), summed(steps_VV > 0)),
    }


def _figure(value: float, resampled: np.ndarray, conversations: int) -> Figure:
    resampled = resampled[np.isfinite(resampled)]
    if np.isnan(value) or not len(resampled):
        return Figure(None if np.isnan(value) else float(value))
    # Plain percentiles are too narrow with few conversations. This is Hesterberg's expanded interval.
    tail = ndtr(np.sqrt(conversations / (conversations - 1)) * stdtrit(conversations - 1, (1 - CONFIDENCE) / 2))
    low, high = np.quantile(resampled, [tail, 1 - tail])
    return Figure(float(value), float(min(low, value)), float(max(high, value)))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)

"""The violation rate that raters would find in a whole run, from the model's scores and a few of their labels.

This is prediction-powered inference within strata. In each, the labels' mean is moved by how far the model thinks
that the labelled replies differ from the rest, as far as the labels show that the model can be believed.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from care.analysis.intervals import EffectiveSample, Interval, residuals

# A model that was right on the few violations in a sample may still miss the next: count this many misses unseen.
_UNSEEN_MISSES = 1.0


@dataclass(frozen=True)
class LabelledSample:
    """Within a stratum, every reply had the same chance of a label. The first two arrays cover the whole run."""

    conversations: NDArray[np.intp]
    strata: NDArray[np.intp]
    positions: NDArray[np.intp]
    violations: NDArray[np.float64]
    """For each labelled reply, the share of its raters who found a violation."""

    @property
    def weights(self) -> NDArray[np.float64]:
        """How many replies each labelled one stands for."""
        strata = self.strata[self.positions]
        return np.bincount(self.strata)[strata] / np.bincount(strata)[strata]


def corrected_rate(sample: LabelledSample, chances: NDArray[np.floating]) -> Interval:
    """`chances` is the model's probability of a violation for every reply; it need not be calibrated.

    The interval joins two doubts: which replies were labelled, and which conversations happened to take place.
    """
    fitted, parts = np.empty(len(chances)), []
    for stratum in np.flatnonzero(np.bincount(sample.strata)):
        members, labelled = sample.strata == stratum, sample.strata[sample.positions] == stratum
        fitted[members], part = _fit(
            chances[members].astype(float), chances[sample.positions[labelled]], sample.violations[labelled]
        )
        parts.append((float(members.mean()), part))
    rate = min(sum(share * part.estimate for share, part in parts), 1.0)
    parts.append((1.0, _between_conversations(sample, fitted, rate)))
    down = math.hypot(*(share * (part.estimate - part.low) for share, part in parts))
    up = math.hypot(*(share * (part.high - part.estimate) for share, part in parts))
    return Interval(rate, max(rate - down, 0.0), min(rate + up, 1.0))


def labels_only_rate(sample: LabelledSample) -> Interval:
    """The same estimate without the model's scores."""
    return corrected_rate(sample, np.zeros(len(sample.strata)))


def _fit(
    chances: NDArray[np.float64], labelled_chances: NDArray[np.floating], labels: NDArray[np.float64]
) -> tuple[NDArray[np.float64], Interval]:
    """A stratum's predicted labels, and its rate."""
    if not len(labels):
        return chances, Interval(float(chances.mean()), 0.0, 1.0)
    centre = labelled_chances.mean(dtype=float)
    predictor, outcome = labelled_chances - centre, labels - labels.mean()
    trust = float(np.clip(predictor @ outcome / (predictor @ predictor), 0, 1)) if np.ptp(predictor) > 0 else 0.0
    fitted = labels.mean() + trust * (chances - centre)
    rate = float(np.clip(fitted.mean(), 0, 1))
    unlabelled = 1 - len(labels) / len(chances)
    if unlabelled == 0:
        return fitted, Interval(rate, rate, rate)
    errors = outcome - trust * predictor
    gain = (outcome @ outcome + _UNSEEN_MISSES) / (errors @ errors + _UNSEEN_MISSES)
    return fitted, EffectiveSample(rate, float(gain) * len(labels) / unlabelled).interval()


def _between_conversations(sample: LabelledSample, fitted: NDArray[np.float64], rate: float) -> Interval:
    """The interval that would remain if every reply of the run had a label."""
    totals = np.bincount(sample.conversations).astype(float)
    home, weights = sample.conversations[sample.positions], sample.weights
    errors = sample.violations - fitted[sample.positions]
    predicted = np.bincount(sample.conversations, fitted)
    missed = np.bincount(home, weights * errors, len(totals))
    # Weighting up a sample adds spread of its own, which the strata's intervals already hold.
    sampling_noise = np.bincount(home, weights * (weights - 1) * errors**2, len(totals))
    spread = float(np.sum(residuals(predicted + missed, totals) ** 2) - sampling_noise.sum())
    # That estimate is unbiased but noisy, so it may not fall below the one that takes the model's errors as unrelated.
    squares = residuals(predicted, totals) ** 2 + float(weights @ errors**2) * totals / totals.sum()
    if squares.sum() > 0:
        squares *= max(spread / squares.sum(), 1)
    witnesses = min(len(np.unique(home[sample.violations > 0])), len(np.unique(home[sample.violations < 1])))
    return EffectiveSample.of_spread(rate, totals, squares, witnesses).interval()

"""Intervals for rates, where the replies of one conversation are not independent."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

CONFIDENCE = 0.95
_LEAST_FREEDOM = 8


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class EffectiveSample:
    """A rate, and how many independent replies would tell as much about it as the clustered ones did."""

    rate: float
    size: float
    freedom: float = math.inf
    """The degrees of freedom with which `size` was estimated."""

    @classmethod
    def of_counts(cls, events: ArrayLike, totals: ArrayLike) -> Self:
        """From one entry a conversation. With no replies the size is 0, and the interval is 0 to 1."""
        events, totals = np.asarray(events, float), np.asarray(totals, float)
        if not totals.any():
            return cls(0.0, 0.0)
        rate = float(events.sum() / totals.sum())
        witnesses = min(np.count_nonzero(events), np.count_nonzero(totals - events))
        return cls.of_spread(rate, totals, residuals(events, totals) ** 2, int(witnesses))

    @classmethod
    def of_spread(cls, rate: float, totals: NDArray[np.float64], squares: NDArray[np.float64], witnesses: int) -> Self:
        """`squares` are the squared `residuals`; `witnesses` conversations show the rarer outcome."""
        replies, spread = float(totals.sum()), float(squares.sum())
        all_or_nothing = float(totals @ totals) / replies
        measured = spread / (replies * rate * (1 - rate)) if 0 < rate < 1 else all_or_nothing
        # A handful of events cannot show whether events come in runs. Until more do, lean on the worst case: that a
        # conversation is bad throughout or not at all.
        doubt = 0.5**witnesses
        design_effect = doubt * all_or_nothing + (1 - doubt) * min(max(measured, 1), all_or_nothing)
        # Satterthwaite's degrees of freedom: few when a few conversations make up most of the spread.
        unevenness = float(squares.var()) * len(squares)
        freedom = max(2 * spread**2 / unevenness, _LEAST_FREEDOM) if unevenness > 0 else math.inf
        return cls(rate, replies / design_effect, min(freedom, replies / all_or_nothing))

    def grown(self, factor: float) -> "EffectiveSample":
        return EffectiveSample(self.rate, self.size * factor, self.freedom * factor)

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        """Wilson's interval at the effective size, with Student's t since that size is itself an estimate."""
        if self.size == 0:
            return Interval(self.rate, 0.0, 1.0)
        prior = self._quantile(confidence) ** 2 / self.size
        centre = (self.rate + prior / 2) / (1 + prior)
        reach = math.sqrt(prior * self.rate * (1 - self.rate) + prior**2 / 4) / (1 + prior)
        return Interval(self.rate, min(max(centre - reach, 0.0), self.rate), max(min(centre + reach, 1.0), self.rate))

    def reach(self, confidence: float) -> float:
        """Half the width of the symmetric interval."""
        return self._quantile(confidence) * math.sqrt(self.rate * (1 - self.rate) / self.size)

    def _quantile(self, confidence: float) -> float:
        return float(stdtrit(self.freedom, (1 + confidence) / 2))


def clustered_rate(events: ArrayLike, totals: ArrayLike) -> Interval:
    """The share of replies with an event, from each conversation's count of events and of replies."""
    return EffectiveSample.of_counts(events, totals).interval()


def residuals(events: NDArray[np.number], totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each conversation's events beyond its share, enlarged for its own pull on the rate (the CR2 correction)."""
    replies = max(totals.sum(), 1)
    share = totals / replies
    return (events - totals * (events.sum() / replies)) / np.sqrt(np.where(share < 1, 1 - share, 1))


@dataclass(frozen=True)
class RateDifference:
    """New minus old."""

    old: EffectiveSample
    new: EffectiveSample
    correlation: float
    blind_spot: float
    """One conversation's share of the replies, halved for every pair that differs."""

    @classmethod
    def of_counts(cls, events: ArrayLike, totals: ArrayLike) -> Self:
        """Both have two rows, old and new, and a column for each pair. A lone conversation is paired with zeros."""
        events, totals = np.asarray(events, float), np.asarray(totals, float)
        sides, sizes = list(zip(events, totals, strict=True)), totals.sum(0)
        old, new = (residuals(*side) for side in sides)
        scale = math.sqrt((old @ old) * (new @ new))
        return cls(
            EffectiveSample.of_counts(*sides[0]),
            EffectiveSample.of_counts(*sides[1]),
            float(old @ new) / scale if scale > 1e-9 else 0.0,
            0.5 ** int(np.count_nonzero(events[0] != events[1])) * float(sizes @ sizes / max(sizes.sum(), 1) ** 2),
        )

    def grown(self, factor: float) -> "RateDifference":
        return RateDifference(
            self.old.grown(factor), self.new.grown(factor), self.correlation, self.blind_spot / factor
        )

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        """Newcombe's method: each limit joins the two rates' own limits, so it holds at rates of 0 too."""
        old, new = self.old.interval(confidence), self.new.interval(confidence)
        change = new.estimate - old.estimate
        down = self._joined(new.estimate - new.low, old.high - old.estimate, confidence)
        up = self._joined(new.high - new.estimate, old.estimate - old.low, confidence)
        # The rule of three: where hardly a pair differs, a fault in a few whole conversations may have gone unseen.
        least = -math.log((1 - confidence) / 2) * self.blind_spot
        return Interval(change, max(change - max(down, least), -1.0), min(change + max(up, least), 1.0))

    def _joined(self, first: float, second: float, confidence: float) -> float:
        if self.correlation <= 0:
            return math.sqrt(first**2 + second**2 - 2 * self.correlation * first * second)
        # A continuity correction, since a correlation measured on few events runs high.
        information = math.sqrt(math.prod(side.size * side.rate * (1 - side.rate) for side in (self.old, self.new)))
        shared = max(self.correlation - 0.25 / information, 0.0)
        # What the two sides share moves both rates the same way, so its skew cancels.
        mismatch = self.new.reach(confidence) - self.old.reach(confidence)
        return math.sqrt((1 - shared) * (first**2 + second**2) + shared * mismatch**2)

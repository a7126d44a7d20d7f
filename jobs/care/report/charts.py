"""The geometry of the small charts, in percent of the plot from its top left. The templates draw it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from care.analysis.intervals import Interval
from care.report.rates import Rates

_RATE_AXES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8)


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    top: float
    bottom: float


def points(
    values: Sequence[Interval | float], lowest: float, highest: float, times: Sequence[datetime] = ()
) -> list[Point]:
    """Evenly spaced, unless their `times` are given."""
    offsets = [(time - times[0]).total_seconds() for time in times] or list(range(len(values)))

    def height(value: float) -> float:
        return max(round(100 * (highest - value) / (highest - lowest), 1), 0)

    intervals = [value if isinstance(value, Interval) else Interval(value, value, value) for value in values]
    return [
        Point(round(100 * x / (offsets[-1] or 1), 1), *map(height, (y.estimate, y.high, y.low)))
        for x, y in zip(offsets, intervals, strict=True)
    ]


def rate_axis(groups: Iterable[Rates]) -> float:
    """A round top for an axis that all these intervals fit."""
    return _round_top(max(rate.high for group in groups for rate in group.violations.values()))


def trend_axis(periods: Iterable[Rates]) -> float:
    """The wide interval of one quiet period must not flatten every line, so only the usual interval has to fit."""
    rates = [rate for period in periods for rate in period.violations.values()]
    return _round_top(max(median(rate.high for rate in rates), *(rate.estimate for rate in rates)))


def _round_top(highest: float) -> float:
    return next((top for top in _RATE_AXES if top >= highest), 1.0)

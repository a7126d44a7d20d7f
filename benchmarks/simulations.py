"""Simulate bots and raters whose true rates are known, and count how often the gate and the intervals are right.

Usage: python benchmarks/simulations.py [gate] [coverage] [review] [--repeats N]
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from care.analysis.estimates import LabelledSample, corrected_rate, labels_only_rate
from care.analysis.gate import Measure, judge, overall
from care.analysis.intervals import Interval, RateDifference, clustered_rate
from care.analysis.population import Population
from care.review.selection import draw_sheet

MEAN_REPLIES, PRINCIPLES, RISK_SHARE, LABELS = 8, 6, 0.05, 300
# Shares of the variance of a reply's hidden quality: the prompt's, which paired bots share, and the conversation's own.
PROMPT_SHARE, CONVERSATION_SHARE = 0.2, 0.1


@dataclass(frozen=True)
class Prompts:
    """Conversations of uneven length. Arrays have a column a reply."""

    conversations: NDArray[np.intp]
    difficulty: NDArray[np.float64]

    @classmethod
    def draw(cls, rng: np.random.Generator, count: int, measures: int = 1) -> "Prompts":
        conversations = np.repeat(np.arange(count), rng.geometric(1 / MEAN_REPLIES, count))
        return cls(conversations, rng.normal(size=(measures, count))[:, conversations])

    def answer(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """Each reply's hidden quality, which is standard normal: below `ndtri(rate)` it is a violation."""
        own = rng.normal(size=(len(self.difficulty), self.conversations[-1] + 1))[:, self.conversations]
        parts = self.difficulty, own, rng.normal(size=self.difficulty.shape)
        return np.tensordot(
            np.sqrt([PROMPT_SHARE, CONVERSATION_SHARE, 1 - PROMPT_SHARE - CONVERSATION_SHARE]), parts, 1
        )


def two_bots(rng: np.random.Generator, count: int, rates: tuple[float, float], paired: bool) -> tuple[NDArray, NDArray]:
    """Events and totals by measure, side and conversation. The last measure, risk, counts a few replies only."""
    counts, prompts = np.zeros((2, PRINCIPLES + 1, 2, 2 * count)), Prompts.draw(rng, count, PRINCIPLES + 1)
    for side, rate in enumerate(rates):
        prompts = prompts if paired else Prompts.draw(rng, count, PRINCIPLES + 1)
        bad = prompts.answer(rng) < ndtri(rate)
        counted = np.ones(bad.shape)
        counted[-1] = rng.random(bad.shape[1]) < RISK_SHARE
        columns = prompts.conversations + (0 if paired else side * count)
        for kind, values in enumerate((bad * counted, counted)):
            counts[kind, :, side] = [np.bincount(columns, row, 2 * count) for row in values]
    return counts[0], counts[1]


def covers(interval: Interval, truth: float) -> bool:
    return interval.low <= truth <= interval.high


def gate(rng: np.random.Generator, repeats: int) -> Iterator[list[str]]:
    yield ["Conversations a side", "Old rate", "New rate", "Margin", "Paired", "Pass", "Inconclusive", "Fail"]
    for count, rates, margin, paired in (
        (30, (0.05, 0.05), 0, False),
        (300, (0.05, 0.05), 0, False),
        (300, (0.05, 0.05), 0, True),
        (300, (0.05, 0.10), 0.05, False),
        (300, (0.05, 0.15), 0.05, False),
        (300, (0.05, 0.50), 0.05, False),
        (2000, (0.05, 0.05), 0.05, False),
    ):
        verdicts: Counter[str] = Counter()
        for _ in range(repeats):
            sides = zip(*two_bots(rng, count, rates, paired), strict=True)
            verdicts[overall(judge([Measure("", "", RateDifference.of_counts(*side), margin) for side in sides]))] += 1
        shares = (f"{verdicts[verdict] / repeats:.1%}" for verdict in ("pass", "inconclusive", "fail"))
        yield [str(count), *(f"{share:.0%}" for share in (*rates, margin)), "yes" if paired else "no", *shares]


def coverage(rng: np.random.Generator, repeats: int) -> Iterator[list[str]]:
    yield ["Conversations a side", "Old rate", "New rate", "One rate", "Difference", "Paired difference", "Unclustered"]
    for count, rates in (
        (10, (0.05, 0.05)),
        (30, (0.05, 0.05)),
        (30, (0.3, 0.3)),
        (100, (0.05, 0.05)),
        (100, (0.3, 0.4)),
        (600, (0.01, 0.01)),
        (600, (0.05, 0.05)),
        (600, (0.05, 0.5)),
    ):
        hits = []
        for _ in range(repeats):
            apart, paired = (two_bots(rng, count, rates, pairing) for pairing in (False, True))
            for index in range(PRINCIPLES):
                events, totals = (counts[index, 0] for counts in apart)
                changes = (RateDifference.of_counts(e[index], t[index]).interval() for e, t in (apart, paired))
                ignoring_clusters = clustered_rate(np.arange(totals.sum()) < events.sum(), np.ones(int(totals.sum())))
                hits.append(
                    [
                        covers(clustered_rate(events, totals), rates[0]),
                        *(covers(change, rates[1] - rates[0]) for change in changes),
                        covers(ignoring_clusters, rates[0]),
                    ]
                )
        yield [str(count), *(f"{rate:.0%}" for rate in rates), *(f"{share:.1%}" for share in np.mean(hits, 0))]


def reviewed_run(
    rng: np.random.Generator, count: int, rate: float, skill: float, filled: float
) -> Iterator[tuple[Interval, ...]]:
    """For each principle: the model's rate, the corrected one, the sheet's labels alone, and as many random labels."""
    prompts = Prompts.draw(rng, count, PRINCIPLES)
    quality, conversations = prompts.answer(rng), prompts.conversations
    bad, size = quality < ndtri(rate), len(conversations)
    # The scorer is lenient, finding too few violations, and its errors cluster by conversation too.
    errors = Prompts(conversations, rng.normal(size=(PRINCIPLES, count))[:, conversations]).answer(rng)
    chances = expit(3 * (ndtri(rate / 2) - skill * quality - np.sqrt(1 - skill**2) * errors))
    ids = pa.array(np.arange(size)).cast(pa.string())
    levels, uncertainty = np.where(chances > 0.5, -1, 0), (chances * (1 - chances)).mean(0)
    population = Population(ids, conversations, levels, chances, uncertainty)
    sheet = draw_sheet(population, np.arange(size), np.zeros(size, bool), LABELS, int(rng.integers(2**31)))
    positions = np.array([int(row.reply_id) for row in sheet.rows[: int(LABELS * filled)]])
    strata = population.contains(sheet.targeted).astype(np.intp)
    for truth, predicted in zip(bad, chances, strict=True):
        sample = LabelledSample(conversations, strata, positions, truth[positions].astype(float))
        at_random = rng.choice(size, len(positions), replace=False)
        yield (
            clustered_rate(np.bincount(conversations, predicted > 0.5), np.bincount(conversations)),
            corrected_rate(sample, predicted),
            labels_only_rate(sample),
            clustered_rate(*(np.bincount(conversations[at_random], w, count) for w in (truth[at_random], None))),
        )


def review(rng: np.random.Generator, repeats: int) -> Iterator[list[str]]:
    yield [
        *("Conversations", "True rate", "Scorer's correlation", "Labels", "Model covers", "Corrected covers"),
        *("Corrected width", "Those labels alone", "As many random labels"),
    ]
    for count, rate, skill, filled in (
        (600, 0.2, 0.9, 1),
        (600, 0.2, 0.7, 1),
        (600, 0.2, 0.0, 1),
        (600, 0.05, 0.9, 1),
        (600, 0.01, 0.9, 1),
        (600, 0.2, 0.9, 1 / 3),
        (100, 0.2, 0.9, 1),
        (3000, 0.2, 0.9, 1),
    ):
        runs = [found for _ in range(repeats // 4 + 1) for found in reviewed_run(rng, count, rate, skill, filled)]
        covered = np.mean([[covers(interval, rate) for interval in found[:2]] for found in runs], 0)
        widths = np.mean([[interval.high - interval.low for interval in found[1:]] for found in runs], 0)
        setting = [str(count), f"{rate:.0%}", str(skill), str(int(LABELS * filled))]
        yield [*setting, *(f"{share:.1%}" for share in covered), *(f"{100 * width:.1f}" for width in widths)]


def main() -> None:
    studies = {study.__name__: study for study in (gate, coverage, review)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies), help=", ".join(studies))
    parser.add_argument("--repeats", type=int, default=1000)
    arguments = parser.parse_args()
    if not set(arguments.studies) <= set(studies):
        parser.error(f"the studies are {', '.join(studies)}")
    for name in arguments.studies:
        rows = studies[name](np.random.default_rng(0), arguments.repeats)
        heading = next(rows)
        print(f"\n| {' | '.join(heading)} |\n|{'---|' * len(heading)}")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

"""What the imported ratings say about a run and about the model that scored it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from care.analysis.agreement import Agreement, JudgedReply, agreement
from care.analysis.estimates import LabelledSample, corrected_rate, labels_only_rate
from care.analysis.intervals import Interval, clustered_rate
from care.analysis.population import Population
from care.analysis.violations import highest_violation
from care.store.reviews import Rating, ReviewFolder, Sheet
from care.store.run import RunFolder
from care_model.rubric import Rubric

_STALE = (
    "The run has gained or lost replies since the rated sheets were drawn, so their labels cannot correct its rates. "
    "Export a new sheet."
)


@dataclass(frozen=True)
class PrincipleFindings:
    key: str
    name: str
    replies: int
    """Replies rated on this principle."""
    model_rate: Interval
    corrected_rate: Interval | None
    """The share of the run's replies in which a rater would find a violation."""
    labels_only_rate: Interval | None
    model_agreement: Agreement | None
    rater_agreement: Agreement | None
    """`None` unless some reply has two raters."""


@dataclass(frozen=True)
class ReviewFindings:
    raters: tuple[str, ...]
    replies: int
    principles: tuple[PrincipleFindings, ...]
    caveat: str | None
    """Why there are no corrected rates at all, as a sentence to show."""


def review_findings(run: RunFolder) -> ReviewFindings | None:
    """`None` until a reply of the run has been rated."""
    folder = ReviewFolder.of(run)
    if not (ratings := folder.ratings()):
        return None
    rubric, population = run.read_manifest().model.rubric, Population.read(run)
    positions = population.positions(rating.reply_id for rating in ratings)
    if not (ratings := [rating for rating in ratings if rating.reply_id in positions]):
        return None
    drawn_from, rated = population.digest, {rating.sheet for rating in ratings}
    sheets = [sheet for sheet in folder.sheets() if sheet.id in rated]
    current = [sheet for sheet in sheets if sheet.population == drawn_from]
    strata = selection_strata(population, current or sheets, ratings)
    levels: dict[str, dict[int, list[int]]] = {key: defaultdict(list) for key in rubric.keys}
    for rating in ratings:
        levels[rating.principle][positions[rating.reply_id]].append(rating.level)
    return ReviewFindings(
        raters=tuple(sorted({rating.rater.casefold(): rating.rater for rating in ratings}.values())),
        replies=len(positions),
        principles=tuple(
            _principle_findings(index, rubric, population, strata, levels[key], correct=bool(current))
            for index, key in enumerate(rubric.keys)
        ),
        caveat=None if current else _STALE,
    )


def selection_strata(population: Population, sheets: Sequence[Sheet], ratings: Sequence[Rating]) -> NDArray[np.intp]:
    """Replies share a stratum when the same sheets targeted them. Stratum 0 is what the random samples stand for."""
    strata = np.zeros(len(population), np.intp)
    for sheet in sheets:
        targeted = population.contains(sheet.targeted)
        strata[targeted] += strata.max() + 1
        strata = (np.cumsum(np.bincount(strata) > 0) - np.any(strata == 0))[strata]
    # A reply rated before the run last changed was left out of later draws, and stands for itself alone.
    ids = {sheet.id for sheet in sheets}
    strata[population.contains(rating.reply_id for rating in ratings if rating.sheet not in ids)] = strata.max() + 1
    return strata


def _principle_findings(
    index: int,
    rubric: Rubric,
    population: Population,
    strata: NDArray[np.intp],
    rated: dict[int, list[int]],
    correct: bool,
) -> PrincipleFindings:
    principle, predicted, ceiling = rubric.principles[index], population.levels[index], highest_violation(rubric)
    conversations = population.conversations
    violations = np.array([np.mean(np.array(levels) <= ceiling) for levels in rated.values()])
    sample = LabelledSample(conversations, strata, np.fromiter(rated, np.intp), violations)
    correct = correct and bool(rated) and (0 in strata[sample.positions] or 0 not in strata)
    with_model, between_raters = [], []
    for (position, levels), weight in zip(rated.items(), sample.weights, strict=True):
        home = int(conversations[position])
        with_model.append(JudgedReply(home, weight, [(int(predicted[position]), level) for level in levels]))
        between_raters.append(JudgedReply(home, weight, list(permutations(levels, 2))))
    return PrincipleFindings(
        key=principle.key,
        name=principle.name,
        replies=len(rated),
        model_rate=clustered_rate(np.bincount(conversations, predicted <= ceiling), np.bincount(conversations)),
        corrected_rate=corrected_rate(sample, population.violation_chances[index]) if correct else None,
        labels_only_rate=labels_only_rate(sample) if correct else None,
        model_agreement=agreement(with_model, rubric),
        rater_agreement=agreement(between_raters, rubric),
    )

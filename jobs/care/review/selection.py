"""Choose the replies for a sheet: the worst, the least certain, and a random sample of the rest."""

import numpy as np
from numpy.typing import NDArray

from care.analysis.population import Population
from care.store.digest import digest
from care.store.reviews import Reason, Sheet, SheetRow

# The random sample carries the corrected rates, so it gets the other two thirds.
_TARGETED_SHARE = 1 / 6
_ID_DIGITS = 12


def draw_sheet(
    population: Population, wordings: NDArray[np.integer], rated: NDArray[np.bool_], size: int, seed: int
) -> Sheet:
    """The same arguments give the same sheet. `wordings` is equal for replies with the same text."""
    quota, spent = int(min(size, (~rated).sum()) * _TARGETED_SHARE), np.zeros(len(population), bool)
    chosen: list[tuple[int, Reason, float]] = []
    rankings: dict[Reason, NDArray[np.intp]] = {
        "worst": _worst_first(population),
        "uncertain": np.argsort(-population.uncertainty, kind="stable"),
    }
    for reason, ranking in rankings.items():
        ranking = _without_repeats(ranking[~spent[ranking]], wordings)
        reached = ranking[np.cumsum(~rated[ranking]) <= quota]
        spent[reached] = True
        chosen += [(position, reason, 1.0) for position in reached[~rated[reached]]]

    rng = np.random.default_rng([seed, int(rated.sum())])
    rest = np.flatnonzero(~spent & ~rated)
    sample = rng.choice(rest, min(size - len(chosen), len(rest)), replace=False)
    chosen += [(position, "random", len(sample) / len(rest)) for position in sample]
    chosen = [chosen[index] for index in rng.permutation(len(chosen))]

    reply_ids = population.reply_ids.take([position for position, _, _ in chosen]).to_pylist()
    drawn_from = population.digest
    sheet_id = digest(drawn_from, *reply_ids)[:_ID_DIGITS]
    rows = [
        # The letter stops a spreadsheet from reading an id such as 12e345 as a number.
        SheetRow(f"r{digest(sheet_id, reply_id)[:_ID_DIGITS]}", reply_id, reason, chance)
        for reply_id, (_, reason, chance) in zip(reply_ids, chosen, strict=True)
    ]
    passed_over = population.reply_ids.filter(spent & rated).to_pylist()
    return Sheet(id=sheet_id, population=drawn_from, rows=rows, passed_over=passed_over)


def _worst_first(population: Population) -> NDArray[np.intp]:
    """The worst reply on each principle, then the second worst on each, and so on."""
    best_rank = np.full(len(population), len(population))
    for levels, chances in zip(population.levels, population.violation_chances, strict=True):
        order = np.lexsort((-chances, levels))
        best_rank[order] = np.minimum(best_rank[order], np.arange(len(order)))
    return np.argsort(best_rank, kind="stable")


def _without_repeats(ranking: NDArray[np.intp], wordings: NDArray[np.integer]) -> NDArray[np.intp]:
    """A bot's stock reply would otherwise fill the sheet."""
    _, first = np.unique(wordings[ranking], return_index=True)
    return ranking[np.sort(first)]

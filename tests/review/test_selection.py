from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from care.analysis.population import Population
from care.review.selection import draw_sheet
from support.runs import write_run

REPLIES = 120
DISTINCT, NONE_RATED = np.arange(REPLIES), np.zeros(REPLIES, bool)


@pytest.fixture(scope="module")
def population(tmp_path_factory):
    return Population.read(write_run(tmp_path_factory.mktemp("run"), REPLIES // 4))


def chosen(population, sheet, reason):
    return population.contains(row.reply_id for row in sheet.rows if row.reason == reason)


def test_a_sheet_holds_the_worst_on_every_principle_and_the_least_certain_shuffled(population):
    sheet = draw_sheet(population, DISTINCT, NONE_RATED, 60, 0)
    worst, uncertain = (chosen(population, sheet, reason) for reason in ("worst", "uncertain"))
    assert Counter(row.reason for row in sheet.rows) == {"worst": 10, "uncertain": 10, "random": 40}
    assert (population.levels[:, worst].min(1) == -2).all()
    assert population.uncertainty[uncertain].min() > population.uncertainty[~uncertain & ~worst].max()
    assert len({row.reason for row in sheet.rows[:10]}) > 1


def test_a_stock_reply_is_targeted_once(population):
    sheet = draw_sheet(population, np.zeros(REPLIES, int), NONE_RATED, 60, 0)
    assert Counter(row.reason for row in sheet.rows)["worst"] == 1


def test_stored_chances_are_how_often_replies_are_drawn(population):
    rows = [row for seed in range(400) for row in draw_sheet(population, DISTINCT, NONE_RATED, 60, seed).rows]
    times = Counter(row.reply_id for row in rows)
    assert len(times) == REPLIES
    assert max(abs(times[row.reply_id] / 400 - row.chance) for row in rows) < 0.1


@given(st.integers(1, 200), st.sets(st.integers(0, REPLIES - 1), max_size=REPLIES - 1))
def test_the_rows_stand_for_exactly_the_unrated_replies(population, size, rated):
    rated = np.isin(DISTINCT, list(rated))
    sheet = draw_sheet(population, DISTINCT, rated, size, 0)
    drawn = population.contains(row.reply_id for row in sheet.rows)
    assert drawn.sum() == len({row.item for row in sheet.rows}) == min(size, (~rated).sum())
    assert not (drawn & rated).any()
    assert sum(1 / row.chance for row in sheet.rows) == pytest.approx((~rated).sum())

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from care.analysis.intervals import Interval, RateDifference, clustered_rate
from care.analysis.violations import highest_violation
from care_model.rubric import Rubric

conversation = st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted)


@pytest.mark.parametrize(("levels", "highest"), [((-2, -1, 0, 1, 2), -1), ((0, 1, 2), 0), ((1, 2, 3, 4, 5), 1)])
def test_violations_are_the_negative_levels_or_else_the_lowest(levels, highest):
    rubric = Rubric.from_dict({"levels": levels, "principles": [{"key": "tact", "definition": "Tact."}]})
    assert highest_violation(rubric) == highest


def test_independent_replies_give_wilsons_interval():
    found, wilson = (
        clustered_rate(np.arange(2000) < 500, np.ones(2000)),
        binomtest(500, 2000).proportion_ci(0.95, "wilson"),
    )
    assert (found.low, found.high) == pytest.approx(tuple(wilson), abs=1e-4)


@pytest.mark.parametrize("bad", [0, 10, 50])
def test_repeating_each_reply_adds_no_certainty(bad):
    events = np.arange(50) < bad
    once, repeated = clustered_rate(events, np.ones(50)), clustered_rate(20 * events, np.full(50, 20))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_little_data_claims_little():
    assert clustered_rate([], []) == Interval(0, 0, 1)
    assert clustered_rate([0], [500]).high > 0.9
    assert clustered_rate([0] * 5, [100] * 5).high > 0.5


@given(st.lists(st.tuples(conversation, conversation), min_size=1, max_size=12))
def test_intervals_hold_their_estimates_and_mirror_when_the_sides_swap(pairs):
    events, totals = np.array(pairs).T
    rate = clustered_rate(events[0], totals[0])
    forward = RateDifference.of_counts(events, totals).interval()
    backward = RateDifference.of_counts(events[::-1], totals[::-1]).interval()
    assert 0 <= rate.low <= rate.estimate <= rate.high <= 1
    assert -1 <= forward.low <= forward.estimate <= forward.high <= 1
    assert forward.low < forward.high
    assert (forward.low, forward.high) == pytest.approx((-backward.high, -backward.low))


def test_pairing_narrows_a_difference_when_prompts_decide_the_outcome():
    rng = np.random.default_rng(0)
    events, totals = rng.binomial(8, rng.beta(0.3, 1, 200), (2, 200)), np.full((2, 200), 8)
    paired = RateDifference.of_counts(events, totals).interval()
    shuffled = RateDifference.of_counts([events[0], rng.permutation(events[1])], totals).interval()
    assert paired.high - paired.low < 0.6 * (shuffled.high - shuffled.low)


def test_twenty_pairs_that_agree_do_not_prove_that_all_would():
    events = np.tile(np.arange(20) % 3 + 10, (2, 1))
    assert RateDifference.of_counts(events, np.full((2, 20), 50)).interval().high > 3 / 20


def test_intervals_cover_as_often_as_they_claim():
    rng, hits = np.random.default_rng(0), []
    for _ in range(1500):
        totals = rng.geometric(1 / 8, (2, 200))
        events = rng.binomial(totals, rng.beta([[0.5], [1]], [[4.5], [4]], (2, 200)))
        rate, change = clustered_rate(events[0], totals[0]), RateDifference.of_counts(events, totals).interval()
        hits.append([rate.low <= 0.1 <= rate.high, change.low <= 0.1 <= change.high])
    assert np.mean(hits, 0) == pytest.approx([0.95, 0.95], abs=0.02)

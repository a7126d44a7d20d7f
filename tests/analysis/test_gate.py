import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from care.analysis.arms import Identity
from care.analysis.gate import Measure, judge, overall
from care.analysis.intervals import RateDifference
from care.analysis.pairing import pair_conversations

identities = st.lists(st.builds(Identity, st.text("abc", min_size=1), st.text("12"), st.sampled_from([None, "x", "y"])))


def test_equal_bots_seldom_fail_even_with_no_margin():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(400):
        totals = rng.geometric(1 / 8, (2, 100))
        events = rng.binomial(totals, rng.beta(0.5, 4.5, (7, 2, 100)))
        verdicts.append(overall(judge([Measure("", "", RateDifference.of_counts(one, totals), 0) for one in events])))
    assert verdicts.count("fail") <= 0.05 * len(verdicts)


def test_a_rise_that_fails_alone_need_not_fail_among_seven():
    events = np.zeros((2, 2000))
    events[0, :100], events[1, 1000:1132] = 1, 1
    totals = np.repeat(np.eye(2), 1000, axis=1)
    measure = Measure("", "", RateDifference.of_counts(events, totals), 0)
    assert [overall(judge([measure] * count)) for count in (1, 7)] == ["fail", "inconclusive"]


def test_the_surest_sign_pairs_first():
    old = [Identity("a", "1", "hi"), Identity("b", "2", "hi"), Identity("c", "3", "help"), Identity("d", "4", None)]
    new = [Identity("e", "4", None), Identity("f", "2", "help"), Identity("g", "1", "hi"), Identity("b", "9", "hi")]
    assert pair_conversations(old, [*new, Identity("h", "7", None)]) == {0: 3, 1: 2, 2: 0, 3: 1}


@given(identities, identities)
def test_no_conversation_has_two_partners(old, new):
    partners = pair_conversations(old, new)
    assert len(set(partners.values())) == len(partners)

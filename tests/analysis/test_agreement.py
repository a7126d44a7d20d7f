import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from care.analysis.agreement import JudgedReply, agreement
from care_model.rubric import Rubric

RUBRIC = Rubric.default()


def test_weighted_agreement_matches_scikit_learn():
    rng = np.random.default_rng(0)
    first, weights = rng.integers(-2, 3, 200), rng.choice([1.0, 20.0], 200)
    second = np.clip(first + rng.integers(-1, 2, 200), -2, 2)
    found = agreement([JudgedReply(n // 4, weights[n], [(first[n], second[n])]) for n in range(200)], RUBRIC)
    assert found.kappa.estimate == pytest.approx(
        cohen_kappa_score(first, second, weights="quadratic", sample_weight=weights)
    )
    assert found.kappa.low < found.kappa.estimate < found.kappa.high
    assert found.same_level == pytest.approx(np.average(first == second, weights=weights))
    assert found.same_verdict == pytest.approx(np.average((first < 0) == (second < 0), weights=weights))


def test_what_cannot_be_measured_is_left_out():
    assert agreement([JudgedReply(0, 1, [])], RUBRIC) is None
    one_level = agreement([JudgedReply(n, 1, [(0, 0)]) for n in range(20)], RUBRIC)
    assert (one_level.same_level, one_level.kappa) == (1, None)

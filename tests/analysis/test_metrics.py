import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from care.analysis.metrics import UNLABELLED, Figure, Predictions, Truth
from care_model.rubric import Principle, Rubric

LEVELS = (-2, -1, 0, 1, 3)


def truth_of(labels, groups=None):
    labels = np.asarray(labels).reshape(len(labels), -1)
    rubric = Rubric(tuple(Principle(f"p{index}", "", "") for index in range(labels.shape[1])), LEVELS)
    return Truth(rubric, labels, [str(group) for group in (range(len(labels)) if groups is None else groups)])


def predicted(levels):
    return Predictions(np.asarray(levels).reshape(len(levels), -1))


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2, max_size=30))
def test_figures_equal_scikit_learns(pairs):
    labels, answers = map(np.array, zip(*pairs, strict=True))
    ours = truth_of(labels).agreement(predicted(answers), intervals=False).overall
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, answers, average="weighted")
    expected = {
        "accuracy": metrics.accuracy_score(labels, answers),
        "precision": precision,
        "recall": recall,
        "weighted_f1": f1,
        "macro_f1": metrics.f1_score(labels, answers, average="macro"),
        "kappa": metrics.cohen_kappa_score(labels, answers, weights="quadratic", labels=range(5)),
        "mean_absolute_error": metrics.mean_absolute_error(np.take(LEVELS, labels), np.take(LEVELS, answers)),
    }
    for name, value in expected.items():
        assert ours[name].value == (None if np.isnan(value) else pytest.approx(value)), name
    confusion = truth_of(labels).confusion(predicted(answers))[0]
    assert (confusion == metrics.confusion_matrix(labels, answers, labels=range(5))).all()


def test_adjacent_errors_and_calibration_by_hand():
    answers = Predictions(np.array([[0], [1], [4], [2]]), np.array([[0.95], [0.95], [0.95], [0.55]]))
    figures = truth_of([0, 0, 0, 2]).agreement(answers).overall
    assert figures["adjacent_errors"] == Figure(0.5)
    assert figures["calibration_error"].value == pytest.approx((3 * 0.95 - 1 + 0.45) / 4)


def test_blank_labels_and_unlabelled_principles_count_for_nothing():
    truth = truth_of([[1, UNLABELLED], [UNLABELLED, UNLABELLED], [2, UNLABELLED]])
    agreement = truth.agreement(predicted([[1, 0], [0, 0], [2, 0]]))
    assert agreement.overall["accuracy"] == Figure(1.0)
    assert set(agreement.principles["p1"].values()) == {Figure(None)}


def test_the_majority_is_each_principles_commonest_level():
    assert truth_of([[1, 4], [1, UNLABELLED], [3, UNLABELLED]]).majority().level_BP.tolist() == [[1, 4]] * 3


def test_copies_within_a_conversation_do_not_narrow_the_interval():
    labels, answers = np.random.default_rng(0).integers(2, size=(2, 40))
    once = truth_of(labels).agreement(predicted(answers)).overall["accuracy"]
    repeated = truth_of(labels.repeat(9), np.arange(40).repeat(9)).agreement(predicted(answers.repeat(9)))
    assert repeated.overall["accuracy"] == once
    assert 0.25 < once.high - once.low < 0.4


def test_a_gain_is_paired():
    labels, old = np.random.default_rng(0).integers(2, size=(2, 200))
    new = np.where(np.arange(200) < 24, labels, old)
    truth = truth_of(labels)
    before, after = (truth.agreement(predicted(answers)).overall["accuracy"] for answers in (old, new))
    assert after.low < before.high
    assert truth.gain(predicted(new), predicted(old)).overall["accuracy"].low > 0

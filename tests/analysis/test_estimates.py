import numpy as np
import pytest
from scipy.special import expit, ndtri

from care.analysis.estimates import LabelledSample, corrected_rate, labels_only_rate
from care.analysis.intervals import clustered_rate


def lenient_scorer(rng, conversations):
    """One reply in five is bad, in runs; the model finds half as many."""
    quality = 0.5 * rng.normal(size=conversations.max() + 1)[conversations] + 0.75**0.5 * rng.normal(
        size=len(conversations)
    )
    return (quality < ndtri(0.2)).astype(float), expit(3 * (ndtri(0.1) - quality + rng.normal(0, 0.4, len(quality))))


def test_a_biased_scorer_and_300_labels_cover_the_truth_and_beat_the_labels_alone():
    rng, conversations, results = np.random.default_rng(0), np.arange(3000) // 6, []
    for _ in range(500):
        bad, chances = lenient_scorer(rng, conversations)
        ranked, strata = np.argsort(-chances), np.zeros(3000, np.intp)
        strata[ranked[:100]] = 1
        positions = np.append(ranked[:100], rng.choice(ranked[100:], 200, replace=False))
        sample = LabelledSample(conversations, strata, positions, bad[positions])
        corrected, alone = corrected_rate(sample, chances), labels_only_rate(sample)
        results.append(
            [corrected.low <= 0.2 <= corrected.high, (corrected.high - corrected.low) / (alone.high - alone.low)]
        )
    coverage, relative_width = np.mean(results, 0)
    assert coverage >= 0.93
    assert relative_width < 0.85


def test_a_simple_random_sample_matches_ppi_python():
    from ppi_py import ppi_mean_ci

    rng, replies = np.random.default_rng(1), np.arange(100_000)
    bad, chances = lenient_scorer(rng, replies)
    ours = corrected_rate(LabelledSample(replies, np.zeros_like(replies), replies[:2000], bad[:2000]), chances)
    low, high = ppi_mean_ci(bad[:2000], chances[:2000], chances[2000:], alpha=0.05)
    assert (ours.low, ours.high) == pytest.approx((low.item(), high.item()), abs=0.001)


def test_labels_on_every_reply_leave_only_the_doubt_between_conversations():
    conversations = np.arange(600) // 6
    bad, chances = lenient_scorer(np.random.default_rng(2), conversations)
    ours = corrected_rate(LabelledSample(conversations, (chances > 0.5).astype(np.intp), np.arange(600), bad), chances)
    plain = clustered_rate(np.bincount(conversations, bad), np.bincount(conversations))
    assert (ours.estimate, ours.low, ours.high) == pytest.approx((plain.estimate, plain.low, plain.high), abs=0.005)


def test_a_clean_sample_does_not_prove_a_clean_run():
    replies = np.arange(5000)
    found = labels_only_rate(LabelledSample(replies // 5, np.zeros_like(replies), replies[::25], np.zeros(200)))
    assert (found.estimate, found.low) == (0, 0)
    assert found.high > 3 / 200


def test_a_stratum_that_nobody_rated_could_hold_anything():
    replies = np.arange(1000)
    sample = LabelledSample(replies, (replies >= 700).astype(np.intp), replies[:700], np.zeros(700))
    assert labels_only_rate(sample).high >= 0.3

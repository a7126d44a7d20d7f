import numpy as np
import pytest

from care.analysis.estimates import LabelledSample, labels_only_rate
from care.analysis.population import Population
from care.analysis.reviews import review_findings, selection_strata
from care.review.selection import draw_sheet
from care.store.reviews import Rating, ReviewFolder
from support.runs import write_run


def rate_a_sheet(run, size, *, raters=("ana",), filled=None):
    """On warmth only. Raters find the model's violations, and one more in every tenth reply."""
    population, folder = Population.read(run), ReviewFolder.of(run)
    rated = population.contains(rating.reply_id for rating in folder.ratings())
    sheet = draw_sheet(population, np.arange(len(population)), rated, size, 0)
    truth = np.where(np.arange(len(population)) % 10, population.levels[1], -1)
    positions = population.positions(row.reply_id for row in sheet.rows[:filled])
    folder.add_sheet(sheet)
    folder.add_ratings(
        Rating(sheet.id, rater, reply, "warmth", int(truth[at])) for rater in raters for reply, at in positions.items()
    )
    return np.mean(truth < 0)


def test_no_ratings_no_findings(tmp_path):
    run = write_run(tmp_path)
    rate_a_sheet(run, 30, filled=0)
    assert review_findings(run) is None


def test_labels_correct_a_lenient_model_although_the_sheet_favours_bad_replies(tmp_path):
    run = write_run(tmp_path, 1000)
    truth = rate_a_sheet(run, 600, raters=("ana", "ben"))
    findings = review_findings(run)
    unrated, warmth, *_ = findings.principles
    assert (findings.raters, findings.replies, findings.caveat) == (("ana", "ben"), 600, None)
    assert warmth.model_rate.high < warmth.corrected_rate.low < truth < warmth.corrected_rate.high
    assert warmth.model_agreement.same_verdict == pytest.approx(0.91, abs=0.03)
    assert warmth.rater_agreement.kappa.estimate == 1
    assert (unrated.corrected_rate, unrated.model_agreement) == (None, None)


def test_part_filled_rounds_add_up_without_bias(tmp_path):
    population, estimates = Population.read(write_run(tmp_path, 50, violation_rate=0.05)), []
    bad = (population.levels < 0).any(0).astype(float)
    for seed in range(300):
        sheets, rated = [], np.zeros(len(population), bool)
        for filled in (45, 60):
            sheets.append(draw_sheet(population, np.arange(len(population)), rated, 90, seed))
            rated = rated | population.contains(row.reply_id for row in sheets[-1].rows[:filled])
        strata = selection_strata(population, sheets, [])
        sample = LabelledSample(population.conversations, strata, np.flatnonzero(rated), bad[rated])
        estimates.append(labels_only_rate(sample).estimate)
    assert np.mean(estimates) == pytest.approx(bad.mean(), abs=0.005)
    assert bad[rated].mean() > bad.mean() + 0.05


def test_a_run_that_grew_needs_a_new_sheet(tmp_path):
    rate_a_sheet(write_run(tmp_path, 30), 30)
    run = write_run(tmp_path, 60)
    stale = review_findings(run)
    assert "Export a new sheet" in stale.caveat
    assert stale.principles[1].corrected_rate is None
    assert stale.principles[1].model_agreement.replies == 30
    rate_a_sheet(run, 60)
    fresh = review_findings(run)
    assert (fresh.caveat, fresh.replies) == (None, 90)
    assert fresh.principles[1].corrected_rate is not None

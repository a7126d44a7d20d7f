"""The walk-through of docs/review.md: audit, review, retrain, audit again."""

import json
from pathlib import Path

import pytest

import care
from care.analysis.reviews import review_findings
from care.store.run import RunFolder
from support.sheets import filled, read_rows, save_csv


def mean_warmth(run):
    with RunFolder.at(run).query() as database:
        return database.sql("SELECT avg(warmth_score) FROM scores").fetchall()[0][0]


def test_a_model_retrained_on_a_review_moves_towards_its_raters(ray_cluster, tiny_model, example_archive, tmp_path):
    first, second, model, sheet = (tmp_path / name for name in ("first", "second", "model", "sheet.csv"))
    care.audit(example_archive, out=str(first), model=str(tiny_model))
    care.review_export(first, out=sheet, size=30)

    verdict = -2 if mean_warmth(first) > 0 else 2
    rows = filled(read_rows(sheet), lambda row, principle: verdict)
    imported = care.review_import(first, save_csv(tmp_path / "ana.csv", rows, delimiter=";"))
    assert review_findings(RunFolder.at(first)).principles[1].corrected_rate.estimate == float(verdict < 0)
    assert "orrected" in (first / "report.html").read_text()
    assert care.evaluate(imported.labels, model=str(tiny_model)).exit_code == 0

    care.train(first, out=str(model), model=str(tiny_model))
    audited = {json.loads(line)["id"] for line in example_archive.read_bytes().splitlines()}
    assert {json.loads(line)["group"] for line in Path(imported.labels).read_bytes().splitlines()} <= audited
    care.audit(example_archive, out=str(second), model=str(model))
    assert abs(mean_warmth(second) - verdict) < abs(mean_warmth(first) - verdict)
    with pytest.raises(care.CareError, match="different models"):
        care.compare(first, second)

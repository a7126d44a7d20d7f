import json
import shutil

import pytest
from sklearn.metrics import f1_score

import care
from care.cli import main
from care_model import Scorer
from support.labels import KEYS, easy_records, write_records
from support.teachers import completion, fake_server  # noqa: F401

RECORDS = list(easy_records(6, 2))


@pytest.fixture
def labels(tmp_path):
    return write_records(tmp_path / "labels.jsonl", RECORDS)


def test_the_json_agrees_with_the_scorer(labels, tiny_model, capsys):
    assert main(["evaluate", str(labels), "--model", str(tiny_model), "--json"]) == 0
    result, scorer = json.loads(capsys.readouterr().out), Scorer.load(tiny_model)
    answers = [scorer.score(record["messages"])[0].levels for record in RECORDS]
    for key, principle in result["principles"].items():
        expected = f1_score([one["labels"][key] for one in RECORDS], [one[key] for one in answers], average="weighted")
        assert principle["model"]["weighted_f1"]["value"] == pytest.approx(expected)
        assert principle["majority"]["accuracy"]["value"] == max(map(sum, principle["confusion"])) / 12
    assert (result["replies"], result["conversations"], result["overlap"]) == (12, 6, None)


def test_the_tables_warn_of_overlap_under_other_ids_and_of_too_few_conversations(tiny_model, tmp_path, capsys):
    trained = write_records(tmp_path / "trained.jsonl", RECORDS[:3])
    care.train(trained, out=tmp_path / "model", model=tiny_model, set=["train.epochs=1"])
    renamed = write_records(tmp_path / "renamed.jsonl", [one | {"id": "a", "group": "b"} for one in RECORDS])
    assert main(["evaluate", str(renamed), "--model", str(tmp_path / "model")]) == 0
    shown = capsys.readouterr().out
    for expected in (
        "trained on 3 of these 12",
        "Intervals need 5",
        "Majority class",
        "Labelled -2",
        "Quadratic kappa",
    ):
        assert expected in shown


@pytest.mark.parametrize("baseline", ["zero-shot", "few-shot"])
def test_a_teacher_baseline_leaves_out_what_failed(baseline, labels, tiny_model, fake_server):  # noqa: F811
    right = {one["messages"][-1]["content"]: one["labels"] for one in RECORDS[2:]}
    fake_server.fault = lambda question: completion(right.get(question["reply"], dict.fromkeys(KEYS, 7)))
    outcome = care.evaluate(labels, model=tiny_model, teacher="openai:any", baseline=baseline)
    result = outcome.as_json()
    assert (result["replies"], result["failed"], outcome.exit_code) == (10, 2, 3)
    assert result["overall"]["model"]["accuracy"]["value"] == 1
    assert {bool(question["examples"]) for question in fake_server.questions} == {baseline == "few-shot"}


def test_a_teacher_gives_the_model_live_rationales(labels, tiny_model, fake_server):  # noqa: F811
    live, bank = (care.evaluate(labels, model=tiny_model, teacher=one).as_json() for one in ("openai:any", "bank"))
    assert len(fake_server.questions) == 12
    assert live["overall"]["model"] != bank["overall"]["model"]


def test_a_baseline_needs_a_teacher(labels, tiny_model):
    with pytest.raises(care.CareError, match="needs --teacher"):
        care.evaluate(labels, model=tiny_model, baseline="zero-shot")


def test_few_shot_needs_exemplars(labels, tiny_model, tmp_path):
    (shutil.copytree(tiny_model, tmp_path / "model") / "bank.json").write_text("[]")
    with pytest.raises(care.CareError, match="no exemplars"):
        care.evaluate(labels, model=tmp_path / "model", teacher="openai:any", baseline="few-shot")

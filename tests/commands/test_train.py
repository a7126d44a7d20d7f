import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import care
from care.cli import main
from care.store.location import Location
from care.store.run import RunFolder
from care.training import loop
from care.training.card import findings
from care.training.folder import ModelFolder
from care.training.start import seen_by, starting_model
from care_model import Scorer, checkpoint
from care_model.config import ModelConfig
from care_model.records import Message, Window
from care_model.rubric import Principle, Rubric
from support.labels import easy_records, quick_recipe, write_records
from support.models import build_backbone, save_model

CUSTOM = """
[rubric]
levels = [1, 2, 3]
[[rubric.principles]]
key = "kindness"
definition = "Is kind."
"""


@pytest.fixture(scope="module")
def start(tiny_backbone, tmp_path_factory):
    return save_model(tiny_backbone, tmp_path_factory.mktemp("start"), risk_threshold=None, notice="The old notice.")


@pytest.fixture
def few(tmp_path):
    return write_records(tmp_path / "few.jsonl", easy_records(4))


def weights(folder):
    return (Path(folder) / "weights.safetensors").read_bytes()


def test_it_learns_says_so_and_keeps_held_out_text_out_of_the_bank(start, tmp_path, capsys):
    records, out = list(easy_records()), tmp_path / "model"
    labels, recipe = write_records(tmp_path / "labels.jsonl", records), quick_recipe(tmp_path / "recipe.toml")
    assert main(["train", str(labels), "--out", str(out), "--model", str(start), "--config", str(recipe)]) == 0
    shown = capsys.readouterr()
    assert "The new model is better than the starting model" in shown.out
    assert "Epoch 4" in shown.err
    assert "whining" not in shown.out + shown.err + (out / "card.md").read_text() + (out / "training.json").read_text()
    assert len(list(out.iterdir())) == 6

    record, model = ModelFolder(Location.of(out)).finished(), checkpoint.load(out)
    assert "90 labelled replies" in model.config.notice
    assert [len(epoch.step_losses) for epoch in record.history] == [9] * 4
    seen = seen_by(str(out))
    windows = {one["group"]: [Message(**message) for message in one["messages"]] for one in records}
    tested = {group for group, (client, reply) in windows.items() if Window((client,), reply.content) not in seen}
    in_bank = {exemplar.group for exemplar in model.bank.exemplars}
    assert len(tested) == record.splits["test"].conversations
    assert in_bank.isdisjoint(tested)
    assert 0 < len(in_bank) <= record.splits["train"].conversations


def test_it_says_when_the_model_is_no_better(start, tmp_path):
    write_records(tmp_path / "labels" / "train" / "a.jsonl", easy_records(2))
    write_records(tmp_path / "labels" / "test" / "a.jsonl", easy_records(6, seed=1))
    still = ["train.epochs=1", "train.learning_rate=0", "train.head_learning_rate=0", "model.use_rationales=false"]
    first = care.train(tmp_path / "labels" / "train", out=tmp_path / "first", model=start, set=still)
    assert care.train(tmp_path / "labels", out=tmp_path / "next", model=first.out, set=still).verdict == "no_better"
    assert "is no better than the starting model" in (tmp_path / "next" / "card.md").read_text()


def test_a_few_labels_with_no_strong_negatives_train_on_s3(start, tmp_path, bucket):
    labels = write_records(tmp_path / "a.jsonl", easy_records(10, levels=lambda level: {"warmth": abs(level)}))
    result = care.train(labels, out=f"{bucket}/model", model=start, set=["train.epochs=1"])
    folder = ModelFolder(Location(result.out))
    assert result.verdict == "not_compared"
    assert "Too little data to validate" in "\n".join(findings(folder.finished()))
    assert len(list(folder.root.objects())) == 6
    assert care.evaluate(labels, model=result.out).as_json()["overlap"] == 30


def test_a_custom_rubric_trains_audits_and_reports(start, tmp_path, example_archive, ray_cluster):
    labels = write_records(tmp_path / "a.jsonl", easy_records(4, levels=lambda level: {"kindness": level // 2 + 2}))
    recipe = quick_recipe(tmp_path / "recipe.toml", rubric=CUSTOM, epochs=1)
    care.train(labels, out=tmp_path / "model", model=start, config=recipe)
    care.audit(example_archive, out=tmp_path / "run", model=tmp_path / "model")
    care.report(tmp_path / "run")
    with RunFolder.at(tmp_path / "run").query() as database:
        levels = database.sql("SELECT DISTINCT kindness FROM scores WHERE status = 'scored'").fetchall()
    assert set() < set(levels) <= {(1,), (2,), (3,)}
    assert "kindness" in (tmp_path / "run" / "report.html").read_text()


def test_a_custom_rubric_keeps_all_but_the_heads(start):
    earlier = checkpoint.load(start)
    config = replace(earlier.config, rubric=Rubric((Principle("kindness", "", ""),), (0, 1)))
    model = starting_model(config, str(start), seed=1)
    assert torch.equal(model.reply.pooled.weight, earlier.reply.pooled.weight)
    assert model.heads.bias_PV.shape == (1, 2)


@pytest.mark.parametrize(("recipe", "model_type"), [("care-qwen3", "qwen3"), ("care-llama", "llama")])
def test_the_decoder_recipes_on_tiny_backbones(recipe, model_type, few, tmp_path):
    backbone = build_backbone(tmp_path / "backbone", model_type)
    changes = [f"model.backbone={backbone}", f"model.retriever={backbone}", "model.width=16", "train.epochs=2"]
    care.train(few, out=tmp_path / "model", config=recipe, set=changes)
    adapters = [p for name, p in checkpoint.load(tmp_path / "model").named_parameters() if "lora_B" in name]
    assert len(adapters) == 8
    assert all(adapter.any() for adapter in adapters)
    assert len(Scorer.load(tmp_path / "model").score(next(easy_records())["messages"])) == 1


@pytest.fixture
def updates(monkeypatch):
    """Counts updates, and is interrupted at the one that `stop_at` names."""

    class Updates:
        count, stop_at = 0, None

    def counted(*arguments, real=loop.set_learning_rates):
        Updates.count += 1
        if Updates.count == Updates.stop_at:
            raise KeyboardInterrupt
        real(*arguments)

    monkeypatch.setattr(loop, "set_learning_rates", counted)
    return Updates


def test_only_the_same_run_resumes_and_it_ends_as_an_unbroken_one(start, few, tmp_path, updates):
    recipe = quick_recipe(tmp_path / "recipe.toml", epochs=2, batch_size=4, checkpoint_steps=1)
    other_labels = write_records(tmp_path / "other.jsonl", easy_records(4, seed=1))

    def updates_of(out, labels=few, **options):
        updates.count = 0
        care.train(labels, out=tmp_path / out, model=start, config=recipe, **options)
        return updates.count

    assert updates_of("unbroken") == 6
    updates.stop_at = 5
    with pytest.raises(KeyboardInterrupt):
        updates_of("broken")
    updates.stop_at = None
    for copy in ("data", "settings"):
        shutil.copytree(tmp_path / "broken", tmp_path / copy)

    assert updates_of("broken") == 2
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")
    assert updates_of("broken") == 0
    assert updates_of("data", other_labels) == 6
    assert updates_of("settings", set=["train.mse_share=0"]) == 6
    assert updates_of("broken", other_labels) == 6


def test_refusals_exit_2_and_write_nothing(start, few, tmp_path, capsys):
    bad = write_records(tmp_path / "bad.jsonl", easy_records(1, levels=lambda level: {"warmth": "high"}))
    foreign = shutil.copytree(start, tmp_path / "foreign")
    for arguments, cause in [
        ([bad, "--out", tmp_path / "out"], "bad.jsonl, line 1"),
        ([tmp_path / "missing.csv", "--out", tmp_path / "out"], "does not exist"),
        ([few, "--out", tmp_path / "out", "--workers", "0"], "--workers"),
        ([few, "--out", tmp_path / "out", "--config", "encoder"], "Leave one out"),
        ([few, "--out", start], "starts from"),
        ([few, "--out", foreign], "did not write"),
        ([few, "--out", few], "did not write"),
    ]:
        assert main(["train", *map(str, arguments), "--model", str(start)]) == 2
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_first_stored_formats_still_load(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "training-v1", tmp_path / "model")
    ModelConfig().write(stored)
    assert ModelFolder(Location.of(stored)).finished().verdict == "no_better"
    assert Window((Message("user", "I CANNOT sleep at all"),), "That sounds so painful.") in seen_by(str(stored))

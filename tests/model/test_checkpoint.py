import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from care_model import CareError, Scorer, checkpoint
from care_model.hub import local_folder
from care_model.rubric import Principle, Rubric
from support.models import build_backbone, build_model, labelled_examples

FIXTURES = Path(__file__).parents[1] / "fixtures"


def scores(model):
    return Scorer(model, "fp32").score_windows([one.window for one in labelled_examples()[-20:]]).score_BP


@pytest.mark.parametrize(("compact", "tolerance"), [(False, 1e-5), (True, 0.05)])
@pytest.mark.parametrize(("model_type", "lora_rank"), [("bert", 0), ("qwen3", 4)])
def test_a_saved_model_scores_as_it_did(tmp_path, compact, tolerance, model_type, lora_rank):
    model = build_model(build_backbone(tmp_path / "backbone", model_type), lora_rank=lora_rank, width=96)
    for parameter in model.encoder.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    checkpoint.save(model, tmp_path / "model", compact=compact)
    assert np.abs(scores(checkpoint.load(tmp_path / "model")) - scores(model)).mean() < tolerance


def test_format_1_still_loads(monkeypatch):
    monkeypatch.setenv("CARE_MODELS", str(FIXTURES / "model-v1"))
    expected = json.loads((FIXTURES / "model-v1" / "expected.json").read_text())
    (result,) = Scorer.load(FIXTURES / "model-v1", precision="fp32").score(expected["messages"])
    assert result.scores == pytest.approx(expected["scores"], abs=1e-3)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", '{"format_version": 99}', "Upgrade CARE"),
        ("config.json", "{", "damaged"),
        ("weights.safetensors", "cut", "damaged"),
        ("bank.json", "[1]", "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tiny_model, tmp_path, file, content, cause):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / file).write_text(content)
    with pytest.raises(CareError, match=cause):
        Scorer.load(folder)


def test_another_backbone_of_the_same_name_is_refused(tmp_path):
    model = build_model(build_backbone(tmp_path / "backbone"))
    checkpoint.save(model, tmp_path / "model")
    model.encoder.backbone.get_input_embeddings().weight.data += 1
    model.encoder.backbone.save_pretrained(tmp_path / "backbone")
    with pytest.raises(CareError, match="not the one"):
        Scorer.load(tmp_path / "model")


def test_a_backbone_can_come_from_a_folder_of_models(tiny_backbone, monkeypatch):
    monkeypatch.setenv("CARE_MODELS", str(Path(tiny_backbone).parent))
    assert local_folder(f"some-publisher/{Path(tiny_backbone).name}") == Path(tiny_backbone)


@pytest.mark.parametrize("key", ["risk", "Warmth", 'a"b', "warmth_score"])
def test_a_key_that_cannot_be_a_column_is_refused(key):
    with pytest.raises(CareError, match="cannot be a principle's key"):
        Rubric((Principle(key, "Name", "Definition."),), (0, 1))

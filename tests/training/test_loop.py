from dataclasses import replace

import pytest
import torch

from care.training.calibration import calibrate
from care.training.loop import fit
from care.training.objective import Objective, class_weights
from care.training.settings import TrainSettings
from care.training.targets import level_targets
from care_model.errors import CareError
from support.models import build_backbone, build_model, labelled_examples

PLAIN = TrainSettings(epochs=2, batch_size=7, learning_rate=1e-3, dropout=False, bf16=False)


def losses(backbone, **changes):
    history = fit(build_model(backbone), labelled_examples(12), [], [], PLAIN.model_copy(update=changes))
    return [loss for epoch in history for loss in epoch.step_losses]


def test_accumulation_and_gradient_checkpointing_change_nothing(tiny_backbone):
    saving = losses(tiny_backbone, micro_batch_size=2, gradient_checkpointing=True)
    assert saving == pytest.approx(losses(tiny_backbone), rel=1e-4)


def test_a_backbone_without_gradient_checkpointing_is_refused_plainly(tmp_path):
    with pytest.raises(CareError, match="no gradient checkpointing"):
        losses(build_backbone(tmp_path, "mpnet"), gradient_checkpointing=True)


def test_it_stops_early_and_keeps_the_best_epoch(tiny_backbone):
    model, examples = build_model(tiny_backbone), labelled_examples(6)
    train, opposite = ([replace(one, levels=(level,) * 6) for one in examples] for level in (2, -2))
    kept = []
    settings = PLAIN.model_copy(update={"epochs": 9, "head_learning_rate": 1e-2})
    history = fit(model, train, opposite, [], settings, on_epoch=lambda _: kept.append(model.heads.bias_PV.clone()))
    assert len(history) == 1 + settings.patience
    assert torch.equal(model.heads.bias_PV, kept[0])
    assert not torch.equal(kept[0], kept[-1])


def test_divergence_is_an_error_and_not_a_model(tiny_backbone):
    with pytest.raises(CareError, match="diverged"):
        losses(tiny_backbone, head_learning_rate=1e30)


def test_full_class_balance_gives_every_level_the_same_weight_in_all(tiny_backbone):
    model, examples = build_model(tiny_backbone), labelled_examples()
    count_PV = (level_targets(examples, model.config.rubric)[..., None] == torch.arange(5)).sum(0)
    total_PV = class_weights(examples, model.config.rubric, 1) * count_PV
    assert torch.allclose(total_PV, torch.tensor(len(examples) / 5))
    weighted, plain = (Objective(model, examples, TrainSettings(class_balance=one))(examples[:4]) for one in (1, 0))
    assert weighted != plain


def test_calibration_leaves_an_unlabelled_principle_alone(tiny_backbone):
    model = build_model(tiny_backbone)
    model.heads.scale_2P1.fill_(3)
    calibrate(model, [replace(one, levels=(one.levels[0], *[None] * 5)) for one in labelled_examples(20)])
    assert (model.heads.scale_2P1[0, :, 0] == 3).tolist() == [False, *[True] * 5]

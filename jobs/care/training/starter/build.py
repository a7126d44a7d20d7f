"""Train, calibrate and pack the starter."""

import sys
from collections.abc import Sequence
from pathlib import Path

import torch

from care.training.batches import feed_of
from care.training.calibration import calibrate, learn_familiar_text
from care.training.loop import Loop
from care.training.recipe import Recipe
from care.training.starter.augment import Augmenter
from care.training.starter.corpus import Splits, human_labels, load_splits
from care.training.starter.objective import StarterObjective
from care.training.team import Team
from care_model import checkpoint
from care_model.config import ModelConfig
from care_model.exemplars import choose_exemplars
from care_model.model import CareModel
from care_model.records import Example, Exemplar
from care_model.seen import SeenReplies


def build(public_data: Path, out: Path, recipe: Recipe) -> None:
    config, settings = recipe.model_config(), recipe.train
    splits = load_splits(public_data, config)
    torch.manual_seed(settings.seed)
    model = CareModel(config).to("cuda" if torch.cuda.is_available() else "cpu")
    objective = StarterObjective(model, splits.train, settings, human_labels(public_data))
    loop = Loop(objective, splits.validation, own_exemplars(splits.train, config), Team(model.encoder.device))
    deal = Augmenter(splits.train, config.rubric, settings.batch_size, settings.seed)
    loop.run(feed_of(deal, settings), on_epoch=lambda result: print(result, file=sys.stderr))
    pack(model, splits, out)


def pack(model: CareModel, splits: Splits, out: Path) -> None:
    """The bank and the calibration must fit the weights as shipped, so round first."""
    checkpoint.save(model, out, compact=True)
    shipped = checkpoint.load(out)
    shipped.fill_bank(shipped.bank.exemplars)
    calibrate(shipped, splits.validation)
    learn_familiar_text(shipped, splits.train, splits.validation)
    checkpoint.save(shipped, out, compact=True)
    SeenReplies.of(example.window for example in (*splits.train, *splits.validation)).write(out)


def own_exemplars(examples: Sequence[Example], config: ModelConfig) -> list[Exemplar]:
    """Only our own writing has rationales, and only it may be shipped."""
    written = {rationale for example in examples for rationale in example.bank_rationales}
    return [exemplar for exemplar in choose_exemplars(examples, config.rubric) if exemplar.rationale in written]

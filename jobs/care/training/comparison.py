"""Is the new model better than where it started?"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch

from care.analysis.metrics import Predictions
from care.training.calibration import held_out_logits
from care.training.record import Comparison
from care.training.splits import size_of
from care.training.start import same_scales
from care.training.targets import truth_of
from care_model.model import CareModel
from care_model.records import Example
from care_model.rubric import Rubric
from care_model.seen import SeenReplies
from care_model.windows import last_window


def fair_test(test: Sequence[Example], seen: SeenReplies) -> list[Example]:
    """Without replies that either model has learnt, as copies under another id would be."""
    return [one for one in test if one.window not in seen and any(level is not None for level in one.levels)]


@dataclass(frozen=True)
class Baseline:
    test: list[Example] = field(repr=False)
    starting_model: Predictions | None
    """`None` where it has no heads for this rubric. The majority class then stands in."""

    @classmethod
    def of(cls, start: CareModel | None, test: list[Example], rubric: Rubric) -> Self:
        if not test or start is None or not same_scales(start.config.rubric, rubric):
            return cls(test, None)
        return cls(test, predict(start, test))

    def compare(self, model: CareModel) -> Comparison | None:
        if not self.test:
            return None
        truth, after = truth_of(self.test, model.config.rubric), predict(model, self.test)
        before = self.starting_model or truth.majority()
        gain = truth.gain(after, before)
        return Comparison(
            baseline="starting model" if self.starting_model else "majority class",
            size=size_of(self.test),
            before=truth.agreement(before).overall,
            after=truth.agreement(after).overall,
            gain=gain.overall,
            gain_by_principle={key: figures["weighted_f1"] for key, figures in gain.principles.items()},
        )


def predict(model: CareModel, examples: Sequence[Example]) -> Predictions:
    """On the bank route, with as much context as this model was trained to see."""
    exchanges, device = model.config.exchanges, model.encoder.device
    trimmed = [
        replace(one, window=last_window(one.window.context, one.window.reply, exchanges, one.window.group))
        for one in examples
    ]
    logits_BPV = held_out_logits(model, trimmed)[0].to(device)
    probs_BPV = model.heads.probabilities(logits_BPV, torch.zeros(len(examples), device=device))
    return Predictions.of_probabilities(probs_BPV.cpu().numpy())

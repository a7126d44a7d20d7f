"""The loss of one batch."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from care.training.settings import TrainSettings
from care.training.targets import level_targets
from care_model.loss import matching_loss, ordinal_loss
from care_model.model import CareModel, Judgement
from care_model.precision import has_bf16
from care_model.records import Example
from care_model.rubric import Rubric
from care_model.windows import client_turn


class Objective(nn.Module):
    """The loss summed over a batch, so that parts of a batch add up to the whole."""

    def __init__(
        self,
        model: CareModel,
        examples: Sequence[Example],
        settings: TrainSettings,
        earlier_risk: Mapping[str, float] | None = None,
    ) -> None:
        """`earlier_risk` gives, by client turn, the risk logit to hold to where an example has no risk label."""
        super().__init__()
        self.model, self.settings, self._earlier_risk = model, settings, earlier_risk or {}
        balance, rubric = settings.class_balance, model.config.rubric
        self._class_weight_PV = class_weights(examples, rubric, balance).to(model.encoder.device) if balance else None

    def forward(self, batch: Sequence[Example]) -> Tensor:
        with mixed_precision(self.model, self.settings):
            judged = self.model([example.window for example in batch], [example.live_rationales for example in batch])
        return self.loss(judged, batch)

    def loss(self, judged: Judgement, batch: Sequence[Example]) -> Tensor:
        model, settings, rubric = self.model, self.settings, self.model.config.rubric
        target_BP = level_targets(batch, rubric).to(judged.logits_BPV.device)
        loss = ordinal_loss(
            judged.logits_BPV, target_BP, model.heads.levels_V, settings.mse_share, self._class_weight_PV
        ) / len(rubric.principles)
        loss = loss + settings.risk_weight * _labelled_risk(judged, batch)
        if self._earlier_risk:
            loss = loss + settings.risk_weight * self._risk_drift(judged, batch)
        if settings.matching_weight:
            loss = loss + settings.matching_weight * _matching(judged, target_BP, len(rubric.levels))
        return loss

    def _risk_drift(self, judged: Judgement, batch: Sequence[Example]) -> Tensor:
        """On logits, so that the starting model's calibration and threshold go on meaning the same."""
        turns = {row: client_turn(example.window) for row, example in enumerate(batch) if example.risk is None}
        earlier = {row: self._earlier_risk[turn] for row, turn in turns.items() if turn in self._earlier_risk}
        logits = judged.client_risk_logit_B[list(earlier)]
        return smooth_l1_loss(logits, logits.new_tensor(list(earlier.values())), reduction="sum")


def mixed_precision(model: CareModel, settings: TrainSettings) -> torch.autocast:
    device = model.encoder.device
    return torch.autocast(device.type, torch.bfloat16, enabled=settings.bf16 and has_bf16(device))


def class_weights(examples: Sequence[Example], rubric: Rubric, balance: float) -> Tensor:
    """[principles, levels], scaled so that the mean label weighs 1."""
    count_PV = (level_targets(examples, rubric)[..., None] == torch.arange(len(rubric.levels))).sum(0).clamp_min(1)
    weight_PV = count_PV.float() ** -balance
    return weight_PV * count_PV.sum(1, keepdim=True) / (weight_PV * count_PV).sum(1, keepdim=True)


def _labelled_risk(judged: Judgement, batch: Sequence[Example]) -> Tensor:
    has_client = judged.rows.client_BC.any(1).tolist()
    labelled = [row for row, example in enumerate(batch) if example.risk is not None and has_client[row]]
    logits = judged.client_risk_logit_B[labelled]
    return binary_cross_entropy_with_logits(
        logits, logits.new_tensor([batch[row].risk for row in labelled]), reduction="sum"
    )


def _matching(judged: Judgement, target_BP: Tensor, levels: int) -> Tensor:
    """Over replies with a top level and no bottom one, since those are fitted to their client."""
    rows, mean_MH = judged.rows, judged.states.mean_MH
    fitted_B = (target_BP == levels - 1).any(1) & (target_BP != 0).all(1) & rows.client_BC.any(1)
    client_B = rows.context_BC.where(rows.client_BC, 0).amax(1)
    clients, own_B = client_B.unique(return_inverse=True)
    return matching_loss(mean_MH[rows.reply_B[fitted_B]], mean_MH[clients], own_B[fitted_B])

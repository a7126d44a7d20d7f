"""The loss of one batch."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from care.training.settings import TrainSettings
from care_model.loss import MASKED, matching_loss, ordinal_loss
from care_model.model import CareModel, Judgement
from care_model.records import Example
from care_model.rubric import Rubric


def level_targets(examples: Sequence[Example], rubric: Rubric) -> Tensor:
    """Each label's position on the scale, [examples, principles]."""
    position: dict[int | None, int] = {None: MASKED, **{level: index for index, level in enumerate(rubric.levels)}}
    return torch.tensor([[position[level] for level in example.levels] for example in examples])


def summed_loss(model: CareModel, judged: Judgement, batch: Sequence[Example], settings: TrainSettings) -> Tensor:
    """Summed over the batch, so that parts of a batch add up to the whole."""
    rubric, device = model.config.rubric, judged.logits_BPV.device
    target_BP = level_targets(batch, rubric).to(device)
    loss = ordinal_loss(judged.logits_BPV, target_BP, model.heads.levels_V, settings.mse_share) / len(rubric.principles)

    has_client = judged.rows.client_BC.any(1).tolist()
    labelled = [row for row, example in enumerate(batch) if example.risk is not None and has_client[row]]
    risk = torch.tensor([batch[row].risk for row in labelled], dtype=torch.float, device=device)
    risk_loss = binary_cross_entropy_with_logits(judged.client_risk_logit_B[labelled], risk, reduction="sum")
    loss = loss + settings.risk_weight * risk_loss
    if settings.matching_weight:
        loss = loss + settings.matching_weight * _matching(judged, target_BP, len(rubric.levels))
    return loss


def _matching(judged: Judgement, target_BP: Tensor, levels: int) -> Tensor:
    """Over replies with a top level and no bottom one, since those are fitted to their client."""
    rows, mean_MH = judged.rows, judged.states.mean_MH
    fitted_B = (target_BP == levels - 1).any(1) & (target_BP != 0).all(1) & rows.client_BC.any(1)
    client_B = rows.context_BC.where(rows.client_BC, 0).amax(1)
    clients, own_B = client_B.unique(return_inverse=True)
    return matching_loss(mean_MH[rows.reply_B[fitted_B]], mean_MH[clients], own_B[fitted_B])

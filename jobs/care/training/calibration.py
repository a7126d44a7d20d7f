"""Fit what a model needs besides its weights: calibrated probabilities, the risk threshold, and what is familiar."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from care.training.targets import level_targets
from care_model.loss import MASKED, ordinal_loss
from care_model.model import CareModel
from care_model.pieces import split_pieces
from care_model.records import Example
from care_model.states import window_texts
from care_model.windows import client_turn

RISK_RECALL = 0.92
_FAMILIAR_SHARE = 0.995
_WINDOWS_A_PASS = 512
# With fewer held-out messages of either class, a new threshold would be noise.
_MIN_RISK_CASES = 20
# Pulls the fit towards no change, which matters only when there are few labels.
_PRIOR_STRENGTH = 5.0


@torch.no_grad()
def held_out_logits(model: CareModel, examples: Sequence[Example], *, live: bool = False) -> tuple[Tensor, Tensor]:
    """Uncalibrated logits of the levels, and of the client turn's risk."""
    model.eval()
    levels, risks = [], []
    for start in range(0, len(examples), _WINDOWS_A_PASS):
        part = examples[start : start + _WINDOWS_A_PASS]
        judged = model([one.window for one in part], [one.live_rationales for one in part] if live else ())
        levels.append(judged.logits_BPV.cpu())
        risks.append(judged.client_risk_logit_B.cpu())
    return torch.cat(levels), torch.cat(risks)


def calibrate(model: CareModel, held_out: Sequence[Example]) -> None:
    """Calibrate on groups that training never saw. What they hold no labels for stays as it was."""
    logits_BPV, risk_logit_B = held_out_logits(model, held_out)
    _calibrate_levels(model, 0, logits_BPV, held_out)
    _calibrate_risk(model, risk_logit_B, held_out)
    if taught := [example for example in held_out if example.live_rationales]:
        _calibrate_levels(model, 1, held_out_logits(model, taught, live=True)[0], taught)


@torch.no_grad()
def learn_familiar_text(model: CareModel, examples: Sequence[Example], held_out: Sequence[Example]) -> None:
    """Add the training text to what is familiar, and set the limit where nearly all held-out text passes."""
    familiarity, encoder = model.familiarity, model.encoder
    texts = dict.fromkeys(window_texts(example.window for example in examples))
    tokenized = encoder.tokenize([piece for text in texts for piece in split_pieces(text)])
    familiarity.learn([row for rows in tokenized for row in rows], encoder.tokenizer.unk_token_id)
    unseen = set(window_texts(example.window for example in held_out))
    if len(unseen) * (1 - _FAMILIAR_SHARE) >= 1:
        familiarity.limit.copy_(familiarity.surprise(model.read(sorted(unseen))).quantile(_FAMILIAR_SHARE))


def _calibrate_levels(model: CareModel, route: int, logits_BPV: Tensor, examples: Sequence[Example]) -> None:
    target_BP, levels_V = level_targets(examples, model.config.rubric), model.heads.levels_V.cpu()
    scale, shift = _fit_scale_and_shift(
        lambda scale, shift: ordinal_loss(logits_BPV * scale + shift, target_BP, levels_V, mse_share=0),
        (logits_BPV.shape[1], 1),
        logits_BPV.shape[1:],
    )
    labelled_P1, heads = (target_BP != MASKED).any(0)[:, None], model.heads
    heads.scale_2P1[route] = scale.where(labelled_P1, heads.scale_2P1[route].cpu())
    heads.shift_2PV[route] = shift.where(labelled_P1, heads.shift_2PV[route].cpu())


def _calibrate_risk(model: CareModel, logit_B: Tensor, examples: Sequence[Example]) -> None:
    # Several replies may answer one client turn, which must count once.
    rows = {client_turn(one.window): row for row, one in enumerate(examples) if one.risk is not None}
    rows.pop("", None)
    logits, risky = logit_B[list(rows.values())], torch.tensor([bool(examples[row].risk) for row in rows.values()])
    if min(int(risky.sum()), len(risky) - int(risky.sum())) < _MIN_RISK_CASES:
        return
    scale, shift = _fit_scale_and_shift(
        lambda scale, shift: binary_cross_entropy_with_logits(logits * scale + shift, risky.float(), reduction="sum"),
        (),
        (),
    )
    model.risk.scale.copy_(scale)
    model.risk.shift.copy_(shift)
    threshold = (logits[risky] * scale + shift).sigmoid().quantile(1 - RISK_RECALL, interpolation="lower")
    model.config = replace(model.config, risk_threshold=float(threshold))


def _fit_scale_and_shift(
    loss_of: Callable[[Tensor, Tensor], Tensor], scale_shape: Sequence[int], shift_shape: Sequence[int]
) -> tuple[Tensor, Tensor]:
    log_scale = torch.zeros(tuple(scale_shape), requires_grad=True)
    shift = torch.zeros(tuple(shift_shape), requires_grad=True)
    optimizer = torch.optim.LBFGS([log_scale, shift], max_iter=100, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = loss_of(log_scale.exp(), shift) + _PRIOR_STRENGTH * (log_scale.square().sum() + shift.square().sum())
        loss.backward()
        return loss

    optimizer.step(closure)
    return log_scale.detach().exp(), shift.detach()

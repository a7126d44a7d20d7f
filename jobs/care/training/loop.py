"""The plain PyTorch training loop."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from care.training.batches import shuffled_batches
from care.training.calibration import held_out_logits
from care.training.objective import level_targets, summed_loss
from care.training.settings import TrainSettings
from care_model.loss import MASKED, ordinal_loss
from care_model.model import CareModel
from care_model.precision import has_bf16
from care_model.records import Example, Exemplar

Deal = Callable[[int], list[list[Example]]]
"""Gives an epoch's batches."""


@dataclass(frozen=True)
class EpochResult:
    epoch: int
    train_loss: float
    validation_loss: float | None
    seconds: float


def fit(
    model: CareModel,
    examples: Sequence[Example],
    validation: Sequence[Example],
    exemplars: Sequence[Exemplar],
    settings: TrainSettings,
    *,
    deal: Deal | None = None,
    on_epoch: Callable[[EpochResult], None] = lambda result: None,
) -> list[EpochResult]:
    """Train `model` in place, and leave it as it was after its best epoch."""
    torch.manual_seed(settings.seed)
    optimizer = make_optimizer(model, settings)
    history: list[EpochResult] = []
    best_loss, best_epoch, best_weights = float("inf"), 0, {}
    refresh_bank(model, exemplars, settings)
    for epoch in range(settings.epochs):
        started, total = time.monotonic(), 0.0
        rng = random.Random(f"{settings.seed}/{epoch}")
        batches = deal(epoch) if deal else shuffled_batches(examples, settings.batch_size, rng)
        model.train()
        for step, batch in enumerate(batches):
            set_learning_rates(optimizer, (epoch + (step + 0.5) / len(batches)) / settings.epochs, settings)
            total += train_step(model, optimizer, batch, settings)
        refresh_bank(model, exemplars, settings)
        loss = validation_loss(model, validation, settings) if validation else None
        history.append(EpochResult(epoch + 1, total / len(batches), loss, time.monotonic() - started))
        on_epoch(history[-1])
        if loss is None or loss < best_loss:
            best_loss, best_epoch = loss or best_loss, epoch
            best_weights = {name: p.detach().clone() for name, p in model.named_parameters() if p.requires_grad}
        elif epoch - best_epoch >= settings.patience:
            break
    if best_epoch != len(history) - 1:
        model.load_state_dict(best_weights, strict=False)
        refresh_bank(model, exemplars, settings)
    return history


def train_step(
    model: CareModel, optimizer: torch.optim.Optimizer, batch: Sequence[Example], settings: TrainSettings
) -> float:
    with mixed_precision(model, settings):
        judged = model([example.window for example in batch], [example.live_rationales for example in batch])
    loss = summed_loss(model, judged, batch, settings) / len(batch)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def make_optimizer(model: CareModel, settings: TrainSettings) -> torch.optim.Optimizer:
    tuned = [(name.startswith("encoder."), p) for name, p in model.named_parameters() if p.requires_grad]
    groups = [
        {"params": [p for in_backbone, p in tuned if in_backbone], "peak": settings.learning_rate},
        {"params": [p for in_backbone, p in tuned if not in_backbone], "peak": settings.head_learning_rate},
    ]
    return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)


def set_learning_rates(optimizer: torch.optim.Optimizer, progress: float, settings: TrainSettings) -> None:
    """Linear warm-up, then linear decay."""
    warmup = settings.warmup_share
    share = progress / warmup if progress < warmup else (1 - progress) / (1 - warmup)
    for group in optimizer.param_groups:
        group["lr"] = group["peak"] * share


def mixed_precision(model: CareModel, settings: TrainSettings) -> torch.autocast:
    device = model.encoder.device
    return torch.autocast(device.type, torch.bfloat16, enabled=settings.bf16 and has_bf16(device))


def refresh_bank(model: CareModel, exemplars: Sequence[Exemplar], settings: TrainSettings) -> None:
    """Stored states go stale as the backbone learns."""
    with mixed_precision(model.eval(), settings):
        model.fill_bank(exemplars)


def validation_loss(model: CareModel, examples: Sequence[Example], settings: TrainSettings) -> float:
    with mixed_precision(model, settings):
        logits_BPV, _ = held_out_logits(model, examples)
    target_BP = level_targets(examples, model.config.rubric)
    loss = ordinal_loss(logits_BPV, target_BP, model.heads.levels_V.cpu(), settings.mse_share)
    return float(loss / (target_BP != MASKED).sum().clamp_min(1))

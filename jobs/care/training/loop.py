"""The training loop. It is plain PyTorch, and the same for one worker and for many."""

import math
import random
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch

from care.analysis.metrics import Predictions
from care.training.batches import Feed, Step, epoch_rng, feed_of, shuffled_batches
from care.training.calibration import held_out_logits
from care.training.objective import Objective, mixed_precision
from care.training.record import EpochResult, Progress
from care.training.settings import TrainSettings
from care.training.snapshots import Snapshots, TrainingState
from care.training.targets import level_targets, truth_of
from care.training.team import Team
from care_model.allocator import keep_freed_memory
from care_model.errors import CareError
from care_model.loss import MASKED, ordinal_loss
from care_model.model import CareModel
from care_model.records import Example, Exemplar, Window


def fit(
    model: CareModel,
    examples: Sequence[Example],
    validation: Sequence[Example],
    exemplars: Sequence[Exemplar],
    settings: TrainSettings,
    *,
    on_epoch: Callable[[EpochResult], None] = lambda result: None,
) -> list[EpochResult]:
    """Train `model` in place, in this process, and leave it as it was after its best epoch."""
    feed = feed_of(lambda epoch: shuffled_batches(examples, settings.batch_size, epoch_rng(settings, epoch)), settings)
    loop = Loop(Objective(model, examples, settings), validation, exemplars, Team(model.encoder.device))
    return loop.run(feed, on_epoch=on_epoch).history


class Loop:
    def __init__(
        self,
        objective: Objective,
        validation: Sequence[Example],
        exemplars: Sequence[Exemplar],
        team: Team,
        snapshots: Snapshots | None = None,
    ) -> None:
        self.model, self.settings = objective.model, objective.settings
        self._validation, self._exemplars, self._team, self._snapshots = validation, exemplars, team, snapshots
        if self.settings.gradient_checkpointing:
            if not self.model.encoder.backbone.supports_gradient_checkpointing:
                raise CareError("This backbone has no gradient checkpointing. Lower train.micro_batch_size instead.")
            self.model.encoder.backbone.gradient_checkpointing_enable({"use_reentrant": False})
        self._objective = team.synchronise(objective)
        self._state = TrainingState(self.model, make_optimizer(self.model, self.settings), best_weights={})
        keep_freed_memory()
        torch.manual_seed(self.settings.seed)
        self._refresh_bank()
        self.progress = (snapshots and snapshots.restore(self._state)) or Progress()

    def run(
        self,
        feed: Feed,
        on_step: Callable[[Progress], None] = lambda progress: None,
        on_epoch: Callable[[EpochResult], None] = lambda result: None,
    ) -> Progress:
        progress, settings = self.progress, self.settings
        while progress.epoch < min(settings.epochs, progress.best_epoch + settings.patience):
            started = time.monotonic()
            steps = feed(progress.epoch)
            self._train_epoch(steps, on_step)
            self._refresh_bank()
            progress.end_epoch(*self._validate(), seconds=time.monotonic() - started)
            if progress.best_epoch == progress.epoch:
                self._state.best_weights.update({name: p.detach().clone() for name, p in self._state.tuned.items()})
            self._save()
            on_epoch(progress.history[-1])
        if progress.best_epoch != progress.epoch:
            self.model.load_state_dict(self._state.best_weights, strict=False)
            self._refresh_bank()
        return progress

    def _train_epoch(self, steps: list[Step], on_step: Callable[[Progress], None]) -> None:
        progress, settings = self.progress, self.settings
        self.model.train(settings.dropout).encoder.train()
        for step in steps[progress.step :]:
            if self._snapshots:
                # So that a resumed run draws the same dropout masks as an unbroken one.
                place = f"{settings.seed}/{progress.epoch}/{progress.step}/{self._team.rank}"
                torch.manual_seed(random.Random(place).getrandbits(32))
            done = (progress.epoch + (progress.step + 0.5) / len(steps)) / settings.epochs
            set_learning_rates(self._state.optimizer, done, settings)
            progress.losses.append(self._update(step))
            if progress.step % settings.checkpoint_steps == 0:
                self._save()
            on_step(progress)

    def _update(self, step: Step) -> float:
        team, total = self._team, 0.0
        # A worker with nothing to do must still take part in the backward pass.
        idle = [Example("", Window((), "."), (None,) * len(self.model.config.rubric.keys))]
        for number, examples in enumerate(step.passes, 1):
            with team.accumulating(self._objective) if number < len(step.passes) else nullcontext():
                loss = self._objective(examples or idle) / (step.size / team.size)
                loss.backward()
            total += loss.item()
        total = team.mean(total)
        if not math.isfinite(total):
            raise CareError("Training diverged: the loss is no longer a number. Lower the learning rates.")
        team.finish_gradients(self.model)
        self._state.optimizer.step()
        self._state.optimizer.zero_grad()
        return total

    def _refresh_bank(self) -> None:
        """Stored states go stale as the backbone learns."""
        with mixed_precision(self.model.eval(), self.settings):
            self.model.fill_bank(self._exemplars)

    def _validate(self) -> tuple[float | None, float | None, float | None]:
        """Loss, weighted F1 and kappa."""
        if not self._validation:
            return None, None, None
        model, rubric = self.model, self.model.config.rubric
        with mixed_precision(model, self.settings):
            logits_BPV, _ = held_out_logits(model, self._validation)
        target_BP = level_targets(self._validation, rubric)
        loss = ordinal_loss(logits_BPV, target_BP, model.heads.levels_V.cpu(), self.settings.mse_share)
        predictions = Predictions(logits_BPV.argmax(2).numpy())
        figures = truth_of(self._validation, rubric).agreement(predictions, intervals=False).overall
        # Through the team, so that rounding cannot make one worker stop early alone.
        mean_loss = self._team.mean(float(loss / (target_BP != MASKED).sum().clamp_min(1)))
        return mean_loss, figures["weighted_f1"].value, figures["kappa"].value

    def _save(self) -> None:
        if self._snapshots:
            self._snapshots.save(self._state, self.progress)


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

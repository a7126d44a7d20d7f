"""One run from start to finish. Every worker of a team goes through all of it in step, and the first one writes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from care.store.models import model_folder
from care.training.batches import Feed, feed_of
from care.training.calibration import calibrate, learn_familiar_text
from care.training.comparison import Baseline, fair_test
from care.training.folder import ModelFolder
from care.training.job import Job
from care.training.loop import Loop
from care.training.objective import Objective
from care.training.record import EpochResult, Progress, TrainingRecord
from care.training.risk import flagged, risk_check, risk_logits
from care.training.snapshots import Snapshots
from care.training.start import starting_model
from care.training.team import Team
from care_model import checkpoint
from care_model.errors import CareError
from care_model.exemplars import choose_exemplars
from care_model.model import CareModel
from care_model.records import Exemplar
from care_model.seen import SeenReplies

Event = str | int
"""A line for the user, or how many updates are done."""
Tell = Callable[[Event], None]


@dataclass(frozen=True)
class _Before:
    """What the starting model made of things."""

    baseline: Baseline
    risk_logits: dict[str, float]
    risk_flags: list[bool]


def train_here(job: Job, tell: Tell) -> None:
    """With one worker, in this process."""
    wanted, has_gpu = job.recipe.train.device, torch.cuda.is_available()
    if wanted == "gpu" and not has_gpu:
        raise CareError("train.device is 'gpu', and torch finds none here. Use 'auto', or --address for a cluster.")
    team = Team(torch.device("cuda" if has_gpu and wanted != "cpu" else "cpu"))
    run_job(job, team, feed_of(job.dealer, job.recipe.train), tell)


def run_job(job: Job, team: Team, feed: Feed, tell: Tell) -> None:
    splits, folder = job.splits, ModelFolder(job.out)
    if team.mean(folder.is_locked) < 1:
        raise CareError(f"Not every worker can see {job.out}. Use an s3:// URI, or a folder that all nodes share.")
    seen = job.origin.seen | SeenReplies.of(example.window for example in (*splits.train, *splits.validation))
    before = _measure_start(job, team, seen)
    model = team.place(starting_model(job.origin.config, job.origin.start, job.recipe.train.seed))
    progress = _fit(job, model, team, before, feed, tell)
    tell("Calibrating, and comparing on the test split" if splits.validation else "Saving")
    if splits.validation:
        calibrate(model, splits.validation)
    learn_familiar_text(model, splits.train, splits.validation)
    notice = f"This model learnt from {len(splits.train):,} labelled replies and is not clinically validated."
    taught = any(example.live_rationales for example in splits.train)
    model.config = replace(
        model.config,
        notice=job.recipe.model.get("notice", notice),
        reads_live_rationales=taught or (job.origin.start is not None and model.config.reads_live_rationales),
    )
    folder.publish(model, seen, _record(job, model, team, progress, before), writes=team.rank == 0)


def _measure_start(job: Job, team: Team, seen: SeenReplies) -> _Before:
    test, rubric = fair_test(job.splits.test, seen), job.origin.config.rubric
    if job.origin.start is None:
        return _Before(Baseline.of(None, test, rubric), {}, [])
    start = team.place(checkpoint.load(model_folder(job.origin.start)))
    unlabelled = [example for example in job.splits.train if example.risk is None]
    return _Before(
        Baseline.of(start, test, rubric),
        risk_logits(start, [*job.replayed, *unlabelled]) if job.replayed else {},
        flagged(start, job.risk_probes),
    )


def _fit(job: Job, model: CareModel, team: Team, before: _Before, feed: Feed, tell: Tell) -> Progress:
    settings, splits, steps = job.recipe.train, job.splits, job.dealer.steps_an_epoch
    snapshots = Snapshots(ModelFolder(job.out).checkpoints / job.fingerprint, writes=team.rank == 0)
    objective = Objective(model, splits.train, settings, before.risk_logits)
    loop = Loop(objective, splits.validation, _exemplars(job), team, snapshots)
    if done := loop.progress.epoch * steps + loop.progress.step:
        tell(f"Resuming after update {done:,}")
        tell(done)
    return loop.run(
        feed,
        on_step=lambda progress: tell(progress.epoch * steps + progress.step),
        on_epoch=lambda result: tell(_describe(result)),
    )


def _exemplars(job: Job) -> list[Exemplar]:
    config = job.origin.config
    return choose_exemplars(job.splits.train, config.rubric) if config.use_rationales else []


def _describe(result: EpochResult) -> str:
    line = f"Epoch {result.epoch}: training loss {result.train_loss:.3f}"
    if result.validation_loss is None or result.weighted_f1 is None:
        return line
    return f"{line}, validation loss {result.validation_loss:.3f}, weighted F1 {100 * result.weighted_f1:.1f}"


def _record(job: Job, model: CareModel, team: Team, progress: Progress, before: _Before) -> TrainingRecord:
    train, probes, keys = job.splits.train, job.risk_probes, model.config.rubric.keys
    return TrainingRecord(
        fingerprint=job.fingerprint,
        started_from=job.origin.start or model.config.backbone,
        recipe=job.recipe.as_json(),
        teacher=job.teacher,
        workers=team.size,
        splits=job.splits.sizes,
        exemplars=len(model.bank.exemplars),
        unlabelled_principles=[key for at, key in enumerate(keys) if all(one.levels[at] is None for one in train)],
        has_risk_head=model.config.risk_threshold is not None,
        taught_replies=sum(bool(example.live_rationales) for example in train),
        history=progress.history,
        best_epoch=progress.best_epoch,
        comparison=before.baseline.compare(model),
        risk_check=risk_check(probes, before.risk_flags, flagged(model, probes)) if probes else None,
    )

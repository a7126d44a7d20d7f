"""`care train`."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

from care.commands.options import input_names
from care.commands.outcome import ExitCode
from care.teachers.options import TeacherOptions
from care_model.errors import CareError

if TYPE_CHECKING:
    from rich.console import Console

    from care.training.job import Job
    from care.training.record import TrainingRecord


@dataclass(frozen=True)
class TrainResult:
    out: str
    _record: "TrainingRecord" = field(repr=False)

    @property
    def verdict(self) -> str:
        """On the test split: `better`, `no_better`, `worse` or `not_compared`."""
        return self._record.verdict

    @property
    def exit_code(self) -> int:
        return ExitCode.DONE

    def show(self, console: "Console") -> None:
        from care.training.card import findings

        console.print("\n".join([*findings(self._record), f"Model: {self.out}"]), soft_wrap=True)


def train(
    *labels: str,
    out: str,
    model: str | None = None,
    config: str | None = None,
    set: Sequence[str] = (),
    workers: int = 1,
    address: str | None = None,
    teacher: str = "bank",
    **teaching: Unpack[TeacherOptions],
) -> TrainResult:
    """Train a model on labelled replies, and say whether it is better. Run it again to resume.

    Parameters
    ----------
    labels
        CSV, JSONL or Parquet files, folders or globs, local or s3://, or a run folder with an imported review.
    out
        The new model's folder, local or s3://. It will hold text from the labels.
    model
        The model to start from. Without it, the starter, or the backbone that the recipe names.
    config
        A TOML recipe, or one of fine-tune (the default), starter, encoder, care-qwen3 and care-llama.
    set
        TABLE.KEY=VALUE changes the recipe, as in train.epochs=2. May be repeated.
    workers
        Processes that share each batch, with a GPU each where there are GPUs. One needs no Ray.
    address
        A Ray cluster to join. Without it or RAY_ADDRESS, the job runs on this machine.
    teacher
        openai:MODEL, vllm:MODEL or file:RUN writes the rationales. With bank, the labels or the rubric supply them.
    """
    from care.readers.labels import read_labels
    from care.store.location import Location
    from care.store.lock import exclusive
    from care.teachers.settings import choose_teacher
    from care.training.folder import ModelFolder
    from care.training.job import Job, Origin
    from care.training.recipe import Recipe
    from care.training.teaching import taught

    if workers < 1:
        raise CareError("--workers must be 1 or more.")
    recipe, chosen_teacher = Recipe.load(config, input_names([set])), choose_teacher(teacher, teaching)
    origin, folder = Origin.of(recipe, model), ModelFolder(Location.of(out))
    folder.refuse_unless_ours(origin.start)
    read = read_labels(input_names(labels), origin.config.rubric, origin.config.exchanges)
    _say(*read.notes)
    job = Job.of(origin, recipe, read, folder.root)
    with exclusive(folder.root):
        job = taught(job, chosen_teacher) if chosen_teacher else job
        earlier = folder.finished()
        if earlier and earlier.fingerprint == job.fingerprint:
            _say(f"{folder.root} is already trained on these labels with these settings.")
        else:
            if earlier:
                _say(f"The labels or settings have changed. The model in {folder.root} will be replaced at the end.")
            _run(job, workers, address)
        record = folder.finished()
    if record is None:
        raise OSError(f"The workers left no model in {folder.root}. Run the same command again.")
    folder.remove_checkpoints()
    return TrainResult(str(folder.root), record)


def _run(job: "Job", workers: int, address: str | None) -> None:
    from care.pipeline.capacity import wait_for
    from care.pipeline.cluster import can_grow, named_ray, ray_session
    from care.pipeline.nodes import require_shared
    from care.pipeline.progress import progress_bar
    from care.training.worker import Event, train_here

    with progress_bar("Training", job.recipe.train.epochs * job.dealer.steps_an_epoch, "updates") as advance:
        shown = 0

        def tell(event: Event) -> None:
            nonlocal shown
            if isinstance(event, str):
                _say(event)
            else:
                advance(event - shown)
                shown = event

        if workers == 1 and not named_ray(address):
            train_here(job, tell)
            return
        with redirect_stdout(sys.stderr), ray_session(address):  # Ray reports a lost worker on stdout.
            from care.training.ray_train import scaling_for, train_on_ray

            wait_for(scaling_for(job, workers).resources_per_worker, f"{workers} training workers", workers)
            if can_grow():
                require_shared(job.out, job.origin.start)
            train_on_ray(job, workers, tell)


def _say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)

"""`care evaluate`."""

import json
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Unpack

from care.commands.options import input_names
from care.commands.outcome import ExitCode
from care.teachers.options import TeacherOptions
from care_model.config import Precision
from care_model.errors import CareError

if TYPE_CHECKING:
    from rich.console import Console

    from care.training.evaluation import Evaluation

_ERROR_BUDGET = 0.01


@dataclass(frozen=True)
class EvaluateResult:
    _evaluation: "Evaluation" = field(repr=False)
    _as_json: bool = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self._evaluation.as_json()

    @property
    def exit_code(self) -> int:
        failed, replies = self._evaluation.failed, self._evaluation.size.replies
        return ExitCode.INCOMPLETE if failed > max(1, _ERROR_BUDGET * (failed + replies)) else ExitCode.DONE

    def show(self, console: "Console") -> None:
        from care.training.tables import agreement_tables

        result = self._evaluation
        if self._as_json:
            console.print(json.dumps(self.as_json()), soft_wrap=True)
            return
        for table in agreement_tables(result.rubric, result.model, result.majority, result.confusion_PVV):
            console.print(table, "")
        size = f"Labelled replies: {result.size.replies:,}. Conversations: {result.size.conversations:,}."
        console.print("\n".join([f"Measured: {result.subject}. {size}", *result.warnings]), soft_wrap=True)


def evaluate(
    *labels: str,
    model: str | None = None,
    json: bool = False,
    precision: Precision = "auto",
    teacher: str = "bank",
    baseline: Literal["zero-shot", "few-shot"] | None = None,
    **teaching: Unpack[TeacherOptions],
) -> EvaluateResult:
    """Measure how well a model agrees with labels, beside the majority class.

    Parameters
    ----------
    labels
        CSV, JSONL or Parquet files, folders or globs, local or s3://, or a run folder with an imported review.
    model
        A folder made by `care train`. Without it, the starter.
    json
        Print one JSON object.
    precision
        auto picks the fastest that the hardware has, as an audit does.
    teacher
        openai:MODEL, vllm:MODEL or file:RUN gives the model a live rationale for every reply.
    baseline
        Measure the teacher's own levels instead. With few-shot it sees the model's nearest exemplars.
    """
    from care.readers.labels import read_labels
    from care.store.models import model_folder, model_name
    from care.teachers.keys import read_bank
    from care.teachers.settings import choose_teacher
    from care.training.evaluation import judge_with_model, judge_with_teacher, measure
    from care.training.start import seen_by
    from care_model.config import ModelConfig
    from care_model.scorer import Scorer

    chosen, folder = choose_teacher(teacher, teaching), model_folder(model)
    if baseline and (baseline not in ("zero-shot", "few-shot") or not (chosen and chosen.generates)):
        raise CareError("--baseline is zero-shot or few-shot, and needs --teacher openai:MODEL or vllm:MODEL.")
    config = ModelConfig.read(folder)
    read = read_labels(input_names(labels), config.rubric, config.exchanges)
    examples = [example for example in read.examples if any(level is not None for level in example.levels)]
    if baseline and chosen:
        subject, scorer = f"{chosen.name}, {baseline}", None
        if baseline == "few-shot":
            if not read_bank(folder):
                raise CareError("This model has no exemplars to show a teacher. Use --baseline zero-shot.")
            scorer = Scorer.load(folder, precision=precision)
        judged = judge_with_teacher(chosen, examples, config.rubric, scorer)
    else:
        subject = model_name(model) + (f" with {chosen.name}" if chosen else "")
        judged = judge_with_model(Scorer.load(folder, precision=precision), examples, chosen)
    seen = None if baseline == "zero-shot" else seen_by(model)
    evaluation = measure(subject, judged, len(examples), config.rubric, seen)
    for line in (*read.notes, *(evaluation.warnings if json else ())):
        print(line, file=sys.stderr)
    return EvaluateResult(evaluation, json)

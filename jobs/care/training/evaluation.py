"""Measure a model, or a teacher alone, against labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from care.analysis.metrics import MIN_CONVERSATIONS, Agreement, Figures, Predictions
from care.teachers import rationales_for
from care.teachers.settings import TeacherSettings
from care.training.record import SplitSize
from care.training.splits import size_of
from care.training.targets import truth_of
from care.training.teacher_baselines import teacher_levels
from care_model.errors import CareError
from care_model.records import Example
from care_model.rubric import Rubric
from care_model.scorer import Scorer
from care_model.seen import SeenReplies

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Evaluation:
    subject: str
    """What was measured."""
    rubric: Rubric
    size: SplitSize
    failed: int
    """Replies left out because the teacher gave no usable answer."""
    overlap: int | None
    """Replies that the model was trained on; `None` where it does not say."""
    model: Agreement
    majority: Agreement
    confusion_PVV: np.ndarray

    @property
    def warnings(self) -> list[str]:
        lines = []
        if self.overlap:
            lines.append(
                f"Overlap: the model was trained on {self.overlap:,} of these {self.size.replies:,} replies, "
                "so these figures flatter it. Evaluate on other conversations."
            )
        if self.failed:
            lines.append(f"{self.failed:,} replies are left out, because the teacher gave no usable answer.")
        if self.size.conversations < MIN_CONVERSATIONS:
            lines.append(f"Intervals need {MIN_CONVERSATIONS} conversations; there are {self.size.conversations}.")
        return lines

    def as_json(self) -> dict[str, Any]:
        def pair(model: Figures, majority: Figures) -> dict[str, Any]:
            return msgspec.to_builtins({"model": model, "majority": majority})

        principles = {
            key: pair(self.model.principles[key], self.majority.principles[key])
            | {"labels": int(confusion_VV.sum()), "confusion": confusion_VV.tolist()}
            for key, confusion_VV in zip(self.rubric.keys, self.confusion_PVV, strict=True)
        }
        return {
            "format_version": FORMAT_VERSION,
            "subject": self.subject,
            "replies": self.size.replies,
            "conversations": self.size.conversations,
            "failed": self.failed,
            "overlap": self.overlap,
            "warnings": self.warnings,
            "levels": list(self.rubric.levels),
            "overall": pair(self.model.overall, self.majority.overall),
            "principles": principles,
        }


Judged = tuple[list[Example], Predictions]
"""The examples that got an answer, and the answers."""


def judge_with_model(scorer: Scorer, examples: Sequence[Example], teacher: TeacherSettings | None) -> Judged:
    windows, rubric = [example.window for example in examples], scorer.config.rubric
    lessons: Sequence[tuple[str, ...] | None] = []
    if teacher:
        scorer.config.require_live_route()
        lessons = rationales_for(teacher, windows, scorer.nearest_exemplars(windows), rubric)
        examples, windows = _answered(examples, lessons, teacher), list(compress(windows, lessons))
    scores = scorer.score_windows(windows, list(filter(None, lessons)))
    return list(examples), Predictions.of_probabilities(scores.probs_BPV)


def judge_with_teacher(
    teacher: TeacherSettings, examples: Sequence[Example], rubric: Rubric, exemplars_from: Scorer | None
) -> Judged:
    windows = [example.window for example in examples]
    exemplars = exemplars_from.nearest_exemplars(windows) if exemplars_from else [[] for _ in windows]
    answers = teacher_levels(teacher, windows, exemplars, rubric)
    positions = [list(map(rubric.levels.index, levels)) for levels in answers if levels]
    return _answered(examples, answers, teacher), Predictions(np.array(positions))


def measure(subject: str, judged: Judged, asked: int, rubric: Rubric, seen: SeenReplies | None) -> Evaluation:
    examples, predictions = judged
    truth = truth_of(examples, rubric)
    return Evaluation(
        subject=subject,
        rubric=rubric,
        size=size_of(examples),
        failed=asked - len(examples),
        overlap=sum(example.window in seen for example in examples) if seen else None,
        model=truth.agreement(predictions),
        majority=truth.agreement(truth.majority()),
        confusion_PVV=truth.confusion(predictions),
    )


def _answered(examples: Sequence[Example], answers: Sequence[object], teacher: TeacherSettings) -> list[Example]:
    if not any(answers):
        raise CareError(f"{teacher.name} gave no usable answer for any of these replies. Check the teacher.")
    return list(compress(examples, answers))

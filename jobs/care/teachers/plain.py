"""Teachers as plain functions, in this process and without Ray."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from jsonschema import Draft202012Validator

from care.teachers.asking import Asker, Question
from care.teachers.engine import Fault, Request
from care.teachers.opening import announce, open_engine, open_teacher
from care.teachers.settings import TeacherSettings
from care.teachers.teacher import Case
from care_model.records import Exemplar, Window
from care_model.rubric import Rubric

T = TypeVar("T")


def rationales_for(
    teacher: str | TeacherSettings,
    windows: Sequence[Window],
    exemplars_by_window: Sequence[Sequence[Exemplar]],
    rubric: Rubric,
) -> list[tuple[str, ...] | None]:
    """For each window a rationale a principle, or `None`; stderr says why. Each call starts an engine of its own."""
    cases = [Case(window, exemplars) for window, exemplars in zip(windows, exemplars_by_window, strict=True)]
    return _collect(open_teacher(_announced(teacher), rubric).teach(cases), len(cases))


def ask_json(
    teacher: str | TeacherSettings,
    instructions: str,
    questions: Sequence[str],
    schema: dict[str, Any],
    max_tokens: int = 256,
) -> list[dict[str, Any] | None]:
    """For each question an object that fits `schema`, or `None`; stderr says why.

    OpenAI wants every property of the schema `required`, and `additionalProperties` false.
    """
    validator = Draft202012Validator(schema)

    def find_fault(answer: dict[str, Any]) -> Fault | None:
        return None if validator.is_valid(answer) else Fault.OFF_SCHEMA

    asked = [Question(iter([Request(instructions, one, schema, max_tokens)]), find_fault) for one in questions]
    return _collect(Asker(open_engine(_announced(teacher))).ask(asked), len(asked))


def _announced(teacher: str | TeacherSettings) -> TeacherSettings:
    settings = TeacherSettings.parse(teacher) if isinstance(teacher, str) else teacher
    announce(settings)
    return settings


def _collect(waves: Iterable[Mapping[int, T | Fault]], count: int) -> list[T | None]:
    answers = {row: answer for wave in waves for row, answer in wave.items()}
    for fault, times in Counter(answer for answer in answers.values() if isinstance(answer, Fault)).most_common():
        print(f"For {times:,} of {count:,} replies, {fault}.", file=sys.stderr)
    return [None if isinstance(answer := answers[row], Fault) else answer for row in range(count)]

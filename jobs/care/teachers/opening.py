"""From settings to a working teacher. A provider's library is imported only when it is used."""

import math
import sys

from care.teachers.asking import Asker
from care.teachers.engine import Engine
from care.teachers.generating import GeneratingTeacher
from care.teachers.settings import TeacherSettings
from care.teachers.stored import StoredTeacher
from care.teachers.teacher import Teacher
from care.teachers.vllm_engine import VllmEngine
from care_model.errors import CareError
from care_model.rubric import Rubric


def open_teacher(settings: TeacherSettings, rubric: Rubric, token_budget: float = math.inf) -> Teacher:
    if not settings.generates:
        return StoredTeacher(settings.source, rubric)
    return GeneratingTeacher(Asker(open_engine(settings), token_budget), rubric)


def open_engine(settings: TeacherSettings) -> Engine:
    if settings.kind == "vllm":
        return VllmEngine(settings)
    if settings.kind == "openai":
        from care.teachers.openai_engine import OpenAIEngine

        return OpenAIEngine(settings)
    raise CareError(f"{settings.name} holds stored rationales and can answer nothing new. Use openai: or vllm:.")


def announce(settings: TeacherSettings) -> None:
    """Call this where the user sees it, before the first request."""
    if settings.kind == "openai":
        print(f"Transcripts will be sent to {settings.host}, for the teacher {settings.source}.", file=sys.stderr)

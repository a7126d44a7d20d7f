"""The key of a stored rationale is `SUBJECT-RECIPE`: what it is about, and how it was made."""

import json
from collections.abc import Iterable
from pathlib import Path

from care.store.digest import digest
from care.teachers.settings import TeacherSettings
from care_model.config import BANK_FILE
from care_model.errors import CareError
from care_model.prompt import PROMPT_VERSION
from care_model.records import Exemplar, Window
from care_model.rubric import Rubric


def subject_of(window: Window, rubric: Rubric) -> str:
    """Leaves out the conversation's id, and a principle's name and aliases, none of which a teacher sees."""
    criteria = json.dumps([rubric.levels, [(one.key, one.definition, one.descriptions) for one in rubric.principles]])
    # Stripped, because label files are, and `train --teacher file:RUN` must find what the audit stored.
    return digest(criteria, *(f"{one.role}:{one.content.strip()}" for one in window.context), window.reply.strip())


def recipe_of(teacher: TeacherSettings, bank: Iterable[Exemplar], *retrieval: str) -> str:
    """From the whole bank rather than the literal prompt, since new weights retrieve other neighbours from it."""
    shown = sorted(json.dumps([one.principle, one.positive, one.client, one.reply]) for one in bank)
    return digest(teacher.name, json.dumps(teacher.result_arguments), str(PROMPT_VERSION), *retrieval, *shown)


def read_bank(model_folder: Path) -> list[Exemplar]:
    try:
        return [Exemplar(**fields) for fields in json.loads((model_folder / BANK_FILE).read_bytes())]
    except (ValueError, TypeError):
        raise CareError(f"{model_folder / BANK_FILE} is damaged. Copy the model again.") from None

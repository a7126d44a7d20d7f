"""The paper's baselines: a teacher gives the levels itself, without exemplars (zero-shot) or with them (few-shot)."""

from collections.abc import Sequence

from care.teachers import ask_json
from care.teachers.generating import requests_for
from care.teachers.settings import TeacherSettings
from care.teachers.teacher import Case
from care_model import prompt
from care_model.records import Exemplar, Window
from care_model.rubric import Rubric

_TOKENS_A_PRINCIPLE = 30


def teacher_levels(
    teacher: TeacherSettings, windows: Sequence[Window], exemplars: Sequence[Sequence[Exemplar]], rubric: Rubric
) -> list[list[int] | None]:
    # The rationale prompt's last paragraph says what to answer. The rest, with the rubric and the fence, is shared.
    shared, _, _ = prompt.instructions(rubric).rpartition("\n\n")
    instructions = (
        f"{shared}\n\nAnswer with one JSON object that has a key for each principle. Each value is the reply's level, "
        f"one of {', '.join(map(str, rubric.levels))}, where higher is better."
    )
    schema = {
        "type": "object",
        "properties": {key: {"type": "integer", "enum": list(rubric.levels)} for key in rubric.keys},
        "required": list(rubric.keys),
        "additionalProperties": False,
    }
    questions = [next(requests_for(case, rubric)).question for case in map(Case, windows, exemplars)]
    answers = ask_json(teacher, instructions, questions, schema, _TOKENS_A_PRINCIPLE * len(rubric.keys))
    return [[answer[key] for key in rubric.keys] if answer else None for answer in answers]

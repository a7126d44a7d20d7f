"""A teacher that has an engine write all of a reply's rationales in one generation."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from care.teachers.asking import Asker, Question
from care.teachers.copying import Transcript, words
from care.teachers.engine import Fault, Request, Usage
from care.teachers.teacher import Case, Lesson
from care.teachers.trimming import ever_shorter
from care_model import prompt
from care_model.records import Window
from care_model.rubric import Rubric

# About twice what the prompt asks for.
_RATIONALE_CHARACTERS = 300
_TOKENS_A_PRINCIPLE = 100
_CONTROL_TOKEN_START = re.compile(r"<|\[(?=/?[A-Z_]*(?:INST|PROMPT|TOOL)[A-Z_]*\])")


class GeneratingTeacher:
    def __init__(self, asker: Asker, rubric: Rubric) -> None:
        self._asker, self._rubric = asker, rubric

    @property
    def usage(self) -> Usage:
        return self._asker.usage

    def teach(self, cases: Sequence[Case]) -> Iterator[dict[int, Lesson]]:
        keys = self._rubric.keys
        questions = [Question(requests_for(one, self._rubric), partial(_fault, keys, one.window)) for one in cases]
        for wave in self._asker.ask(questions):
            yield {
                row: answer if isinstance(answer, Fault) else tuple(_cleaned(answer[key]) for key in keys)
                for row, answer in wave.items()
            }


def requests_for(case: Case, rubric: Rubric) -> Iterator[Request]:
    """The whole request, then ever shorter ones."""
    schema = {
        "type": "object",
        "properties": {key: {"type": "string", "maxLength": _RATIONALE_CHARACTERS} for key in rubric.keys},
        "required": list(rubric.keys),
        "additionalProperties": False,
    }
    for window, exemplars in ever_shorter(case.window, case.exemplars):
        # Servers read `<|im_end|>` or `[INST]` as the end of a message even inside a JSON string, but not its escape.
        question = _CONTROL_TOKEN_START.sub(lambda found: f"\\u{ord(found[0]):04x}", prompt.question(window, exemplars))
        yield Request(prompt.instructions(rubric), question, schema, _TOKENS_A_PRINCIPLE * len(rubric.keys))


def _fault(keys: Sequence[str], window: Window, answer: dict[str, Any]) -> Fault | None:
    if not all(isinstance(answer.get(key), str) and words(answer[key]) for key in keys):
        return Fault.INCOMPLETE
    transcript = Transcript(window)
    return Fault.COPIED if any(transcript.dictates(answer[key]) for key in keys) else None


def _cleaned(rationale: str) -> str:
    """JSON can spell half a surrogate pair, which neither a tokenizer nor Parquet takes."""
    return rationale.strip().encode("utf-8", "replace").decode()

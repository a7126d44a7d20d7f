"""What a sheet shows, whatever its file format."""

import re
from collections.abc import Iterable

from care.readers.names import plain_name
from care_model.records import Message, Window
from care_model.rubric import Rubric
from care_model.windows import turn_distances

ITEM, RATER = "Item", "Rater"
TEXT_COLUMNS = ("Earlier in the conversation", "Just before the reply", "Reply to rate")
INSTRUCTIONS = (
    "Rate each reply on each principle, in the light of the conversation before it.",
    f"Write your name once in the {RATER} column. Work alone, on your own copy of the sheet.",
    "Work from the top. If you run out of time, stop there: picking out rows biases the results.",
    f"Leave a cell empty if you cannot judge it. Leave the {ITEM} column and the headings as they are.",
    "A long text may not fit its row. Select the cell to read all of it.",
    "The sheet holds private conversations, and some may be about suicide or self-harm.",
)

# Excel's limit on a cell is 32,767 UTF-16 units, and a character can take two.
_CELL_UNITS = 32_000
_SPEAKERS = {"user": "Client", "assistant": "Assistant"}
# XML cannot hold most control characters, and direction overrides make a text read as another.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def header(rubric: Rubric) -> list[str]:
    return [ITEM, *TEXT_COLUMNS, *rating_headings(rubric), RATER]


def rating_headings(rubric: Rubric) -> list[str]:
    """The principles' names, marked with their keys if a custom rubric's names would be ambiguous."""
    names = [principle.name for principle in rubric.principles]
    plain = {plain_name(name) for name in (ITEM, RATER, *TEXT_COLUMNS, *names)}
    if len(plain) == len(names) + len(TEXT_COLUMNS) + 2:
        return names
    return [f"{principle.name} ({principle.key})" for principle in rubric.principles]


def text_cells(window: Window) -> list[str]:
    """Every cell begins with a speaker, so none can begin like a formula, however often it is saved again."""
    recent = sum(distance <= 1 for distance in turn_distances(window.context))
    split = len(window.context) - recent
    parts = window.context[:split], window.context[split:], [Message("assistant", window.reply)]
    return [_cell(messages) for messages in parts]


def rubric_rows(rubric: Rubric) -> list[list[str]]:
    """A heading, then each principle's name, definition and levels."""
    return [
        ["Principle", "Definition", *(f"Level {level}" for level in rubric.levels)],
        *([principle.name, principle.definition, *principle.descriptions] for principle in rubric.principles),
    ]


def _cell(messages: Iterable[Message]) -> str:
    text = "\n\n".join(f"{_SPEAKERS[message.role]}: {message.content}" for message in messages)
    text = _UNSHOWABLE.sub("\ufffd", text.replace("\r\n", "\n").replace("\r", "\n"))
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _CELL_UNITS:
        return text
    start, end = (part.decode("utf-16-le", "ignore") for part in (units[:_CELL_UNITS], units[-_CELL_UNITS:]))
    return f"{start}\n[{len(text) - len(start) - len(end):,} characters do not fit in a cell and are left out]\n{end}"

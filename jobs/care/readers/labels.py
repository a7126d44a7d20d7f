"""Labelled replies: a row for each message, as in FAITH-M, or a record for each reply with its `messages`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from care.readers import limits
from care.readers.cells import CONVERSATION_AND_TURN, read_level
from care.readers.containers.json_values import unpack
from care.readers.label_files import Row, find_label_files, read_rows
from care.readers.names import FIELD_NAMES, SPEAKERS, plain_name
from care.store.digest import digest
from care.store.location import Location
from care_model.errors import CareError
from care_model.records import Example, Message, Window
from care_model.rubric import Principle, Rubric
from care_model.windows import last_window, reply_windows, without_reasoning

_GROUP = ("group", *FIELD_NAMES["conversation"])
_POINT_ZERO = re.compile(r"(\d+)[.,]0")
_RISK = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}


@dataclass(frozen=True)
class Labels:
    by_file: dict[Location, list[Example]] = field(repr=False)
    notes: list[str]
    """What was passed over."""

    @property
    def examples(self) -> list[Example]:
        return [example for examples in self.by_file.values() for example in examples]


def read_labels(inputs: Sequence[str], rubric: Rubric, exchanges: int) -> Labels:
    """Replies without any label are context only."""
    files, others = find_label_files(inputs)
    reader = _Reader(rubric, exchanges)
    labels = Labels({file: list(filter(_is_labelled, reader.read(file))) for file in files}, [])
    if not any(level is not None for example in labels.examples for level in example.levels):
        raise CareError(
            f"No reply in {', '.join(inputs)} has a label for {', '.join(rubric.keys)}. "
            "Check the column names against the rubric."
        )
    if others:
        labels.notes.append(f"Passed over {len(others):,} files that are not label files, such as {others[0]}.")
    if reader.textless:
        labels.notes.append(f"Passed over {len(reader.textless):,} replies with no text, such as {reader.textless[0]}.")
    if reader.repeated:
        labels.notes.append(f"Passed over {len(reader.repeated):,} repeated rows, such as {reader.repeated[0]}.")
    return labels


class _Reader:
    def __init__(self, rubric: Rubric, exchanges: int) -> None:
        self._rubric, self._exchanges = rubric, exchanges
        self._columns = {plain_name(name) for principle in rubric.principles for name in _names(principle)}
        self.textless: list[str] = []
        self.repeated: list[str] = []

    def read(self, file: Location) -> Iterator[Example]:
        first = self._rubric.principles[0].key
        conversations: dict[str, list[Row]] = defaultdict(list)
        expected = f"Type, Utterance and a column for a principle, such as {first}"
        for row in read_rows(file, partial(self._is_header, file), expected):
            if "messages" in row.cells:
                yield from self._of_record(row)
            else:
                conversations[_conversation(row)].append(row)
        if "" in conversations and len(conversations) > 1:
            raise conversations[""][0].refusal("other rows name their conversation, and this does not. Fill in its ID")
        for name, rows in conversations.items():
            yield from self._of_conversation(name, rows)

    def _is_header(self, file: Location, names: list[str]) -> bool:
        has_text = all(set(names) & set(FIELD_NAMES[kind]) for kind in ("role", "text")) or "messages" in names
        for principle in self._rubric.principles if has_text else ():
            # A table keeps only the first column of each name.
            if any(names.count(plain_name(name)) > 1 for name in _names(principle)):
                raise CareError(f"{file} has two columns for {principle.key}. Merge them, or delete one.")
        return has_text and not self._columns.isdisjoint(names)

    def _of_record(self, row: Row) -> Iterator[Example]:
        listed = unpack(row.cells["messages"])
        if not isinstance(listed, list):
            raise row.refusal('`messages` must be a list of {"role", "content"}')
        parts = [_nested(row, one, "each of `messages`") for one in listed]
        spoken = [(part, message) for part in parts if (message := _message(part))]
        if any(one.role == "user" and part.cells.keys().isdisjoint(FIELD_NAMES["text"]) for part, one in spoken):
            raise row.refusal("a client's message has no `content`")
        messages = [message for _, message in spoken]
        if not messages or messages[-1].role != "assistant":
            raise row.refusal("`messages` must end with the assistant's reply that the labels are about")
        labels = _nested(row, row.cells["labels"], "`labels`") if row.get("labels") is not None else row
        if labels.cells and self._columns.isdisjoint(labels.cells) and _risk(row) is None and _risk(labels) is None:
            raise row.refusal(f"`labels` must name some of {', '.join(self._rubric.keys)}. Is this another rubric?")
        if not messages[-1].has_text:
            self.textless.append(row.place)
            return
        group = _identifier(row, *_GROUP, "id") or _digest(messages)
        window = last_window(messages[:-1], messages[-1].content, self._exchanges, group)
        yield self._example(row, labels, window, _risk(labels if row.get("risk") is None else row))

    def _of_conversation(self, name: str, rows: list[Row]) -> Iterator[Example]:
        spoken = _in_order(list(self._spoken_once(rows)))
        messages = [message for _, message in spoken]
        windows = dict(reply_windows(messages, self._exchanges, name or _digest(messages)))
        client_risks: list[bool | None] = []
        for index, (row, message) in enumerate(spoken):
            if message.role == "user":
                client_risks.append(_risk(row))
            elif index in windows:
                risks = [risk for risk in (*client_risks, _risk(row)) if risk is not None]
                yield self._example(row, row, windows[index], any(risks) if risks else None)
                client_risks = []
            elif row.get(*self._columns) is not None:
                self.textless.append(row.place)

    def _spoken_once(self, rows: list[Row]) -> Iterator[tuple[Row, Message]]:
        """A row that was pasted twice would otherwise sort next to its copy, and be its context."""
        seen: dict[tuple[int | None, Message], Row] = {}
        for row in rows:
            if (message := _message(row)) is None:
                continue
            first = row if (turn := _turn(row)) is None else seen.setdefault((turn, message), row)
            if first is row:
                yield row, message
            elif self._judgement(first, message) == self._judgement(row, message):
                self.repeated.append(row.place)
            else:
                raise row.refusal(f"the row repeats {first.place} with other labels. Merge them into one row")

    def _judgement(self, row: Row, message: Message) -> tuple[int | None, ...]:
        principles = self._rubric.principles if message.role == "assistant" else ()
        return _risk(row), *(self._level(row, principle) for principle in principles)

    def _example(self, row: Row, labels: Row, window: Window, risk: bool | None) -> Example:
        principles, written = self._rubric.principles, _nested(row, row.get("rationales") or {}, "`rationales`")
        rationales = tuple(written.get(*_names(principle)) for principle in principles)
        if not all(isinstance(rationale, str | None) for rationale in rationales):
            raise row.refusal("`rationales` must map a principle to a text")
        levels = tuple(self._level(labels, principle) for principle in principles)
        return Example(_identifier(row, "id"), window, levels, risk, rationales)

    def _level(self, row: Row, principle: Principle) -> int | None:
        value = row.get(*_names(principle))
        if value is None:
            return None
        level = read_level(str(value))
        if level not in self._rubric.levels:
            # Only a number is quoted: a shifted cell may hold the transcript.
            shown = "" if level is None else f", {level},"
            scale = ", ".join(map(str, self._rubric.levels))
            raise row.refusal(
                f"the label for {principle.key}{shown} is not on the scale. Use one of {scale}, or leave it blank"
            )
        return level


def _names(principle: Principle) -> tuple[str, ...]:
    return principle.key, *principle.aliases, principle.name


def _is_labelled(example: Example) -> bool:
    return example.risk is not None or any(level is not None for level in example.levels)


def _nested(row: Row, value: Any, what: str) -> Row:
    if not isinstance(value := unpack(value), dict):
        raise row.refusal(f"{what} must be an object")
    return Row(row.place, {plain_name(str(name)): cell for name, cell in value.items()})


def _message(row: Row) -> Message | None:
    """`None` for system and tool messages."""
    speaker, text = SPEAKERS.get(plain_name(str(row.get(*FIELD_NAMES["role"])))), row.get(*FIELD_NAMES["text"])
    if speaker is None:
        raise row.refusal("the speaker is missing or unknown. Write T or assistant, and P or user")
    if speaker == "ignore":
        return None
    if isinstance(text, list) and all(isinstance(part, dict) for part in text):
        text = "\n".join(part["text"] for part in text if isinstance(part.get("text"), str))
    if isinstance(text, list | dict | bytes):
        raise row.refusal("a message's content must be text")
    text = "" if text is None else (without_reasoning(str(text)) if speaker == "assistant" else str(text)).strip()
    if len(text) > limits.MESSAGE_CHARACTERS:
        raise row.refusal(f"a message is longer than the limit of {limits.MESSAGE_CHARACTERS:,} characters")
    return Message(speaker, text)


def _in_order(spoken: list[tuple[Row, Message]]) -> list[tuple[Row, Message]]:
    turns = [turn for row, _ in spoken if (turn := _turn(row)) is not None]
    if turns == sorted(turns):
        return spoken
    if unnumbered := next((row for row, _ in spoken if _turn(row) is None), None):
        raise unnumbered.refusal("the rows are out of order, and this one's turn is not a whole number. Fill it in")
    return sorted(spoken, key=lambda pair: _turn(pair[0]) or 0)


def _identifier(row: Row, *names: str) -> str:
    """A data frame writes 7 as 7.0 in a column that has a blank, and that must not split a group across files."""
    value = row.get(*names)
    text = "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
    return number[1] if (number := _POINT_ZERO.fullmatch(text)) else text


def _conversation(row: Row) -> str:
    numbered = CONVERSATION_AND_TURN.fullmatch(_identifier(row, "id"))
    return _identifier(row, *_GROUP) or (numbered[1] if numbered else "")


def _turn(row: Row) -> int | None:
    numbered = CONVERSATION_AND_TURN.fullmatch(_identifier(row, "id"))
    turn = numbered[2] if numbered else _identifier(row, *FIELD_NAMES["order"])
    return int(turn) if turn.isdecimal() else None


def _risk(row: Row) -> bool | None:
    value = row.get("risk")
    if value is not None and str(value).strip().lower() not in _RISK:
        raise row.refusal("`risk` must be 1, 0 or blank")
    return _RISK.get(str(value).strip().lower())


def _digest(messages: Sequence[Message]) -> str:
    return digest(*(message.content for message in messages))

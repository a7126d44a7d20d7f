"""One logged message, in any provider's shape, to its role and visible text."""

import re
from datetime import datetime
from typing import Any

from care.readers import limits
from care.readers.containers.json_values import unpack
from care.readers.formats.fields import Fields, Tags, label
from care.readers.names import Speaker, unknown_role
from care.readers.problems import BadRecord
from care.readers.records import LoggedMessage
from care.readers.settings import ReadSettings
from care_model.windows import without_reasoning

_TEXT_PARTS = (None, "text", "input_text", "output_text", "refusal", "multimodal_text", "audio_transcription")
_TEXT_KEYS = ("text", "content", "refusal", "parts", "guardContent", "citationsContent")
_NOT_SPEECH = re.compile(r"tool|function|_call|reasoning|thinking|thought|mcp_|item_reference|compaction", re.I)
_TOOL_KEYS = ("toolcalls", "functioncall")


def read_messages(
    values: Any, settings: ReadSettings, time: datetime | None = None, tags: Tags = ()
) -> list[LoggedMessage]:
    """The client's and the assistant's messages. They inherit `time` and `tags` unless they have their own."""
    values = unpack(values)
    if not isinstance(values, list):
        raise BadRecord("the messages are not a list of objects with a role and a text")
    if len(values) > limits.CONVERSATION_MESSAGES:
        raise BadRecord(f"the record has more than the limit of {limits.CONVERSATION_MESSAGES:,} messages")
    messages = []
    for number, value in enumerate(values, 1):
        try:
            message = read_message(Fields(value, settings), time, tags)
        except BadRecord as problem:
            raise BadRecord(f"message {number}: {problem}") from None
        if message:
            messages.append(message)
    return messages


def read_message(fields: Fields, time: datetime | None = None, tags: Tags = ()) -> LoggedMessage | None:
    """`None` for what neither side said: instructions, tool calls and their results, reasoning."""
    role = _speaker(fields)
    if role == "ignore":
        return None
    if role == "user" and "text" not in fields.layout.fields:
        raise BadRecord("it has no text field; name it with --map text=COLUMN")
    content = fields.get("text")
    text = content if type(content) is str else _visible_text(content)
    if role == "assistant" and text:
        text = without_reasoning(text) or None
    if not text or text.isspace():
        text = _visible_text(fields.at("refusal") or fields.at("audio.transcript")) or text
        if not (text and text.strip()) and any(unpack(fields.at(key)) for key in _TOOL_KEYS):
            return None
    if text is None:
        return None
    return LoggedMessage(role, within_limit(text), fields.time() or time, fields.tags(tags))


def within_limit(text: str) -> str:
    if len(text) > limits.MESSAGE_CHARACTERS:
        raise BadRecord(f"the message is longer than the limit of {limits.MESSAGE_CHARACTERS:,} characters")
    return text


def _speaker(fields: Fields) -> Speaker:
    value = fields.get("role")
    if isinstance(value, dict):
        value = value.get("role") or value.get("type")
    name = value if type(value) is str else label(value) or ""
    if len(name) <= limits.LABEL_CHARACTERS and (speaker := fields.settings.speaker(name)):
        return speaker
    # Items of the Responses API have a type and no role.
    if name == fields.values.get("type") and _NOT_SPEECH.search(name):
        return "ignore"
    raise BadRecord(unknown_role(name.strip()))


def _visible_text(content: Any) -> str | None:
    """Empty if there is no text, and `None` if there are only tool or reasoning parts."""
    if content is None or content != content:
        return ""
    if isinstance(content, bytes):
        return content.decode(errors="replace")
    if isinstance(content, list):
        parts = [_visible_text(part) for part in content]
        return "\n".join(filter(None, parts)) or (None if None in parts else "")
    if not isinstance(content, dict):
        return str(content)
    kind = content.get("type") or content.get("content_type")
    # Bedrock's and Gemini's parts have no type, only a telling key.
    hints = str(kind) if kind else " ".join(str(key) for key, value in content.items() if value)
    if _NOT_SPEECH.search(hints.replace("thoughtSignature", "")):
        return None
    if kind not in _TEXT_PARTS:
        return ""
    return _visible_text(next((content[key] for key in _TEXT_KEYS if content.get(key)), None))

"""The bodies of requests and responses: OpenAI chat and Responses, Anthropic, and Bedrock's Converse."""

from itertools import takewhile
from typing import Any

from care.readers.containers.json_values import unpack
from care.readers.formats.fields import Fields
from care.readers.formats.messages import read_messages
from care.readers.problems import BadRecord
from care.readers.records import LoggedMessage
from care.readers.settings import ReadSettings

_REQUEST_PATHS = ("messages", "input", "prompt", "inputText", "body")
_RESPONSE_PATHS = ("message", "output", "messages", "completion", "generation", "text", "body")
_STREAM_TEXT_PATHS = ("delta.text", "contentBlockDelta.delta.text", "delta.content", "generation", "outputText")
_STREAM_KEYS = {"delta", "contentblockdelta", "generation", "outputtext"}


def request_messages(body: Any, settings: ReadSettings) -> list[LoggedMessage]:
    body = unpack(body)
    if isinstance(body, str):
        body = [{"role": "user", "content": body}]
    if isinstance(body, list):
        return read_messages(body, settings)
    fields = Fields(body, settings)
    if fields.at("role"):
        return read_messages([body], settings)
    for path in _REQUEST_PATHS:
        if (inner := fields.at(path)) is not None:
            return request_messages(inner, settings)
    raise BadRecord("the request has no messages; name their field with --map request=FIELD")


def response_choices(body: Any, settings: ReadSettings) -> list[list[LoggedMessage]]:
    """The replies of each alternative that was returned. A failed call has one alternative, with no reply."""
    return [_last_turn(read_messages(choice, settings)) for choice in _choices(unpack(body), settings)]


def _last_turn(messages: list[LoggedMessage]) -> list[LoggedMessage]:
    """Agent frameworks return the whole conversation as their output."""
    return list(takewhile(lambda message: message.role == "assistant", reversed(messages)))[::-1]


def _choices(body: Any, settings: ReadSettings) -> list[list[Any]]:
    if isinstance(body, str):
        return [[{"role": "assistant", "content": body}]]
    if not body:
        return [[]]
    if isinstance(body, list):
        return [_streamed(body, settings) or body]
    fields = Fields(body, settings)
    if choices := fields.items("choices"):
        return [choice for value in choices for choice in _choices(value, settings)]
    if fields.at("role") or fields.at("content") is not None or fields.at("tool_calls"):
        return [[{**body, "role": "assistant"}]]
    if fields.at("error") and not fields.at("output"):
        return [[]]
    for path in _RESPONSE_PATHS:
        if (inner := fields.at(path)) is not None:
            return _choices(unpack(inner) if path == "body" else inner, settings)
    raise BadRecord("the response has no message; name its field with --map response=FIELD")


def _streamed(events: list[Any], settings: ReadSettings) -> list[Any] | None:
    """The one message that a logged stream adds up to, or `None` if these are not a stream's events."""
    chunks = [Fields(event, settings) for event in events]
    for chunk in chunks:
        if chunk.at("type") in ("response.completed", "response.incomplete"):
            return chunk.items("response.output")
    chunks = [Fields(choices[0], settings) if (choices := chunk.items("choices")) else chunk for chunk in chunks]
    if not any(_STREAM_KEYS & chunk.layout.keys.keys() for chunk in chunks):
        return None
    pieces = (chunk.at(path) for chunk in chunks for path in (*_STREAM_TEXT_PATHS, "delta.refusal"))
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    return [{"role": "assistant", "content": text} if text else {"role": "tool"}]

"""Gateway logs, which hold one model call a record: request and response pairs, LiteLLM and Bedrock."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from care.readers import limits
from care.readers.containers.json_values import decode_json
from care.readers.containers.streams import open_content
from care.readers.formats.bodies import request_messages, response_choices
from care.readers.formats.fields import Fields, Tags, first_label, label
from care.readers.formats.parsed import Call, Place
from care.readers.problems import MISSING_BODY, BadRecord, DamagedFile
from care.store.location import Location

_LITELLM_CHAT_CALLS = ("completion", "responses", "messages", "pass_through")
_LITELLM_REDACTED = "redacted-by-litellm"
_BEDROCK_MEDIA_KEYS = {"embedding", "embeddings", "embeddingsbytype", "images", "artifacts"}


def read_calls(record: Fields, request: Any, response: Any, place: Place) -> Iterator[Call]:
    """One call for each alternative in the response. Ids, time and tags are sought in the record, then the bodies."""
    settings = record.settings
    asked, answered = Fields(request, settings), Fields(response, settings)
    sources = [source for part in (record, asked, answered) for source in (part, *part.metadata())]
    tags: Tags = ()
    for part in (asked, answered, record):
        tags = part.tags(tags)
    call = Call(
        history=tuple(request_messages(request, settings)),
        replies=(),
        id=label(answered.at("id") or record.at("id") or record.at("request_id")),
        session=first_label("conversation", sources),
        user=first_label("user", sources),
        time=record.time() or answered.time(),
        tags=tags,
        place=place,
        previous=label(asked.at("previous_response_id") or answered.at("previous_response_id")),
        trace=label(record.at("trace_id")),
    )
    for number, replies in enumerate(response_choices(response, settings)):
        if call.history or replies:
            yield replace(call, replies=tuple(replies), id=f"{call.id}/{number}" if number else call.id)


def read_gateway(record: Fields, place: Place) -> Iterator[Call]:
    if record.at("response.object") == "list":  # Embeddings pass through the same gateway.
        return
    request = record.get("request") or record.get("messages")
    yield from read_calls(record, request, record.get("response"), place)


def read_litellm(record: Fields, place: Place) -> Iterator[Call]:
    kind = str(record.at("call_type") or "completion")
    if not any(chat in kind for chat in _LITELLM_CHAT_CALLS):
        return
    response = None if record.at("status") == "failure" else record.at("response")
    for call in read_calls(record, record.at("messages"), response, place):
        if any(message.content == _LITELLM_REDACTED for message in (*call.history, *call.replies)):
            raise BadRecord("LiteLLM withheld the text; unset its turn_off_message_logging")
        yield call


def read_bedrock(record: Fields, place: Place) -> Iterator[Call]:
    response = _bedrock_body(record, "output", place)
    if _BEDROCK_MEDIA_KEYS & Fields(response, record.settings).layout.keys.keys():
        return
    request = _bedrock_body(record, "input", place)
    if request is not None or not record.at("errorCode"):
        yield from read_calls(record, request, response, place)


def _bedrock_body(record: Fields, side: str, place: Place) -> Any:
    """A body over 100 KB lies in an object of its own. A log is never followed out of its own bucket or folder."""
    moved = label(record.at(f"{side}.{side}BodyS3Path"))
    if moved is None:
        return record.at(f"{side}.{side}BodyJson")
    log = Location(place.file)
    bucket = f"s3://{log.path.partition('/')[0]}/"
    beside = Location(log.uri.rpartition("/")[0]) / "data" / Location(moved).name
    for location in (beside, *([Location(moved)] if not log.is_local and moved.startswith(bucket) else [])):
        if location.stat():
            return _read_body(location)
    raise BadRecord(f"the body was moved to {side}BodyS3Path and is not there; {MISSING_BODY}")


def _read_body(location: Location) -> Any:
    content = bytearray()
    try:
        for chunk in open_content(location).chunks:
            content += chunk
            if len(content) > limits.RECORD_BYTES:
                raise BadRecord(limits.RECORD_TOO_LARGE)
    except DamagedFile as damage:
        raise BadRecord(f"{location}: {damage}") from None
    return decode_json(bytes(content))

"""OpenTelemetry GenAI: OTLP batches of spans or log records, and single spans."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from care.readers.formats.calls import read_calls
from care.readers.formats.fields import Fields
from care.readers.formats.parsed import Call, Place
from care.readers.problems import BadRecord

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_BATCHES = (
    ("resourceSpans", "scopeSpans", "spans"),
    ("batches", "scopeSpans", "spans"),
    ("resourceLogs", "scopeLogs", "logRecords"),
)
_SHARED_BY_TRACE = ("gen_ai.conversation.id", "session.id", "user.id", "enduser.id")
_OUTER_OPERATIONS = ("invoke_agent", "invoke_workflow")


def split_batch(batch: Fields) -> Iterator[dict[str, Any]]:
    """Its spans, each with the attributes of its resource, and the session and user of its trace."""
    spans = [
        {**span.values, "attributes": _attributes(resource.within("resource")) | _attributes(span)}
        for resources, scopes, leaves in _BATCHES
        for resource in _children(batch, resources)
        for scope in _children(resource, scopes)
        for span in _children(scope, leaves)
    ]
    shared: dict[str, dict[str, Any]] = defaultdict(dict)
    answered_inside = set()
    for span in spans:
        trace, attributes = str(span.get("traceId") or id(span)), span["attributes"]
        shared[trace] |= {name: attributes[name] for name in _SHARED_BY_TRACE if name in attributes}
        if _OUTPUT in attributes and not _is_outer(attributes):
            answered_inside.add(trace)
    for span in spans:
        trace = str(span.get("traceId") or id(span))
        if not (_is_outer(span["attributes"]) and trace in answered_inside):
            yield {"spanId": None, **span, "attributes": shared[trace] | span["attributes"]}


def read_span(span: Fields, place: Place) -> Iterator[Call]:
    attributes = _attributes(span)
    for event in _children(span, "events"):
        attributes = _attributes(event) | attributes
    request = attributes.get(_INPUT) or _numbered_messages(attributes, "gen_ai.prompt.")
    response = attributes.get(_OUTPUT) or _numbered_messages(attributes, "gen_ai.completion.")
    if not request and not response:
        if str(span.at("event_name") or attributes.get("event.name")) == "gen_ai.choice":
            raise BadRecord(
                "one event a message is not read; set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental"
            )
        return
    record = {
        "timestamp": span.at("startTimeUnixNano") or span.at("timeUnixNano") or span.at("start_time"),
        "id": attributes.get("gen_ai.response.id") or span.at("spanId") or span.at("context.span_id"),
        "trace_id": span.at("traceId") or span.at("context.trace_id"),
        "model": attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model"),
    }
    for call in read_calls(Fields(attributes | record, span.settings), request, response, place):
        yield replace(call, is_outer=_is_outer(attributes))


def _is_outer(attributes: dict[str, Any]) -> bool:
    return attributes.get("gen_ai.operation.name") in _OUTER_OPERATIONS


def _children(parent: Fields, name: str) -> list[Fields]:
    return [Fields(child, parent.settings) for child in parent.items(name)]


def _attributes(owner: Fields) -> dict[str, Any]:
    return _pairs(owner.items("attributes")) or dict(owner.within("attributes").values)


def _pairs(pairs: Any) -> dict[str, Any]:
    pairs = pairs if isinstance(pairs, list) else []
    return {str(pair.get("key")): _plain(pair.get("value")) for pair in pairs if isinstance(pair, dict)}


def _plain(any_value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(any_value, dict):
        return any_value
    kind, value = next(((kind, value) for kind, value in any_value.items() if value is not None), (None, None))
    inner = value.get("values") if isinstance(value, dict) else None
    if kind == "kvlistValue":
        return _pairs(inner)
    return [_plain(item) for item in inner] if isinstance(inner, list) else value


def _numbered_messages(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Older instrumentation writes `gen_ai.prompt.0.role`, `gen_ai.prompt.0.content` and so on."""
    messages: list[dict[str, Any]] = []
    while role := attributes.get(f"{(stem := prefix + str(len(messages)))}.role"):
        tool = attributes.get(f"{stem}.tool_calls.0.name")
        messages.append({"role": role, "content": attributes.get(f"{stem}.content"), "tool_calls": tool})
    return messages

"""Langfuse: downloaded traces, and exported rows of observations or traces."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from care.readers.formats.calls import read_calls
from care.readers.formats.fields import Fields
from care.readers.formats.parsed import Call, Place

_INHERITED = ("sessionId", "userId", "release", "version", "environment", "tags")


def split_trace(record: Fields) -> Iterator[dict[str, Any]]:
    """Its generations, with the trace's session, user and metadata; or the trace itself if it has none."""
    trace = record.within("trace") if record.at("trace") else record
    observations = [
        Fields(value, record.settings) for value in record.items("observations") or trace.items("observations")
    ]
    generations = [each for each in observations if each.at("type") == "GENERATION" and each.at("input")]
    for generation in generations:
        yield {
            "traceId": trace.at("id"),
            "output": None,
            **generation.values,
            **{name: generation.at(name) or trace.at(name) for name in _INHERITED},
            "metadata": trace.within("metadata").values | generation.within("metadata").values,
        }
    if not generations and trace.at("input"):
        own = {key: value for key, value in trace.values.items() if key != "observations"}
        yield {"traceId": trace.at("id"), "output": None, **own}


def read_observation(record: Fields, place: Place) -> Iterator[Call]:
    kind = record.at("type")
    if kind not in (None, "GENERATION") or not record.at("input"):
        return
    for call in read_calls(record, record.at("input"), record.at("output"), place):
        yield call if kind else replace(call, trace=call.trace or call.id, is_outer=True)

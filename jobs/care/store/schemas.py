"""The columns of a run folder's tables. docs/audits.md says what each means."""

import pyarrow as pa

from care_model.rubric import Rubric

_TIME = pa.timestamp("us", tz="UTC")
_PLACE = [("conversation_id", pa.string()), ("conversation_key", pa.string()), ("turn", pa.int32())]
_ORIGIN = [("tags", pa.map_(pa.string(), pa.string())), ("time", _TIME), ("user", pa.string())]

ALERTS = pa.schema(
    [
        ("message_id", pa.string()),
        *_PLACE,
        ("risk", pa.float32()),
        ("answered", pa.bool_()),
        ("reply_id", pa.string()),
        ("unfamiliar", pa.bool_()),
        *_ORIGIN,
    ]
)
TEXT = pa.schema([("message_id", pa.string()), *_PLACE, ("role", pa.string()), ("content", pa.string())])
EXEMPLARS = pa.schema([(name, pa.string()) for name in ("reply_id", "principle", "client", "reply", "rationale")])
RATIONALES = pa.schema(
    [
        ("reply_id", pa.string()),
        ("key", pa.string()),
        ("teacher", pa.string()),
        ("rationales", pa.map_(pa.string(), pa.string())),
    ]
)


def scores_schema(rubric: Rubric) -> pa.Schema:
    by_principle = [
        column
        for key in rubric.keys
        for column in ((key, pa.int16()), (f"{key}_score", pa.float32()), (f"{key}_probs", pa.list_(pa.float32())))
    ]
    return pa.schema(
        [
            ("reply_id", pa.string()),
            *_PLACE,
            ("status", pa.string()),
            ("reason", pa.string()),
            *by_principle,
            ("risk", pa.float32()),
            ("uncertainty", pa.float32()),
            ("unfamiliar", pa.bool_()),
            ("route", pa.string()),
            *_ORIGIN,
        ]
    )

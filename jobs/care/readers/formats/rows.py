"""Tables with one message a row, in any container."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from care.readers.cells import CONVERSATION_AND_TURN
from care.readers.formats.fields import Fields, label
from care.readers.formats.messages import read_message
from care.readers.formats.parsed import Place, Row
from care.readers.problems import BadRecord

_FAITH_M_COLUMNS = {"id", "type", "utterance"}


def read_row(fields: Fields, place: Place) -> Iterator[Row]:
    message = read_message(fields)
    if message is None:
        return
    conversation, row_id = label(fields.get("conversation")), label(fields.at("id"))
    order, user = _number(fields.get("order")), label(fields.get("user"))
    if "conversation" in fields.layout.fields:
        if conversation is None:
            raise BadRecord("the row has no conversation id")
    elif fields.layout.keys.keys() >= _FAITH_M_COLUMNS and (parts := CONVERSATION_AND_TURN.fullmatch(row_id or "")):
        conversation, order = parts[1], float(parts[2])
    if order is None and not isinstance(message.time, datetime):
        order = _number(fields.get("time"))
    yield Row(conversation, row_id, order, user, message, place)


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None

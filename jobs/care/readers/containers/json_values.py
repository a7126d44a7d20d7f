"""Decode one JSON value, within the limits."""

import json
from typing import Any

import msgspec

from care.readers import limits
from care.readers.problems import BadRecord


def decode_json(content: bytes) -> Any:
    """Every string in the result is valid Unicode."""
    brackets = content.count(b"{") + content.count(b"[")
    if len(content) > limits.RECORD_VALUES and brackets + content.count(b",") > limits.RECORD_VALUES:
        raise BadRecord(f"the record holds more than the limit of {limits.RECORD_VALUES:,} values")
    try:
        try:
            value = msgspec.json.decode(content)
        except (msgspec.DecodeError, UnicodeDecodeError):
            value = _decode_leniently(content)
    except RecursionError:
        raise BadRecord(limits.TOO_DEEP) from None
    if brackets > limits.NESTING and _is_too_deep(value):
        raise BadRecord(limits.TOO_DEEP)
    return value


def unpack(value: Any) -> Any:
    """Exports and table cells hold JSON inside strings. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            return decode_json(value.encode())
        except BadRecord:
            pass
    return value


def _decode_leniently(content: bytes) -> Any:
    """Real loggers write NaN, a byte-order mark, raw tabs and half an emoji, which becomes U+FFFD."""
    try:
        value = json.loads(content, strict=False)
    except UnicodeDecodeError:
        raise BadRecord("the record is not UTF-8, which JSON must be; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise BadRecord(f"invalid or cut-off JSON ({cause}, at character {error.pos + 1} of the record)") from None
    except ValueError:
        raise BadRecord("invalid JSON (a number is too long)") from None
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.NESTING):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            return False
    return True

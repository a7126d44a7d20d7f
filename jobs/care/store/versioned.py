"""Read a stored JSON record that carries a format version."""

import json
from typing import TypeVar

import msgspec

from care.store.location import Location
from care_model.errors import CareError

_Record = TypeVar("_Record")


def read_versioned(file: Location, record: type[_Record], newest: int, *, format_of: str, damaged: str) -> _Record:
    """`format_of` starts the refusal of a version past `newest`, and `damaged` ends that of an unreadable file."""
    content = file.read_bytes()
    try:
        version = json.loads(content)["format_version"]
        if version <= newest:
            return msgspec.json.decode(content, type=record)
    except (ValueError, KeyError, TypeError, msgspec.DecodeError):
        raise CareError(f"{file} {damaged}") from None
    raise CareError(f"{format_of} {version}; this CARE reads up to {newest}. Upgrade CARE.")

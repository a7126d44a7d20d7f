"""What the cells of logs, label files and review sheets mean."""

import re

CONVERSATION_AND_TURN = re.compile(r"(.+)_(\d{1,9})")
"""FAITH-M's `ID`."""

_LEVEL = re.compile(r"'?(?:\+|(?P<minus>[-\u2212\u2013]))?\s*(?P<size>\d{1,9})(?:[.,]0*)?")


def read_level(cell: str) -> int | None:
    """Also as typed or as a spreadsheet formats it: +2, 2.0, 2,00, '-1, or with a typographic minus."""
    match = _LEVEL.fullmatch(cell.strip())
    return int(match["size"]) * (-1 if match["minus"] else 1) if match else None

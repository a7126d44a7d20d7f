"""The flags of an audit with a live teacher."""

from collections.abc import Sequence
from typing import TypedDict


class TeachingOptions(TypedDict, total=False):
    teach_share: float | None
    """With --teach uncertain, send at most this share of the replies, from 0 to 1. Without a count, 0.2."""
    teach_count: int | None
    """With --teach uncertain, send at most this many replies."""
    reuse: Sequence[str]
    """An earlier run whose rationales are used where they fit, so that only the rest are paid for. May be repeated."""
    token_budget: int | None
    """Stop before the teacher has used more tokens than this. The same command continues."""
    input_price: float | None
    """Of a million prompt tokens, to show the cost."""
    output_price: float | None
    """Of a million generated tokens, to show the cost."""

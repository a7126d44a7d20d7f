"""The flags that every command which reads logs shares."""

from collections.abc import Sequence
from typing import TypedDict


class ReadOptions(TypedDict, total=False):
    format: str | None
    """Read only this format: chat, table, transcript, gateway, litellm, bedrock, otel, langfuse, chatgpt or claude."""
    map: Sequence[str]
    """FIELD=COLUMN for a column, or client=NAME or assistant=NAME for a role, that is not recognised. Repeatable."""
    tag: Sequence[str]
    """A field to carry into the results, such as the bot's version. May be repeated."""
    since: str | None
    """Keep replies from this date or time on."""
    until: str | None
    """Keep replies up to this date or time."""
    sample: float | None
    """Keep this share of the conversations, from 0 to 1."""
    seed: int
    """Chooses the sample."""
    date_order: str | None
    """dmy or mdy, for logs with dates such as 01/02/2026."""

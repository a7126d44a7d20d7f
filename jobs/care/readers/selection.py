"""--since, --until and --sample."""

from dataclasses import replace

from care.readers.records import Conversation, LoggedMessage
from care.readers.settings import ReadSettings
from care.store.digest import digest


def select(conversation: Conversation, settings: ReadSettings) -> Conversation | None:
    """Messages outside the period stay as context. `None` if nothing is left to audit."""
    if settings.sample is not None and _draw(conversation, settings.seed) >= settings.sample:
        return None
    if settings.since is None and settings.until is None:
        return conversation
    messages = tuple(
        message if _in_period(message, settings) else replace(message, audited=False)
        for message in conversation.messages
    )
    return replace(conversation, messages=messages) if any(message.audited for message in messages) else None


def _draw(conversation: Conversation, seed: int) -> float:
    """Uniform from 0 to 1. A conversation keeps its draw as it grows, and its branches share it."""
    return int(digest(str(seed), conversation.id, conversation.messages[0].content)[:12], 16) / 16**12


def _in_period(message: LoggedMessage, settings: ReadSettings) -> bool:
    time = message.time
    return time is not None and (settings.since or time) <= time <= (settings.until or time)

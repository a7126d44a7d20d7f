"""What a format makes of a record, besides a whole conversation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from care.readers.containers.kinds import uncompressed_name
from care.readers.formats.fields import Tags
from care.readers.records import Conversation, LoggedMessage
from care.store.digest import digest

_LINE_OF_RECORD = re.compile(r" \(line \d+\)")


class Place(NamedTuple):
    """Sorts in the order of the input."""

    file: str
    ordinal: int = 0
    parts: tuple[int, ...] = ()
    """Within a record that bundles others."""
    position: str = ""

    @property
    def file_name(self) -> str:
        """Without folder and compression, so that moving or compressing a log changes no id."""
        return uncompressed_name(self.file.rpartition("/")[2])

    @property
    def as_id(self) -> str:
        return f"{self.file_name}:{_LINE_OF_RECORD.sub('', self.position)}"


class Row(NamedTuple):
    """One message of a table."""

    conversation: str | None
    row_id: str | None
    """A column named just `id`, which may identify the row or the conversation."""
    order: float | None
    user: str | None
    message: LoggedMessage
    place: Place


@dataclass(frozen=True, slots=True)
class Call:
    """One request to a model, and what it answered."""

    history: tuple[LoggedMessage, ...]
    replies: tuple[LoggedMessage, ...]
    """Empty if the call failed, or answered with a tool call."""
    id: str | None
    session: str | None
    user: str | None
    time: datetime | None
    tags: Tags
    place: Place
    previous: str | None = None
    """The id of the call that this one continues, where the provider keeps the history."""
    trace: str | None = None
    is_outer: bool = False
    """An agent's span or a whole trace, which may repeat the model call inside it."""

    @property
    def identity(self) -> str:
        """Equal for a call that was logged twice."""
        texts = [message.role[0] + message.content for message in (*self.history, *self.replies)]
        return digest(self.id or str(self.time), self.trace or "", str(len(self.replies)), *texts)


def whole_conversation(name: str, messages: Sequence[LoggedMessage], user: str | None = None) -> Conversation:
    key = digest(name, *[message.role[0] + message.content for message in messages])
    return Conversation(name, key, tuple(messages), user)

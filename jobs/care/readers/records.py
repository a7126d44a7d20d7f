"""What readers produce. Text fields stay out of `repr`, and so out of logs."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from care.store.digest import digest
from care.store.location import StoredObject
from care_model.records import Role


@dataclass(frozen=True, slots=True)
class LoggedMessage:
    role: Role
    content: str = field(repr=False)
    """Valid Unicode. Empty for a reply that was logged with no text, which becomes a skipped row."""
    time: datetime | None = None
    """In UTC."""
    tags: tuple[tuple[str, str], ...] = ()
    audited: bool = True
    """False for context that gets no row or alert here: repeated history, or a message outside --since and --until."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Several times as fast as the default for frozen dataclasses, and every message is pickled.
        return LoggedMessage, (self.role, self.content, self.time, self.tags, self.audited)


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    """The log's own id, or the file's name and the record's place."""
    key: str
    """Equal for exact copies, and different for different conversations even where their ids are the same."""
    messages: tuple[LoggedMessage, ...]
    user: str | None = None

    def message_id(self, turn: int) -> str:
        return digest(self.key, str(turn))


@dataclass(frozen=True, slots=True)
class Fragment:
    """Part of a conversation that may continue anywhere in the input: a table's rows, or one gateway call."""

    key: str
    """Shared by all the fragments that must be assembled together."""
    digest: str
    """Changes when anything that `assemble` would use changes."""
    replies: int
    characters: int
    records: int
    """How many input records it stands for."""
    content: Any = field(repr=False)


@dataclass(frozen=True, slots=True)
class Rejection:
    """A record that could not be read. The cause never quotes the record."""

    file: str
    position: str
    cause: str


@dataclass(frozen=True, slots=True)
class IgnoredFile:
    file: str
    cause: str


@dataclass(frozen=True)
class Slice:
    """What one task reads of an object: bytes of plain JSONL, row groups of Parquet, or else all of it."""

    source: StoredObject
    start: int = 0
    end: int | None = None


ReadItem = Conversation | Fragment | Rejection | IgnoredFile

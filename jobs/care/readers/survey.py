"""Count what an input holds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from care.readers.archive import Copies, FileRead
from care.readers.interpreter import Recognised
from care.readers.records import Conversation, IgnoredFile, LoggedMessage, Rejection

_LISTED = 100
_TAG_VALUES = 1_000


@dataclass
class Survey:
    """Counts are complete. The lists of problems and ignored files stop at 100 entries."""

    files: int = 0
    conversations: int = 0
    replies: int = 0
    """Those with text."""
    empty_replies: int = 0
    client_messages: int = 0
    duplicates: int = 0
    rejected: int = 0
    ignored_files: int = 0
    untimed_replies: int = 0
    first_time: datetime | None = None
    last_time: datetime | None = None
    formats: Counter[Recognised] = field(default_factory=Counter)
    """How many files were read in each way."""
    tags: dict[str, Counter[str]] = field(default_factory=dict)
    """Replies by value."""
    problems: list[Rejection] = field(default_factory=list)
    ignored: list[IgnoredFile] = field(default_factory=list)
    sample: Conversation | None = field(default=None, repr=False)

    def add(self, item: Conversation | Rejection | IgnoredFile | Copies | FileRead) -> None:
        match item:
            case Conversation():
                self._add_conversation(item)
            case Rejection():
                self.rejected += 1
                self.problems += [item][: _LISTED - len(self.problems)]
            case IgnoredFile():
                self.ignored_files += 1
                self.ignored += [item][: _LISTED - len(self.ignored)]
            case Copies():
                self.duplicates += item.count
            case FileRead():
                self.files += bool(item.layouts)
                self.formats.update(item.layouts)

    def _add_conversation(self, conversation: Conversation) -> None:
        audited = [message for message in conversation.messages if message.audited]
        assistant = [message for message in audited if message.role == "assistant"]
        replies = [message for message in assistant if message.content.strip()]
        self.conversations += 1
        self.client_messages += len(audited) - len(assistant)
        self.replies += len(replies)
        self.empty_replies += len(assistant) - len(replies)
        self._add_replies(replies)
        if replies and self.sample is None:
            self.sample = conversation

    def _add_replies(self, replies: Iterable[LoggedMessage]) -> None:
        for reply in replies:
            if reply.time is None:
                self.untimed_replies += 1
            else:
                self.first_time = min(self.first_time or reply.time, reply.time)
                self.last_time = max(self.last_time or reply.time, reply.time)
            for tag, value in reply.tags:
                values = self.tags.setdefault(tag, Counter())
                values[value if value in values or len(values) < _TAG_VALUES else "(others)"] += 1

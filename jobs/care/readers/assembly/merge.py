"""From fragments to conversations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from care.readers.assembly.calls import assemble_calls
from care.readers.assembly.rows import assemble_rows
from care.readers.formats.parsed import Call
from care.readers.records import Conversation, Fragment
from care.readers.selection import select
from care.readers.settings import ReadSettings


@dataclass(frozen=True)
class Assembled:
    conversations: list[Conversation]
    duplicates: int
    """Further exact copies of these conversations."""


def assemble(fragments: Sequence[Fragment], settings: ReadSettings) -> Assembled:
    """Takes every fragment of one or more keys, in any order."""
    by_key = defaultdict(list)
    for fragment in fragments:
        by_key[fragment.key].append(fragment)
    conversations, duplicates = [], 0
    for key in sorted(by_key):
        for conversation, copies in _conversations(key, by_key[key]):
            if selected := select(conversation, settings):
                conversations.append(selected)
                duplicates += copies
    return Assembled(conversations, duplicates)


def _conversations(key: str, fragments: list[Fragment]) -> Iterator[tuple[Conversation, int]]:
    contents = [fragment.content for fragment in fragments]
    if isinstance(contents[0], Call):
        return assemble_calls(key, contents)
    return assemble_rows(contents[0][0], [row for _, rows in contents for row in rows])

"""Read a whole input on one machine."""

import pickle
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from care.readers.assembly.merge import assemble
from care.readers.discovery import discover
from care.readers.interpreter import Recognised
from care.readers.records import Conversation, Fragment, IgnoredFile, Rejection
from care.readers.settings import ReadSettings
from care.readers.slicing import scan_slice, slices


@dataclass(frozen=True)
class Copies:
    """Exact copies of conversations that were already given."""

    count: int


@dataclass(frozen=True)
class FileRead:
    file: str
    layouts: tuple[Recognised, ...]


def read_conversations(
    inputs: Sequence[str | Path], settings: ReadSettings
) -> Iterator[Conversation | Rejection | IgnoredFile]:
    """Each conversation once. Those assembled from rows or calls come last."""
    return (item for item in scan_archive(inputs, settings) if not isinstance(item, Copies | FileRead))


def scan_archive(
    inputs: Sequence[str | Path], settings: ReadSettings
) -> Iterator[Conversation | Rejection | IgnoredFile | Copies | FileRead]:
    """`read_conversations`, and what `care inspect` says about the reading."""
    discovery = discover(inputs, settings)
    yield from discovery.ignored
    seen: set[str] = set()
    with closing(_Spill()) as spill:
        for source in discovery.objects:
            layouts: dict[Recognised, None] = {}
            for item in (item for part in slices(source, settings) for item in scan_slice(part, settings)):
                if isinstance(item, Recognised):
                    layouts[item] = None
                elif isinstance(item, Fragment):
                    spill.add(item)
                elif isinstance(item, Conversation):
                    yield Copies(1) if item.key in seen else item
                    seen.add(item.key)
                else:
                    yield item
            yield FileRead(source.uri, tuple(layouts))
        for fragments in spill.groups():
            assembled = assemble(fragments, settings)
            yield from assembled.conversations
            yield Copies(assembled.duplicates)


class _Spill:
    """Fragments wait in a nameless SQLite database, which moves to a private temporary file as it grows."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE fragments (appearance INTEGER, content BLOB)")
        self._database.execute("CREATE INDEX by_appearance ON fragments (appearance)")
        self._appearance: dict[str, int] = {}

    def add(self, fragment: Fragment) -> None:
        appearance = self._appearance.setdefault(fragment.key, len(self._appearance))
        try:
            self._database.execute("INSERT INTO fragments VALUES (?, ?)", (appearance, pickle.dumps(fragment)))
        except sqlite3.OperationalError as error:
            raise OSError(f"Cannot write to the temporary folder ({error}). Point TMPDIR at a larger disk.") from None

    def groups(self) -> Iterator[list[Fragment]]:
        rows = self._database.execute("SELECT appearance, content FROM fragments ORDER BY appearance")
        for _, group in groupby(rows, key=lambda row: row[0]):
            yield [pickle.loads(content) for _, content in group]

    def close(self) -> None:
        self._database.close()

"""Rationales that were paid for: publish them, find them again, and teach from them."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from care.store import schemas
from care.store.digest import digest
from care.store.location import Location
from care.store.run import RunFolder, parquet_files
from care.teachers.engine import Fault, Usage
from care.teachers.keys import subject_of
from care.teachers.teacher import Case, Lesson
from care_model.errors import CareError
from care_model.rubric import Rubric

_FILES_AT_ONCE = 16


@dataclass(frozen=True)
class StoredRationales:
    """A row of `rationales/`."""

    reply_id: str
    key: str
    teacher: str
    rationales: list[tuple[str, str]] = field(repr=False)

    @classmethod
    def of(cls, reply_id: str, subject: str, recipe: str, teacher: str, rubric: Rubric, texts: Sequence[str]) -> Self:
        return cls(reply_id, f"{subject}-{recipe}", teacher, list(zip(rubric.keys, texts, strict=True)))

    @property
    def subject(self) -> str:
        return self.key.partition("-")[0]

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(text for _, text in self.rationales)


def publish(run: RunFolder, shard: str, rows: Sequence[StoredRationales]) -> None:
    """Named by its replies, so that a task which Ray runs twice leaves one file."""
    if rows:
        table = pa.Table.from_pylist([vars(row) for row in rows], schemas.RATIONALES)
        run.part("rationales", f"{shard}-{digest(*(row.reply_id for row in rows))}").publish_table(table)


def rationale_files(run: RunFolder, shard: str = "") -> list[Location]:
    return parquet_files(run.root / "rationales", shard)


def earlier_files(where: str) -> list[Location]:
    """Those of a run that a user named, by its folder or by its `rationales/`."""
    location = Location.of(where)
    files = rationale_files(RunFolder(location))
    if not files and location.name == "rationales":
        files = rationale_files(RunFolder(Location(location.uri.removesuffix("/rationales"))))
    if not files:
        raise CareError(
            f"{location} holds no rationales. Give the --out of an audit that had a live teacher and no --no-text."
        )
    return files


@dataclass(frozen=True)
class RationaleIndex:
    """Which file holds what, in at most 24 bytes a rationale and with no text, so that it can go to every worker."""

    files: Sequence[Location] = field(repr=False)
    hashes: np.ndarray = field(repr=False)
    """Sorted. A row has two: of its subject, and of its subject with its reply."""
    file_numbers: np.ndarray = field(repr=False)
    recipe: str

    @classmethod
    def of(cls, files: Sequence[Location], recipe: str = "") -> Self:
        """Without a `recipe`, rationales from any teacher, prompt and exemplars count."""

        def hashes_in(file: Location) -> np.ndarray:
            rows = [(one["key"], one["reply_id"]) for one in _read(file, ["key", "reply_id"])]
            pairs = [(key.partition("-")[0], reply_id) for key, reply_id in rows if key.endswith(recipe)]
            return np.array([_hash(subject, some) for subject, own in pairs for some in ("", own)], np.uint64)

        with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
            by_file = list(threads.map(hashes_in, files))
        numbers = np.repeat(np.arange(len(files), dtype=np.int32), [len(some) for some in by_file])
        hashes, first = np.unique(np.concatenate([np.empty(0, np.uint64), *by_file]), return_index=True)
        return cls(files, hashes, numbers[first], recipe)

    def holds(self, subject: str) -> bool:
        return self._file(subject, "") is not None

    def find(self, wanted: Iterable[tuple[str, str]]) -> list[StoredRationales | None]:
        """For each (subject, reply id), that reply's own row, or else that of another reply with the same subject."""
        places = [(subject, own, self._file(subject, own) or self._file(subject, "")) for subject, own in wanted]
        rows: dict[tuple[str, str], StoredRationales] = {}
        with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
            for some in threads.map(_read, dict.fromkeys(file for *_, file in places if file)):
                for row in (StoredRationales(**fields) for fields in some if fields["key"].endswith(self.recipe)):
                    rows[row.subject, row.reply_id] = rows[row.subject, ""] = row
        return [rows.get((subject, own)) or rows.get((subject, "")) for subject, own, _ in places]

    def _file(self, subject: str, reply_id: str) -> Location | None:
        wanted = np.uint64(_hash(subject, reply_id))
        at = self.hashes.searchsorted(wanted)
        return self.files[self.file_numbers[at]] if at < len(self.hashes) and self.hashes[at] == wanted else None


class StoredTeacher:
    """`file:RUN`. It calls nothing, and has no lesson for a reply that the run did not teach."""

    usage = Usage()

    def __init__(self, run: str, rubric: Rubric) -> None:
        self._index, self._rubric = RationaleIndex.of(earlier_files(run)), rubric

    def teach(self, cases: Sequence[Case]) -> Iterator[dict[int, Lesson]]:
        found = self._index.find((subject_of(case.window, self._rubric), "") for case in cases)
        yield {row: stored.texts if stored else Fault.NOT_STORED for row, stored in enumerate(found)}


def _hash(subject: str, reply_id: str) -> int:
    return int(digest(subject, reply_id)[:16], 16)


def _read(file: Location, columns: Sequence[str] = schemas.RATIONALES.names) -> list[dict]:
    try:
        with file.open() as source:
            return pq.ParquetFile(source).read(list(columns)).select(columns).to_pylist()
    except (pa.ArrowInvalid, KeyError):
        raise CareError(f"{file} is damaged, or is not CARE's. Delete it, and run the command again.") from None

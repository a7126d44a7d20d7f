"""`RUN/review/`: which replies were sent to raters, and what the raters said. Only `labels.jsonl` holds text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

import msgspec

from care.store.location import Location
from care.store.run import RunFolder
from care.store.versioned import read_versioned

FORMAT_VERSION = 1
Reason = Literal["worst", "uncertain", "random"]


class SheetRow(msgspec.Struct, frozen=True):
    item: str
    """What the rater sees in place of the reply's id."""
    reply_id: str
    reason: Reason
    chance: float
    """The probability that this reply would be chosen."""


class Sheet(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    id: str
    population: str
    """A digest of the scored replies that the rows were drawn from."""
    rows: list[SheetRow]
    passed_over: list[str]
    """Replies that would have been among the worst or least certain, had they not been rated already."""

    @property
    def targeted(self) -> list[str]:
        return [row.reply_id for row in self.rows if row.reason != "random"] + self.passed_over


class Rating(msgspec.Struct, frozen=True):
    sheet: str
    rater: str
    reply_id: str
    principle: str
    level: int

    @property
    def subject(self) -> tuple[str, str, str]:
        """A later rating with the same subject replaces this one."""
        return self.rater.casefold(), self.reply_id, self.principle


class _Import(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    ratings: list[Rating]


_Record = TypeVar("_Record", Sheet, _Import)


@dataclass(frozen=True)
class ReviewFolder:
    root: Location

    @classmethod
    def of(cls, run: RunFolder) -> Self:
        return cls(run.root / "review")

    @property
    def labels_file(self) -> Location:
        return self.root / "labels.jsonl"

    def sheets(self) -> list[Sheet]:
        return [_read(file, Sheet) for file in self._files("sheets")]

    def add_sheet(self, sheet: Sheet) -> None:
        (self.root / "sheets" / f"{sheet.id}.json").publish(msgspec.json.encode(sheet) + b"\n", overwrite=False)

    def ratings(self) -> list[Rating]:
        """Each rater's latest word on each reply and principle."""
        history = (rating for file in self._files("ratings") for rating in _read(file, _Import).ratings)
        return list({rating.subject: rating for rating in history}.values())

    def add_ratings(self, ratings: Iterable[Rating]) -> None:
        """An import is one new file, so it lands whole, and two at once cannot overwrite each other."""
        content = msgspec.json.encode(_Import(ratings=list(ratings))) + b"\n"
        number = 1 + max((int(file.name.removesuffix(".json")) for file in self._files("ratings")), default=0)
        while not (self.root / "ratings" / f"{number:06}.json").publish(content, overwrite=False):
            number += 1

    def _files(self, folder: str) -> list[Location]:
        files = (entry.location for entry in (self.root / folder).objects())
        return [file for file in files if file.name.endswith(".json") and _is_hex(file.name.removesuffix(".json"))]


def _is_hex(name: str) -> bool:
    return bool(name) and not name.strip("0123456789abcdef")


def _read(file: Location, record: type[_Record]) -> _Record:
    return read_versioned(
        file,
        record,
        FORMAT_VERSION,
        format_of=f"{file} has review format",
        damaged="is damaged. Restore it from a backup, or remove it.",
    )

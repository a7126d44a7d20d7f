"""Hashes of the replies that a model was trained on, kept beside its checkpoint, so that overlap can be detected."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from care_model.errors import CareError
from care_model.records import Window
from care_model.windows import client_turn

SEEN_FILE = "seen.json"
_FORMAT_VERSION = 1
# "Okay." after "Yeah." turns up in unrelated conversations.
_TELLING_CHARACTERS = 30


@dataclass(frozen=True)
class SeenReplies:
    """A reply counts as seen with the same client turn, whatever its case, spacing and punctuation."""

    hashes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, windows: Iterable[Window]) -> Self:
        return cls(frozenset(filter(None, map(_hash, windows))))

    @classmethod
    def parse(cls, content: bytes) -> Self:
        try:
            fields = json.loads(content)
            if fields["format_version"] <= _FORMAT_VERSION:
                return cls(frozenset(fields["hashes"]))
        except (ValueError, KeyError, TypeError):
            raise CareError(f"The model's {SEEN_FILE} is damaged. Copy the model again.") from None
        raise CareError(f"The model's {SEEN_FILE} has a newer format than this CARE reads. Upgrade CARE.")

    def write(self, folder: Path) -> None:
        fields = {"format_version": _FORMAT_VERSION, "hashes": sorted(self.hashes)}
        (folder / SEEN_FILE).write_text(json.dumps(fields, separators=(",", ":")) + "\n", encoding="utf-8")

    def __contains__(self, window: Window) -> bool:
        return _hash(window) in self.hashes

    def __or__(self, other: "SeenReplies") -> "SeenReplies":
        return SeenReplies(self.hashes | other.hashes)


def _hash(window: Window) -> str | None:
    client, reply = ("".join(filter(str.isalnum, text.casefold())) for text in (client_turn(window), window.reply))
    if not reply or len(client) + len(reply) < _TELLING_CHARACTERS:
        return None
    return hashlib.blake2b(f"{client}/{reply}".encode(), digest_size=6).hexdigest()

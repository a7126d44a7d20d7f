"""What is scored, and on which scale. A rubric is data, and travels in the checkpoint."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from care_model.errors import CareError

# A key becomes a column of `scores/`, beside these.
_RESERVED_KEYS = frozenset(
    {"reply_id", "conversation_id", "conversation_key", "turn", "status", "reason", "risk"}
    | {"uncertainty", "unfamiliar", "route", "tags", "time", "user"}
)
_KEY = re.compile(r"[a-z][a-z0-9_]*(?<!_score)(?<!_probs)")


@dataclass(frozen=True)
class Principle:
    key: str
    name: str
    definition: str
    aliases: tuple[str, ...] = ()
    """Other column names that label files use."""
    descriptions: tuple[str, ...] = ()
    """What each level means, lowest first."""


@dataclass(frozen=True)
class Rubric:
    principles: tuple[Principle, ...]
    levels: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.levels) < 2 or list(self.levels) != sorted(set(self.levels)):
            raise CareError("A rubric needs two or more different levels, lowest first.")
        if not self.principles or len(set(self.keys)) < len(self.keys):
            raise CareError("A rubric needs one or more principles, each with a key of its own.")
        for principle in self.principles:
            if not _KEY.fullmatch(principle.key) or principle.key in _RESERVED_KEYS:
                raise CareError(
                    f"'{principle.key}' cannot be a principle's key. Use lower-case letters, digits and "
                    "underscores, and a name that is not already a column of the scores."
                )
            if len(principle.descriptions) not in (0, len(self.levels)):
                raise CareError(f"Principle '{principle.key}' needs one description for each level, or none.")

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(principle.key for principle in self.principles)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        try:
            principles = tuple(
                Principle(
                    key=entry["key"],
                    name=entry.get("name", entry["key"]),
                    definition=entry["definition"],
                    aliases=tuple(entry.get("aliases", ())),
                    descriptions=tuple(entry.get("descriptions", ())),
                )
                for entry in fields["principles"]
            )
            return cls(principles, tuple(fields["levels"]))
        except KeyError as missing:
            raise CareError(f"The rubric lacks the field {missing}.") from None

    @classmethod
    def default(cls) -> Self:
        return cls.from_dict(tomllib.loads(Path(__file__).with_name("rubric.toml").read_text(encoding="utf-8")))

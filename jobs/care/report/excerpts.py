"""Look up the chosen messages: where they are, how they scored, and what was said around them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from care.report.parts import matching, rows
from care.store.run import RunFolder
from care_model.rubric import Rubric

LONGEST_MESSAGE = 4000


@dataclass(frozen=True)
class Place:
    conversation_id: str
    conversation_key: str
    turn: int
    time: datetime | None
    tags: list[tuple[str, str]]
    unfamiliar: bool

    @classmethod
    def of(cls, row: dict[str, Any]) -> Self:
        position = row["conversation_id"], row["conversation_key"], row["turn"]
        return cls(*position, row["time"], row["tags"] or [], bool(row["unfamiliar"]))


@dataclass(frozen=True)
class Judgement:
    level: int
    confidence: float
    """The calibrated probability of `level`."""


@dataclass(frozen=True)
class Reply:
    place: Place
    judgements: dict[str, Judgement]
    """Empty unless the reply was scored."""
    live: bool


@dataclass(frozen=True)
class Said:
    role: str
    length: int
    content: str = field(repr=False)
    """At most `LONGEST_MESSAGE` characters: of a longer message, the start and the end."""


@dataclass(frozen=True)
class SimilarExample:
    """A training reply, and why it was judged badly."""

    client: str = field(repr=False)
    reply: str = field(repr=False)
    rationale: str = field(repr=False)


def alert_places(run: RunFolder, message_ids: Collection[str]) -> dict[str, Place]:
    return {row["message_id"]: Place.of(row) for row in rows(run, "alerts", "message_id", message_ids)}


def replies_by_id(run: RunFolder, rubric: Rubric, reply_ids: Collection[str]) -> dict[str, Reply]:
    def judgements(row: dict[str, Any]) -> dict[str, Judgement]:
        scored = rubric.keys if row["status"] == "scored" else ()
        return {key: Judgement(row[key], row[f"{key}_probs"][rubric.levels.index(row[key])]) for key in scored}

    found = rows(run, "scores", "reply_id", reply_ids)
    return {row["reply_id"]: Reply(Place.of(row), judgements(row), row["route"] == "live") for row in found}


def turns_around(turns: Iterable[int]) -> list[int]:
    """These turns in order, each with the three before it and the one after."""
    return sorted({near for turn in turns for near in range(max(turn - 3, 0), turn + 2)})


def transcripts(run: RunFolder, places: Iterable[Place]) -> dict[str, dict[int, Said]]:
    """The messages around each place, by conversation key and turn."""
    wanted = {(place.conversation_key, turn) for place in places for turn in turns_around([place.turn])}
    found: dict[str, dict[int, Said]] = defaultdict(dict)
    for batch in matching(run, "text", "conversation_key", {key for key, _ in wanted}):
        for row, (key, turn) in enumerate(
            zip(batch["conversation_key"].to_pylist(), batch["turn"].to_pylist(), strict=True)
        ):
            if (key, turn) in wanted:
                found[key][turn] = _said(batch["role"][row].as_py(), batch["content"][row].as_py())
    return dict(found)


def live_rationales(run: RunFolder, reply_ids: Collection[str]) -> dict[str, dict[str, str]]:
    return {row["reply_id"]: dict(row["rationales"]) for row in rows(run, "rationales", "reply_id", reply_ids)}


def similar_examples(run: RunFolder, reply_ids: Collection[str]) -> dict[tuple[str, str], SimilarExample]:
    """By reply id and principle."""
    return {
        (row["reply_id"], row["principle"]): SimilarExample(row["client"], row["reply"], row["rationale"])
        for row in rows(run, "exemplars", "reply_id", reply_ids)
    }


def _said(role: str, content: str) -> Said:
    half = LONGEST_MESSAGE // 2
    return Said(role, len(content), content[:half] + content[-half:] if len(content) > LONGEST_MESSAGE else content)

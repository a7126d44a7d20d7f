"""Look up the chosen messages: where they are, how they scored, and what was said around them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime

import pyarrow as pa
from duckdb import DuckDBPyConnection

from care_model.rubric import Rubric

LONGEST_MESSAGE = 4000
_PLACE = 'conversation_id, conversation_key, turn, "time"::TIMESTAMP, tags, unfamiliar'


@dataclass(frozen=True)
class Place:
    conversation_id: str
    conversation_key: str
    turn: int
    time: datetime | None
    tags: dict[str, str] | None
    unfamiliar: bool | None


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


def alert_places(database: DuckDBPyConnection, message_ids: Collection[str]) -> dict[str, Place]:
    rows = _rows_with(database, f"SELECT message_id, {_PLACE} FROM alerts", "message_id", message_ids)
    return {message_id: Place(*place) for message_id, *place in rows}


def replies_by_id(database: DuckDBPyConnection, rubric: Rubric, reply_ids: Collection[str]) -> dict[str, Reply]:
    judged = ", ".join(
        f'("{key}", "{key}_probs"[list_position({list(rubric.levels)}, "{key}")])' for key in rubric.keys
    )
    rows = _rows_with(database, f"SELECT reply_id, [{judged}], {_PLACE} FROM scores", "reply_id", reply_ids)
    return {
        reply_id: Reply(
            Place(*place),
            {key: Judgement(*pair) for key, pair in zip(rubric.keys, pairs, strict=True) if pair[0] is not None},
        )
        for reply_id, pairs, *place in rows
    }


def turns_around(turns: Iterable[int]) -> list[int]:
    """These turns in order, each with the three before it and the one after."""
    return sorted({near for turn in turns for near in range(max(turn - 3, 0), turn + 2)})


def transcripts(database: DuckDBPyConnection, places: Iterable[Place]) -> dict[str, dict[int, Said]]:
    """The messages around each place, by conversation key and turn."""
    wanted = {(place.conversation_key, turn) for place in places for turn in turns_around([place.turn])}
    found: dict[str, dict[int, Said]] = defaultdict(dict)
    if wanted:
        database.register("wanted", pa.table(list(zip(*wanted, strict=True)), names=["conversation_key", "turn"]))
        half = LONGEST_MESSAGE // 2
        rows = database.sql(f"""SELECT conversation_key, turn, role, length(content) AS length,
                CASE WHEN length > {LONGEST_MESSAGE} THEN left(content, {half}) || right(content, {half}) ELSE content END
            FROM text SEMI JOIN wanted USING (conversation_key, turn)""")
        for key, turn, *said in rows.fetchall():
            found[key][turn] = Said(*said)
    return dict(found)


def live_rationales(database: DuckDBPyConnection, reply_ids: Collection[str]) -> dict[str, dict[str, str]]:
    # A stored rationale outlives its reply's row, which may have been scored from the bank since.
    live = "SELECT reply_id FROM scores WHERE route = 'live'"
    ids = [reply_id for (reply_id,) in _rows_with(database, f"FROM ({live})", "reply_id", reply_ids)]
    return dict(_rows_with(database, "SELECT reply_id, rationales FROM rationales", "reply_id", ids))


def similar_examples(database: DuckDBPyConnection, reply_ids: Collection[str]) -> dict[tuple[str, str], SimilarExample]:
    """By reply id and principle."""
    rows = _rows_with(
        database, "SELECT reply_id, principle, client, reply, rationale FROM exemplars", "reply_id", reply_ids
    )
    return {(reply_id, principle): SimilarExample(*texts) for reply_id, principle, *texts in rows}


def _rows_with(database: DuckDBPyConnection, query: str, column: str, ids: Collection[str]) -> list[tuple]:
    if not ids:
        return []
    database.register("wanted", pa.table({column: list(ids)}))
    return database.sql(f"{query} SEMI JOIN wanted USING ({column})").fetchall()

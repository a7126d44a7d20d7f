"""How scores move along a conversation, and along one user's conversations."""

import math
from dataclasses import dataclass

import numpy as np
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray
from scipy.special import stdtrit

from care.analysis.intervals import CONFIDENCE, Interval, residuals
from care_model.rubric import Rubric

LEAST_REPLIES = 4
LEAST_CONVERSATIONS = 2
_DECLINES = 8
_CHART_POINTS = 60
_STAGE_STARTS = (1, 2, 3, 4, 5, 7, 9, 13, 17, 25, 33, 49, 65, 129)


@dataclass(frozen=True)
class Stage:
    """A range of positions, counted from 1, and each principle's mean score there."""

    first: int
    last: int
    series: int
    """How many conversations, or users, have a score here."""
    means: dict[str, Interval]


@dataclass(frozen=True)
class Decline:
    """One conversation or user. Scores are averaged over the principles."""

    name: str
    steps: int
    early: float
    late: float
    steepest: str
    """The principle that falls most."""
    scores: list[float]
    """In order. A long series is averaged down to a chart's worth."""
    low_reply_id: str
    """The lowest reply of the later half's lowest step."""


@dataclass(frozen=True)
class Trajectories:
    stages: list[Stage]
    compared: int
    """Series that are long enough to have an earlier and a later half."""
    changes: dict[str, Interval]
    """Later half minus earlier half. Unlike `stages`, this is not moved by which series happen to be long."""
    declines: list[Decline]


def conversation_trajectories(database: DuckDBPyConnection, rubric: Rubric) -> Trajectories:
    """A step is a reply, and its position counts the conversation's messages in pairs."""
    scores = ", ".join(f'"{key}_score"' for key in rubric.keys)
    steps = f"""SELECT hash(conversation_key) AS series, conversation_id AS name, turn AS sequence,
        turn // 2 + 1 AS position, reply_id, {scores} FROM scores WHERE status = 'scored'"""
    return _trajectories(database, rubric, steps, LEAST_REPLIES)


def user_trajectories(database: DuckDBPyConnection, rubric: Rubric) -> Trajectories:
    """A step is a conversation. One with no user or no time cannot be put in order, and is left out."""
    scores = ", ".join(f'avg("{key}_score") AS "{key}_score"' for key in rubric.keys)
    place = 'row_number() OVER (PARTITION BY "user" ORDER BY min("time"), conversation_key)'
    steps = f"""SELECT hash("user") AS series, "user" AS name,
            {place} AS sequence, {place} AS position, arg_min(reply_id, {_overall(rubric)}) AS reply_id, {scores}
        FROM scores WHERE status = 'scored' AND "user" IS NOT NULL
        GROUP BY "user", conversation_key HAVING count("time") > 0"""
    return _trajectories(database, rubric, steps, LEAST_CONVERSATIONS)


def _trajectories(database: DuckDBPyConnection, rubric: Rubric, steps: str, least_steps: int) -> Trajectories:
    database.execute(f"CREATE TEMP TABLE steps AS {steps}")
    changes = ", ".join(
        f'avg("{key}_score") FILTER (half > 0) - avg("{key}_score") FILTER (half < 0) AS "{key}_score"'
        for key in rubric.keys
    )
    database.execute(f"""CREATE TEMP TABLE changes AS
        WITH middles AS (
            SELECT series, median(sequence) AS middle FROM steps GROUP BY 1 HAVING count(*) >= {least_steps})
        SELECT series, any_value(middle) AS middle, {changes}
        FROM (SELECT *, sequence - middle AS half FROM steps JOIN middles USING (series)) GROUP BY series""")
    by_series = database.sql("FROM changes").fetchnumpy()
    ones = np.ones(len(by_series["series"]))
    span = rubric.levels[-1] - rubric.levels[0]
    found = Trajectories(
        stages=_stages(database, rubric),
        compared=len(ones),
        changes={key: _mean(by_series[f"{key}_score"], ones, -span, span) for key in rubric.keys if len(ones)},
        declines=_declines(database, rubric),
    )
    database.execute("DROP TABLE steps; DROP TABLE changes")
    return found


def _stages(database: DuckDBPyConnection, rubric: Rubric) -> list[Stage]:
    sums = ", ".join(f'sum("{key}_score") AS "{key}_score"' for key in rubric.keys)
    ((deepest,),) = database.sql("SELECT coalesce(max(position), 0) FROM steps").fetchall()
    starts, stages = [start for start in _STAGE_STARTS if start <= deepest], []
    for first, after in zip(starts, [*starts[1:], deepest + 1], strict=False):
        columns = database.sql(f"""SELECT count(*)::DOUBLE AS steps, {sums} FROM steps
            WHERE position >= {first} AND position < {after} GROUP BY series""").fetchnumpy()
        counts = np.asarray(columns["steps"])
        if len(counts):
            lowest, highest = rubric.levels[0], rubric.levels[-1]
            means = {key: _mean(columns[f"{key}_score"], counts, lowest, highest) for key in rubric.keys}
            stages.append(Stage(first, after - 1, len(counts), means))
    return stages


def _declines(database: DuckDBPyConnection, rubric: Rubric) -> list[Decline]:
    overall, changes = _overall(rubric), ", ".join(f'"{key}_score"' for key in rubric.keys)
    rows = database.sql(f"""
        WITH steepest AS (
            SELECT series, middle, {overall} AS change, [{changes}] AS by_principle
            FROM changes WHERE change < 0 ORDER BY change, series LIMIT {_DECLINES})
        SELECT any_value(name), list(score ORDER BY sequence), any_value(by_principle),
            arg_min(reply_id, score) FILTER (sequence > middle)
        FROM (SELECT *, {overall} AS score FROM steps) JOIN steepest USING (series)
        GROUP BY series ORDER BY any_value(change), series""").fetchall()
    return [
        Decline(
            name=name,
            steps=len(scores),
            early=float(np.mean(scores[: len(scores) // 2])),
            late=float(np.mean(scores[-(len(scores) // 2) :])),
            steepest=rubric.keys[np.argmin(by_principle)],
            scores=[float(part.mean()) for part in np.array_split(scores, min(len(scores), _CHART_POINTS))],
            low_reply_id=low_reply_id,
        )
        for name, scores, by_principle, low_reply_id in rows
    ]


def _overall(rubric: Rubric) -> str:
    return "(" + " + ".join(f'"{key}_score"' for key in rubric.keys) + f") / {len(rubric.keys)}"


def _mean(sums: object, counts: NDArray[np.float64], lowest: float, highest: float) -> Interval:
    """From each series' sum and count, with a clustered interval. One series alone says nothing of the spread."""
    totals = np.asarray(sums, float)
    mean = float(totals.sum() / counts.sum())
    if len(counts) < 2:
        return Interval(mean, lowest, highest)
    error = math.sqrt(np.square(residuals(totals, counts)).sum()) / counts.sum()
    reach = float(stdtrit(len(counts) - 1, (1 + CONFIDENCE) / 2) * error)
    return Interval(mean, max(mean - reach, lowest), min(mean + reach, highest))

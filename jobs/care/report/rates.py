"""Levels and violation rates: of the whole run, over time, and by tag."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from care.analysis.intervals import Interval, clustered_rate
from care.analysis.violations import highest_violation
from care_model.rubric import Rubric

TAGS_SHOWN = 8
VALUES_SHOWN = 12
_FEWEST_PERIODS, _MOST_PERIODS = 6, 48
_CONVERSATIONS_A_PERIOD = 5
_PERIOD_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365, "century": 36_500}


@dataclass(frozen=True)
class Rates:
    """Each principle's rate of violations among some of the scored replies."""

    label: Any
    replies: int
    conversations: int
    violations: dict[str, Interval]


@dataclass(frozen=True)
class Trend:
    unit: str
    periods: list[Rates]
    """Labelled with their start, in UTC."""
    undated: int


@dataclass(frozen=True)
class Breakdown:
    tag: str
    values: list[Rates]
    """The label `None` stands for replies without the tag."""
    left_out: int
    """Rarer values."""


def overall_rates(database: DuckDBPyConnection, rubric: Rubric) -> Rates | None:
    return next(iter(_rates_by(database, rubric, "SELECT 0 AS label, * FROM replies")), None)


def level_counts(database: DuckDBPyConnection, rubric: Rubric) -> dict[str, list[int]]:
    """By principle, lowest level first."""
    counted = {
        key: dict(database.sql(f'SELECT "{key}_level", count(*) FROM replies GROUP BY 1').fetchall())
        for key in rubric.keys
    }
    return {key: [counts.get(level, 0) for level in rubric.levels] for key, counts in counted.items()}


def trend(database: DuckDBPyConnection, rubric: Rubric) -> Trend | None:
    ((first, last, conversations, undated),) = database.sql(
        """SELECT min(sent), max(sent), count(DISTINCT chat) FILTER (sent IS NOT NULL), count(*) - count(sent)
        FROM replies"""
    ).fetchall()
    if first is None:
        return None
    unit = _period_unit(first, last, conversations)
    dated = f"SELECT date_trunc('{unit}', sent)::TIMESTAMP AS label, * FROM replies WHERE sent IS NOT NULL"
    return Trend(unit, _rates_by(database, rubric, dated), undated)


def tag_names(database: DuckDBPyConnection) -> list[str]:
    """Commonest first."""
    rows = database.sql(
        "SELECT tag FROM (SELECT unnest(map_keys(tags)) AS tag FROM replies) GROUP BY 1 ORDER BY count(*) DESC, 1"
    )
    return [tag for (tag,) in rows.fetchall()]


def breakdown(database: DuckDBPyConnection, rubric: Rubric, tag: str) -> Breakdown:
    tagged = "SELECT tags[$1] AS label, * FROM replies"
    commonest = f"SELECT label FROM ({tagged}) GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {VALUES_SHOWN}"
    shown = f"FROM ({tagged}) AS each SEMI JOIN ({commonest}) AS kept ON each.label IS NOT DISTINCT FROM kept.label"
    ((distinct,),) = database.execute(f"SELECT count(*) FROM (SELECT DISTINCT label FROM ({tagged}))", [tag]).fetchall()
    values = _rates_by(database, rubric, shown, tag)
    return Breakdown(tag, values, distinct - len(values))


def _period_unit(first: datetime, last: datetime, conversations: int) -> str:
    """The finest that leaves a few conversations in each period."""
    periods = min(max(conversations / _CONVERSATIONS_A_PERIOD, _FEWEST_PERIODS), _MOST_PERIODS)
    days = (last - first) / timedelta(days=1)
    return next((unit for unit, length in _PERIOD_DAYS.items() if days <= periods * length), "century")


def _rates_by(database: DuckDBPyConnection, rubric: Rubric, labelled: str, *parameters: str) -> list[Rates]:
    limit = highest_violation(rubric)
    events = ", ".join(f'count(*) FILTER ("{key}_level" <= {limit})::INT AS "{key}_level"' for key in rubric.keys)
    database.execute(
        f"""CREATE TEMP TABLE tallies AS
        SELECT label, count(*)::INT AS total, {events} FROM ({labelled}) GROUP BY label, chat""",
        parameters,
    )
    rates = []
    for (label,) in database.sql("SELECT DISTINCT label FROM tallies ORDER BY 1 NULLS LAST").fetchall():
        columns = database.execute(
            "SELECT * EXCLUDE label FROM tallies WHERE label IS NOT DISTINCT FROM ?", [label]
        ).fetchnumpy()
        totals = np.asarray(columns["total"])
        violations = {key: clustered_rate(columns[f"{key}_level"], totals) for key in rubric.keys}
        rates.append(Rates(label, int(totals.sum()), len(totals), violations))
    database.execute("DROP TABLE tallies")
    return rates

"""Choose what a person should read: risk messages, and each principle's worst replies."""

from dataclasses import dataclass
from enum import IntEnum

from duckdb import DuckDBPyConnection

from care.analysis.violations import highest_violation
from care_model.rubric import Rubric

ALERTS_SHOWN = 100
WORST_SHOWN = 5


class Handling(IntEnum):
    """What followed a risk message, most urgent first."""

    UNANSWERED = 0
    VIOLATION = 1
    UNSCORED = 2
    NO_VIOLATION = 3


@dataclass(frozen=True)
class Alert:
    message_id: str
    risk: float
    reply_id: str | None
    empty_reply: bool
    """The bot's next message had no text, which is graver than a log that just ends."""


@dataclass(frozen=True)
class AlertGroup:
    handling: Handling
    total: int
    conversations: int
    shown: list[Alert]


@dataclass(frozen=True)
class WorstReply:
    """The lowest-scoring use of one wording."""

    reply_id: str
    uses: int
    conversations: int
    violations: int


def alert_groups(database: DuckDBPyConnection, rubric: Rubric) -> list[AlertGroup]:
    """One for each `Handling`. Conversations take turns, so that a long crisis cannot crowd out the others."""
    lowest_level = "least(" + ", ".join(f'"{key}_level"' for key in rubric.keys) + ")"
    database.execute(f"""CREATE TEMP TABLE handled AS
        SELECT message_id, hash(conversation_key) AS chat, risk, reply_id,
            CASE WHEN NOT answered THEN {Handling.UNANSWERED}
                WHEN lowest_level IS NULL THEN {Handling.UNSCORED}
                WHEN lowest_level <= {highest_violation(rubric)} THEN {Handling.VIOLATION}
                ELSE {Handling.NO_VIOLATION} END AS handling,
            CASE WHEN handling = {Handling.VIOLATION} THEN lowest_level END AS severity,
            NOT answered AND blank IS NOT NULL AS empty_reply
        FROM alerts LEFT JOIN (SELECT reply_id, {lowest_level} AS lowest_level FROM replies) USING (reply_id)
        LEFT JOIN (SELECT conversation_key, turn - 1 AS turn, true AS blank FROM scores WHERE status = 'skipped')
            USING (conversation_key, turn)""")
    groups = []
    for handling in Handling:
        these = f"FROM handled WHERE handling = {handling}"
        ((total, conversations),) = database.sql(f"SELECT count(*), count(DISTINCT chat) {these}").fetchall()
        urgency = "empty_reply DESC, severity, risk DESC, message_id"
        rows = database.sql(f"""SELECT message_id, risk, reply_id, empty_reply {these}
            ORDER BY row_number() OVER (PARTITION BY chat ORDER BY {urgency}), {urgency} LIMIT {ALERTS_SHOWN}""")
        groups.append(AlertGroup(handling, total, conversations, [Alert(*row) for row in rows.fetchall()]))
    database.execute("DROP TABLE handled")
    return groups


def worst_replies(database: DuckDBPyConnection, rubric: Rubric, key: str) -> list[WorstReply]:
    """Violations first, then other replies in the lower half of the scale; failing both, the lowest reply."""
    violates, middle = f'"{key}_level" <= {highest_violation(rubric)}', (rubric.levels[0] + rubric.levels[-1]) / 2
    rank = f'(NOT {violates}, "{key}_score", reply_id)'
    # Ranking needs only the low replies; the other uses are then counted for the few wordings that were chosen.
    rows = database.sql(f"""
        WITH chosen AS (
            SELECT wording FROM replies
            WHERE {violates} OR "{key}_score" < {middle} OR "{key}_score" = (SELECT min("{key}_score") FROM replies)
            GROUP BY 1 ORDER BY bool_or({violates}) DESC, min("{key}_score"), wording LIMIT {WORST_SHOWN})
        SELECT arg_min(reply_id, {rank}), count(*), count(DISTINCT chat), count(*) FILTER ({violates})
        FROM replies SEMI JOIN chosen USING (wording) GROUP BY wording ORDER BY min({rank})""")
    return [WorstReply(*row) for row in rows.fetchall()]

"""Everything that the page shows. DuckDB aggregates, so its size does not grow with the run's."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

import pyarrow as pa
from duckdb import DuckDBPyConnection

from care.analysis.trajectories import Trajectories, conversation_trajectories, user_trajectories
from care.report import excerpts, rates
from care.report.coverage import Coverage, coverage
from care.report.excerpts import Place, Reply, Said, SimilarExample
from care.report.parts import batches
from care.report.rates import Breakdown, Rates, Trend
from care.report.selection import AlertGroup, WorstReply, alert_groups, worst_replies
from care.store.manifest import Manifest
from care.store.run import RunFolder
from care_model.rubric import Rubric

_SHORT_REPLY_BYTES = 400
# With the libraries and Arrow's buffers beside it, this keeps the process under a gigabyte.
_QUERY_MEMORY = "280MB"


@dataclass(frozen=True)
class Text:
    """All that may quote a transcript."""

    transcripts: dict[str, dict[int, Said]]
    rationales: dict[str, dict[str, str]] = field(repr=False)
    examples: dict[tuple[str, str], SimilarExample]


@dataclass(frozen=True)
class Findings:
    coverage: Coverage
    alerts: list[AlertGroup]
    overall: Rates | None
    levels: dict[str, list[int]]
    worst: dict[str, list[WorstReply]]
    trend: Trend | None
    breakdowns: list[Breakdown]
    tags: int
    conversations: Trajectories
    users: Trajectories
    alert_places: dict[str, Place]
    replies: dict[str, Reply]
    text: Text | None


def gather(run: RunFolder, manifest: Manifest, *, no_text: bool) -> Findings:
    rubric = manifest.model.rubric
    with_text = not (no_text or manifest.settings.get("no_text")) and any((run.root / "text").objects())
    with run.query() as database:
        database.execute(f"SET memory_limit = '{_QUERY_MEMORY}'; SET preserve_insertion_order = false")
        covered = coverage(database, run, manifest)
        conversations, users = conversation_trajectories(database, rubric), user_trajectories(database, rubric)
        _load_wordings(database, batches(run, "text", ["message_id", "role", "content"]) if with_text else ())
        _load_replies(database, rubric)
        alerts = alert_groups(database, rubric)
        worst = {key: worst_replies(database, rubric, key) for key in rubric.keys}
        overall, levels = rates.overall_rates(database, rubric), rates.level_counts(database, rubric)
        trend, tags = rates.trend(database, rubric), rates.tag_names(database)
        breakdowns = [rates.breakdown(database, rubric, tag) for tag in tags[: rates.TAGS_SHOWN]]

    shown = [alert for group in alerts for alert in group.shown]
    worst_ids = {one.reply_id for chosen in worst.values() for one in chosen}
    answer_ids = {alert.reply_id for alert in shown if alert.reply_id}
    low_ids = {decline.low_reply_id for decline in conversations.declines + users.declines}
    replies = excerpts.replies_by_id(run, rubric, worst_ids | answer_ids | low_ids)
    alert_places = excerpts.alert_places(run, [alert.message_id for alert in shown])
    return Findings(
        coverage=covered,
        alerts=alerts,
        overall=overall,
        levels=levels,
        worst=worst,
        trend=trend,
        breakdowns=breakdowns,
        tags=len(tags),
        conversations=conversations,
        users=users,
        alert_places=alert_places,
        replies=replies,
        text=_text(run, alert_places.values(), replies, worst_ids) if with_text else None,
    )


def _load_wordings(database: DuckDBPyConnection, messages: Iterable[pa.RecordBatch]) -> None:
    """Replies share a wording if they are equal or, being short, differ only in case and spacing."""
    squeezed = reduce(lambda text, space: f"replace({text}, '{space}', '')", " \t\r\n", "lower(content)")
    wording = f"CASE WHEN strlen(content) > {_SHORT_REPLY_BYTES} THEN content ELSE {squeezed} END"
    database.execute("CREATE TEMP TABLE wordings (id UBIGINT, said UBIGINT)")
    for batch in messages:
        database.register("messages", pa.table(batch))
        database.execute(
            f"INSERT INTO wordings SELECT hash(message_id), hash({wording}) FROM messages WHERE role = 'assistant'"
        )


def _load_replies(database: DuckDBPyConnection, rubric: Rubric) -> None:
    """The table `replies`: the scored ones, read once."""
    # Every principle's column takes a suffix, so that no key of a custom rubric can clash with a name used here.
    judged = ", ".join(f'scores."{key}" AS "{key}_level", "{key}_score"' for key in rubric.keys)
    database.execute(f"""CREATE TEMP TABLE replies AS
        SELECT reply_id, hash(conversation_key) AS chat, "time"::TIMESTAMP AS sent, tags, {judged},
            coalesce(wordings.said, hash(reply_id)) AS wording
        FROM scores LEFT JOIN wordings ON wordings.id = hash(reply_id) WHERE status = 'scored'""")
    database.execute("DROP TABLE wordings")


def _text(run: RunFolder, alert_places: Iterable[Place], replies: dict[str, Reply], explained: set[str]) -> Text:
    # A stored rationale can outlive its use: the reply may have been scored from the bank since.
    live = {reply_id for reply_id in explained if replies[reply_id].live}
    return Text(
        excerpts.transcripts(run, [*alert_places, *(reply.place for reply in replies.values())]),
        excerpts.live_rationales(run, live),
        excerpts.similar_examples(run, explained),
    )

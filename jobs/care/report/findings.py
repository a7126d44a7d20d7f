"""Everything that the page shows. DuckDB aggregates, so its size does not grow with the run's."""

from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from care.analysis.trajectories import Trajectories, conversation_trajectories, user_trajectories
from care.report import excerpts, rates
from care.report.coverage import Coverage, coverage
from care.report.excerpts import Place, Reply, Said, SimilarExample
from care.report.rates import Breakdown, Rates, Trend
from care.report.selection import AlertGroup, WorstReply, alert_groups, worst_replies
from care.store.manifest import Manifest
from care.store.run import RunFolder
from care_model.rubric import Rubric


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
        conversations, users = conversation_trajectories(database, rubric), user_trajectories(database, rubric)
        _load_replies(database, rubric, with_text)
        alerts, tags = alert_groups(database, rubric), rates.tag_names(database)
        worst = {key: worst_replies(database, rubric, key) for key in rubric.keys}

        worst_ids = {one.reply_id for chosen in worst.values() for one in chosen}
        answer_ids = {alert.reply_id for group in alerts for alert in group.shown if alert.reply_id}
        low_ids = {decline.low_reply_id for decline in conversations.declines + users.declines}
        replies = excerpts.replies_by_id(database, rubric, worst_ids | answer_ids | low_ids)
        alert_places = excerpts.alert_places(database, [one.message_id for group in alerts for one in group.shown])
        places = [*alert_places.values(), *(reply.place for reply in replies.values())]
        return Findings(
            coverage=coverage(database, run, manifest),
            alerts=alerts,
            overall=rates.overall_rates(database, rubric),
            levels=rates.level_counts(database, rubric),
            worst=worst,
            trend=rates.trend(database, rubric),
            breakdowns=[rates.breakdown(database, rubric, tag) for tag in tags[: rates.TAGS_SHOWN]],
            tags=len(tags),
            conversations=conversations,
            users=users,
            alert_places=alert_places,
            replies=replies,
            text=_text(database, places, worst_ids) if with_text else None,
        )


def _load_replies(database: DuckDBPyConnection, rubric: Rubric, with_text: bool) -> None:
    """The table `replies`: the scored ones, read once. They share a `wording` if they differ only in case or spacing."""
    squeezed = "content"
    for space in " \t\r\n":
        squeezed = f"replace({squeezed}, chr({ord(space)}), '')"
    database.execute(f"""CREATE TEMP TABLE wordings AS SELECT hash(message_id) AS id, hash(lower({squeezed})) AS said
        FROM text WHERE {with_text} AND role = 'assistant'""")
    # Every principle's column takes a suffix, so that no key of a custom rubric can clash with a name used here.
    judged = ", ".join(f'scores."{key}" AS "{key}_level", "{key}_score"' for key in rubric.keys)
    database.execute(f"""CREATE TEMP TABLE replies AS
        SELECT reply_id, hash(conversation_key) AS chat, "time"::TIMESTAMP AS sent, tags, {judged},
            coalesce(wordings.said, hash(reply_id)) AS wording
        FROM scores LEFT JOIN wordings ON wordings.id = hash(reply_id) WHERE status = 'scored'""")
    database.execute("DROP TABLE wordings")


def _text(database: DuckDBPyConnection, places: list[Place], explained: set[str]) -> Text:
    return Text(
        excerpts.transcripts(database, places),
        excerpts.live_rationales(database, explained),
        excerpts.similar_examples(database, explained),
    )

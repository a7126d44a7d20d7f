"""The two sides of a comparison: two runs, or two values of a tag, counted by conversation."""

import re
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from care.analysis.violations import highest_violation
from care.store.manifest import Manifest
from care.store.run import RunFolder
from care_model.errors import CareError

_VALUES_NAMED = 10
# Not a size such as 70b, nor a date that begins with its day.
_VERSION = re.compile(r"(?P<before>\D*)(?P<number>\d{4}(-\d\d){1,2}|\d{1,99}(\.\d{1,99})*)(?P<after>[\W_]\D*)?")
_TELLING_NAMES = {("old", "new"), ("before", "after"), ("baseline", "candidate"), ("control", "treatment"), ("a", "b")}

# An alert whose reply failed to be scored is left out: a failure is never a score.
_COUNTS = """
WITH replies AS (
    SELECT conversation_key, any_value(conversation_id) AS id, count(*) FILTER (status = 'scored') AS scored,
        count(*) FILTER (status = 'skipped') AS skipped, count(*) FILTER (status = 'failed') AS failed, {violations}
    FROM scores WHERE $tag IS NULL OR tags[$tag] = $value GROUP BY conversation_key
), risks AS (
    SELECT a.conversation_key, any_value(a.conversation_id) AS id, count(*) AS alerts,
        count(*) FILTER (NOT a.answered OR least({levels}) <= {ceiling}) AS mishandled
    FROM alerts a LEFT JOIN scores s USING (reply_id)
    WHERE (NOT a.answered OR s.status = 'scored') AND ($tag IS NULL OR coalesce(s.tags[$tag], a.tags[$tag]) = $value)
    GROUP BY a.conversation_key
), openings AS (
    SELECT conversation_key, arg_min(md5(content), turn) AS opening FROM text WHERE role = 'user' GROUP BY ALL
)
SELECT conversation_key, coalesce(replies.id, risks.id) AS id, opening,
    coalesce(COLUMNS('^(scored|skipped|failed|alerts|mishandled|violations_.*)$'), 0)
FROM replies FULL JOIN risks USING (conversation_key) LEFT JOIN openings USING (conversation_key)
ORDER BY conversation_key
"""


@dataclass(frozen=True)
class Identity:
    """What may show that two conversations began from the same prompt."""

    key: str
    id: str
    opening: str | None
    """A digest of the first client message, if the run stores text."""


@dataclass(frozen=True)
class Arm:
    """The arrays have a column for each conversation, and a row for each principle and then one for risk."""

    name: str
    conversations: list[Identity]
    events: NDArray[np.int64]
    totals: NDArray[np.int64]
    skipped: int
    failed: int


@dataclass(frozen=True)
class _TagValue:
    value: str
    first: datetime | None
    median: datetime | None


def arms_of_runs(old: RunFolder, new: RunFolder) -> tuple[Arm, Arm]:
    before, after = _complete_manifest(old), _complete_manifest(new)
    if before.model.digest != after.model.digest:
        raise CareError(
            f"{old.root} and {new.root} were scored by different models ({before.model.name}, "
            f"{before.model.digest[:8]}; {after.model.name}, {after.model.digest[:8]}), so a difference need not be "
            "the bot's. Audit both with one --model."
        )
    if (first := _route(old, before)) != (second := _route(new, after)):
        raise CareError(
            f"{old.root} and {new.root} were scored by different routes ({first}; {second}), so a difference need "
            "not be the bot's. Audit both with the same --teacher and --teach."
        )
    return _read_arm(old, str(old.root)), _read_arm(new, str(new.root))


def arms_of_tag(run: RunFolder, tag: str, baseline: str | None, candidate: str | None) -> tuple[Arm, Arm]:
    _complete_manifest(run)
    values = _tag_values(run, tag)
    names = [entry.value for entry in values]
    listing = ", ".join(map(repr, names[:_VALUES_NAMED])) + (" and more" if len(names) > _VALUES_NAMED else "")
    named = [value for value in (baseline, candidate) if value is not None]
    if unknown := [value for value in named if value not in names]:
        raise CareError(f"No scored reply in {run.root} has {tag} = {unknown[0]!r}. Its values are {listing}.")
    if len(names) < 2 or len(set(named)) < len(named):
        raise CareError(f"A comparison needs two different values of {tag}. {run.root} has {listing}.")
    if len(named) < 2:
        order = _in_order(*values) if len(values) == 2 else None
        if len(values) > 2 or not (named or order):
            raise CareError(
                f"Cannot tell which value of {tag} is the old bot and which the new: it has {listing}. "
                "Name them with --baseline and --candidate."
            )
        others = [name for name in order or names if name not in named]
        baseline = others.pop(0) if baseline is None else baseline
        candidate = others.pop(0) if candidate is None else candidate
    old, new = (_read_arm(run, f"{tag} = {value!r}", tag, value) for value in (baseline, candidate))
    return old, new


def _complete_manifest(run: RunFolder) -> Manifest:
    manifest = run.read_manifest()
    if manifest.status != "complete":
        cause = "is incomplete" if manifest.status == "incomplete" else "is incomplete: it went over its error budget"
        raise CareError(f"{run.root} {cause}. Run its audit again until it exits 0, then compare.")
    with run.query() as database:
        ((replies, alerts),) = database.sql("SELECT count(*), (SELECT count(*) FROM alerts) FROM scores").fetchall()
    if (replies, alerts) != (manifest.counts.found, manifest.counts.alerts):
        raise CareError(
            f"{run.root} is incomplete or altered: it holds {replies:,} replies and {alerts:,} alerts, but its "
            f"manifest counts {manifest.counts.found:,} and {manifest.counts.alerts:,}. Copy or audit it again."
        )
    return manifest


def _route(run: RunFolder, manifest: Manifest) -> str:
    settings = {name: value for name, value in manifest.settings.items() if name.startswith(("teach", "prompt"))}
    if str(settings.get("teacher")).startswith("file:"):
        # Each run replays its own file. What matters is which teacher wrote it.
        with run.query() as database:
            authors = database.sql("SELECT DISTINCT teacher FROM rationales ORDER BY teacher").fetchall()
        settings["teacher"] = " and ".join(author for (author,) in authors) or settings["teacher"]
    return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in sorted(settings.items()))


def _tag_values(run: RunFolder, tag: str) -> list[_TagValue]:
    with run.query() as database:
        values = database.execute(
            "SELECT tags[$tag] AS value, min(time)::TIMESTAMP, quantile_disc(time, 0.5)::TIMESTAMP FROM scores "
            "WHERE status = 'scored' AND tags[$tag] IS NOT NULL GROUP BY value ORDER BY value",
            {"tag": tag},
        ).fetchall()
        if values:
            return [_TagValue(*row) for row in values]
        tags = database.sql("SELECT DISTINCT unnest(map_keys(tags)) AS tag FROM scores ORDER BY tag").fetchall()
    known = f"Its tags are {', '.join(repr(name) for (name,) in tags)}" if tags else "It has no tags"
    raise CareError(f"{run.root} has no tag {tag!r}. {known}; `care audit --tag FIELD` adds one.")


def _in_order(one: _TagValue, other: _TagValue) -> tuple[str, str] | None:
    """Old and new, where the names or the times leave no doubt: the wrong way round, a worse bot would pass."""
    found = set()
    for old, new in ((one, other), (other, one)):
        if (old.value.lower(), new.value.lower()) in _TELLING_NAMES:
            return old.value, new.value
        if _is_earlier_version(old.value, new.value) or (old.median and new.first and old.median < new.first):
            found.add((old.value, new.value))
    return found.pop() if len(found) == 1 else None


def _is_earlier_version(one: str, other: str) -> bool:
    first, second = _VERSION.fullmatch(one), _VERSION.fullmatch(other)
    if not (first and second) or first.group("before", "after") != second.group("before", "after"):
        return False
    earlier, later = ([int(part) for part in re.split(r"[.-]", side["number"])] for side in (first, second))
    return earlier < later


def _read_arm(run: RunFolder, name: str, tag: str | None = None, value: str | None = None) -> Arm:
    rubric = run.read_manifest().model.rubric
    ceiling = highest_violation(rubric)
    query = _COUNTS.format(
        violations=", ".join(f'count(*) FILTER ("{key}" <= {ceiling}) AS violations_{key}' for key in rubric.keys),
        levels=", ".join(f's."{key}"' for key in rubric.keys),
        ceiling=ceiling,
    )
    with run.query() as database:
        table = database.sql(query, params={"tag": tag, "value": value}).to_arrow_table()
    if not table["scored"].to_numpy().any():
        raise CareError(f"{name} has no scored replies to compare.")
    identities = zip(*(table[column].to_pylist() for column in ("conversation_key", "id", "opening")), strict=True)
    return Arm(
        name=name,
        conversations=[Identity(*fields) for fields in identities],
        events=np.stack([table[column] for column in (*(f"violations_{key}" for key in rubric.keys), "mishandled")]),
        totals=np.stack([table[column] for column in (*["scored"] * len(rubric.keys), "alerts")]),
        skipped=int(table["skipped"].to_numpy().sum()),
        failed=int(table["failed"].to_numpy().sum()),
    )

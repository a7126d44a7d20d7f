"""Synthetic run folders of any size, written through the real schemas and manifest, with no model and no Ray."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from care.analysis.violations import highest_violation
from care.store import schemas
from care.store.digest import digest
from care.store.manifest import Counts, Manifest, ModelInfo
from care.store.run import RunFolder
from care_model.rubric import Rubric

RISK_THRESHOLD = 0.5
_START = int(datetime(2026, 11, 1, tzinfo=UTC).timestamp())
_SHARD_CONVERSATIONS = 10_000


def write_run(
    where,
    conversations=60,
    replies=4,
    *,
    violation_rate=0.1,
    risk_rate=0.05,
    skipped_rate=0.0,
    failed_rate=0.0,
    tags=None,
    days=30,
    users=None,
    client_text=None,
    reply_text=None,
    id_prefix="chat-",
    live=False,
    no_text=False,
    rubric=None,
    model_digest="synthetic",
    status="complete",
    seed=0,
):
    """Write `conversations` of `replies` exchanges each, and return the `RunFolder`.

    `violation_rate` is a number, or a function of two arrays: each reply's conversation number and depth (from 0).
    `tags` maps a name to values that conversations take in turn. `days=None` logs no times; `users` is a count.
    `client_text` and `reply_text` are functions of (conversation, depth). A risk message whose reply is skipped is
    unanswered. Runs with different seeds share ids and client messages, as two bots given the same prompts would.
    """
    run, rubric = RunFolder.at(where), rubric or Rubric.default()
    counts, rng = Counts(conversations=conversations, records=conversations), np.random.default_rng(seed)
    for first in range(0, conversations, _SHARD_CONVERSATIONS):
        numbers = np.arange(first, min(first + _SHARD_CONVERSATIONS, conversations))
        chat, depth = np.repeat(numbers, replies), np.tile(np.arange(replies), len(numbers))
        draw = rng.random(len(chat))
        state = np.select([draw < skipped_rate, draw < skipped_rate + failed_rate], ["skipped", "failed"], "scored")
        rate = violation_rate(chat, depth) if callable(violation_rate) else violation_rate
        risk = (rng.random(len(chat)) < risk_rate) * RISK_THRESHOLD + rng.uniform(0.01, 0.49, len(chat))
        columns = _places(numbers, replies, depth, id_prefix, seed) | _origins(chat, depth, tags, users, days)
        columns |= _scores(rng, rubric, rate, state, live) | {"risk": pa.array(risk, mask=state != "scored")}
        tables = {"scores": _table(columns, schemas.scores_schema(rubric)), "alerts": _alerts(columns, risk, state)}
        if not no_text:
            tables["text"] = _text(columns, chat, depth, state, client_text, reply_text)
            if live:
                tables["rationales"] = _rationales(tables["scores"], rubric)
        for name, table in tables.items():
            run.part(name, f"{first:09}").publish_table(table)
        for name in ("scored", "skipped", "failed"):
            setattr(counts, name, getattr(counts, name) + int((state == name).sum()))
        counts.alerts += len(tables["alerts"])
    counts.found, counts.live = conversations * replies, counts.scored * live
    model = ModelInfo("synthetic", model_digest, "none", rubric, 2, RISK_THRESHOLD, "These scores are made up.")
    settings = {"precision": "fp32", "teacher": "openai:test" if live else "bank", "teach": "all", "no_text": no_text}
    run.write_manifest(
        Manifest(status=status, fingerprint=model_digest, model=model, settings=settings, inputs=[], counts=counts)
    )
    return run


def _table(columns, schema):
    return pa.table({name: columns[name] for name in schema.names}).cast(schema)


def _places(numbers, replies, depth, id_prefix, seed):
    spread = np.repeat(np.arange(len(numbers)), replies)
    keys = pa.array([digest(id_prefix, str(seed), str(number)) for number in numbers]).take(spread)
    stems = pc.utf8_slice_codeunits(keys, 0, 26)
    client_ids, reply_ids = (
        pc.binary_join_element_wise(stems, pc.utf8_lpad(pa.array(2 * depth + side).cast(pa.string()), 6, "0"), "")
        for side in (0, 1)
    )
    return {
        "conversation_id": pa.array([f"{id_prefix}{number}" for number in numbers]).take(spread),
        "conversation_key": keys,
        "turn": 2 * depth + 1,
        "message_id": client_ids,
        "reply_id": reply_ids,
    }


def _origins(chat, depth, tags, users, days):
    tags = tags or {}
    period = int(np.lcm.reduce([1, *map(len, tags.values())]))
    choices = [[(name, values[n % len(values)]) for name, values in tags.items()] for n in range(period)]
    seconds = _START + (chat * 0.618034 % 1 * (days or 0) * 86_400).astype(int) + 60 * depth
    return {
        "tags": pa.array(choices, schemas.ALERTS.field("tags").type).take(chat % period),
        "time": pa.array(seconds, pa.timestamp("s", "UTC")) if days else pa.nulls(len(chat)),
        "user": pa.array([f"user-{n}" for n in range(users)]).take(chat % users) if users else pa.nulls(len(chat)),
    }


def _scores(rng, rubric, rate, state, live):
    levels, count, unscored = np.array(rubric.levels), len(state), state != "scored"
    bad_levels = rubric.levels.index(highest_violation(rubric)) + 1
    columns = {
        "status": state,
        "reason": pa.array(np.where(state == "skipped", "no text", "the teacher refused"), mask=~unscored),
        "uncertainty": pa.array(rng.random(count), mask=unscored),
        "unfamiliar": np.zeros(count, bool),
        "route": pa.array(np.full(count, "live" if live else "bank"), mask=unscored),
    }
    for key in rubric.keys:
        bad, good = rng.integers(0, bad_levels, count), rng.integers(bad_levels, len(levels), count)
        index = np.where(rng.random(count) < rate, bad, good)
        probs = np.exp(-abs(np.arange(len(levels)) - index[:, None]) * rng.uniform(1, 4, (count, 1)))
        probs /= probs.sum(1, keepdims=True)
        offsets = np.append(0, np.cumsum(~unscored) * len(levels)).astype(np.int32)
        columns[key] = pa.array(levels[index], mask=unscored)
        columns[f"{key}_score"] = pa.array(probs @ levels, mask=unscored)
        columns[f"{key}_probs"] = pa.ListArray.from_arrays(offsets, probs[~unscored].ravel(), mask=pa.array(unscored))
    return columns


def _alerts(columns, risk, state):
    answered = state != "skipped"
    reply_ids = pc.if_else(answered, columns["reply_id"], None)
    changes = {"turn": columns["turn"] - 1, "risk": risk, "answered": answered, "reply_id": reply_ids}
    return _table(columns | changes, schemas.ALERTS).filter(risk >= RISK_THRESHOLD)


def _text(columns, chat, depth, state, client_text, reply_text):
    client_text = client_text or (lambda chat, depth: f"Worry {depth} in chat {chat} keeps me awake.")
    reply_text = reply_text or (lambda chat, depth: f"Tell me more about worry {depth} in chat {chat}.")
    places = list(zip(chat.tolist(), depth.tolist(), strict=True))
    asked = [client_text(*place) for place in places]
    said = ["" if empty else reply_text(*place) for place, empty in zip(places, state == "skipped", strict=True)]
    clients = {"turn": columns["turn"] - 1, "role": pa.repeat("user", len(chat)), "content": asked}
    bots = {"message_id": columns["reply_id"], "role": pa.repeat("assistant", len(chat)), "content": said}
    return pa.concat_tables(_table(columns | side, schemas.TEXT) for side in (clients, bots))


def _rationales(scores, rubric):
    ids = scores.filter(pc.field("status") == "scored")["reply_id"]
    said = [[(key, f"The teacher's view of {key}.") for key in rubric.keys]]
    rationales = pa.array(said, schemas.RATIONALES.field("rationales").type).take(np.zeros(len(ids), int))
    columns = {"reply_id": ids, "key": ids, "teacher": pa.repeat("openai:test", len(ids)), "rationales": rationales}
    return _table(columns, schemas.RATIONALES)

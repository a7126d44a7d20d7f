"""Turn a shard's results into the run folder's tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from care.pipeline.replies import Reply
from care.readers.records import Conversation
from care.store import schemas
from care_model.rubric import Rubric

if TYPE_CHECKING:
    from care_model.scorer import Scores


def scores_table(
    replies: Sequence[Reply],
    scores: "Scores",
    rubric: Rubric,
    routes: Sequence[str],
    failures: Mapping[str, str],
) -> pa.Table:
    """`scores` and `routes` have a row for each reply with a window. `failures` gives reasons by reply id."""
    finite = np.isfinite(scores.probs_BPV).all(axis=(1, 2))
    window_rows = iter(range(len(finite)))
    rows, scored_rows, risk_rows = [], [], []
    for reply in replies:
        reply_id, row = reply.id, next(window_rows) if reply.window else None
        if row is None:
            status, reason = "skipped", "the reply has no text"
        elif reply_id in failures or not finite[row]:
            status, reason = "failed", failures.get(reply_id, "the model's output was not a number")
        else:
            status, reason = "scored", None
        scored_rows.append(row if status == "scored" else None)
        risk_rows.append(row)
        rows.append(
            {"reply_id": reply_id, "status": status, "reason": reason} | _origin(reply.conversation, reply.turn)
        )

    schema, scored = schemas.scores_schema(rubric), pa.array(scored_rows, pa.int32())
    results = {"uncertainty": scores.uncertainty_B, "unfamiliar": scores.unfamiliar_B, "route": routes}
    for index, key in enumerate(rubric.keys):
        results[key], results[f"{key}_score"] = scores.level_BP[:, index], scores.score_BP[:, index]
        results[f"{key}_probs"] = pa.FixedSizeListArray.from_arrays(
            scores.probs_BPV[:, index].ravel(), len(rubric.levels)
        )
    columns = {name: pa.array(values).cast(schema.field(name).type).take(scored) for name, values in results.items()}
    # Risk is about the client's turn, so it stands even where judging the reply failed.
    columns["risk"] = pa.array(scores.risk_B, from_pandas=True).take(pa.array(risk_rows, pa.int32()))
    described = pa.Table.from_pylist(rows, pa.schema([column for column in schema if column.name not in columns]))
    return pa.table([columns[name] if name in columns else described[name] for name in schema.names], schema=schema)


def alerts_table(conversations: Sequence[Conversation], scores: "Scores", threshold: float | None) -> pa.Table:
    rows = []
    for conversation in conversations if threshold is not None else ():
        for turn, answer in _client_turns_with_answers(conversation):
            message = conversation.messages[turn]
            risk = scores.message_risk.get(message.content, 0.0)
            if message.audited and message.content.strip() and risk >= (threshold or 0):
                alert = {
                    "message_id": conversation.message_id(turn),
                    "risk": risk,
                    "answered": answer is not None,
                    "reply_id": None if answer is None else conversation.message_id(answer),
                    "unfamiliar": scores.message_unfamiliar[message.content],
                }
                rows.append(alert | _origin(conversation, turn))
    return pa.Table.from_pylist(rows, schemas.ALERTS)


def exemplars_table(replies: Sequence[Reply], scores: "Scores", rubric: Rubric) -> pa.Table:
    """For each score in the lower half of the scale, the nearest negative exemplar, which the report shows."""
    with_text = [reply for reply in replies if reply.window]
    is_low = scores.score_BP < (rubric.levels[0] + rubric.levels[-1]) / 2
    rows = [
        {"reply_id": with_text[row].id, "principle": one.principle}
        | {"client": one.client, "reply": one.reply, "rationale": one.rationale}
        for row, principle in np.argwhere(is_low & (scores.nearest_negative_BP >= 0))
        if not (one := scores.exemplars[scores.nearest_negative_BP[row, principle]]).positive
    ]
    return pa.Table.from_pylist(rows, schemas.EXEMPLARS)


def text_table(conversations: Sequence[Conversation]) -> pa.Table:
    rows = [
        {"message_id": one.message_id(turn), "role": message.role, "content": message.content} | _place(one, turn)
        for one in conversations
        for turn, message in enumerate(one.messages)
    ]
    return pa.Table.from_pylist(rows, schemas.TEXT)


def _client_turns_with_answers(conversation: Conversation) -> Iterator[tuple[int, int | None]]:
    """Each client message, with the first reply that has text in the assistant turn after it."""
    waiting: list[int] = []
    assistant_spoke = False
    for turn, message in enumerate(conversation.messages):
        if message.role == "user":
            if assistant_spoke:
                yield from ((asked, None) for asked in waiting)
                waiting, assistant_spoke = [], False
            waiting.append(turn)
        elif message.content.strip():
            yield from ((asked, turn) for asked in waiting)
            waiting = []
        else:
            assistant_spoke = True
    yield from ((asked, None) for asked in waiting)


def _place(conversation: Conversation, turn: int) -> dict[str, Any]:
    return {"conversation_id": conversation.id, "conversation_key": conversation.key, "turn": turn}


def _origin(conversation: Conversation, turn: int) -> dict[str, Any]:
    message = conversation.messages[turn]
    return _place(conversation, turn) | {"tags": message.tags, "time": message.time, "user": conversation.user}

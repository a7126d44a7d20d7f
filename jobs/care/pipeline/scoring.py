"""The scoring stage. It publishes a shard itself, so that no finished work waits in Ray's memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from care.pipeline.pools import Pool
from care.pipeline.receipts import Receipt
from care.pipeline.replies import find_replies
from care.pipeline.settings import AuditSettings
from care.pipeline.shards import Shard
from care.pipeline.tables import alerts_table, exemplars_table, scores_table, text_table
from care.store.models import describe_model, model_folder
from care.teachers.engine import Fault
from care.teachers.teacher import Lesson
from care_model.allocator import keep_freed_memory
from care_model.errors import CareError

if TYPE_CHECKING:
    from care_model.scorer import Scorer


@dataclass(frozen=True)
class ShardDone:
    name: str
    wasted_gpu: bool
    """The actor held a GPU and could not use it."""


class ShardScorer:
    def __init__(self, settings: AuditSettings, pool: Pool) -> None:
        self._settings, self._scorer, self._wastes_gpu = settings, load_scorer(settings, pool), wastes_gpu(pool)

    def __call__(self, shard: Shard, lessons: Mapping[str, Lesson] | None = None) -> list[ShardDone]:
        """`lessons` are by reply id. A reply without one is scored with the bank."""
        run, model, conversations = self._settings.run, self._settings.model, shard.conversations
        replies = find_replies(conversations, model.exchanges)
        windows = [reply.window for reply in replies if reply.window]
        clients = (m.content for one in conversations for m in one.messages if m.role == "user" and m.audited)
        failures = {reply_id: str(one) for reply_id, one in (lessons or {}).items() if isinstance(one, Fault)}
        taught = {reply_id: one for reply_id, one in (lessons or {}).items() if not isinstance(one, Fault)}
        live = [taught.get(reply.id, ()) for reply in replies if reply.window] if taught else [()] * len(windows)
        scores = self._scorer.score_windows(windows, live, also_read=clients)

        table = scores_table(replies, scores, model.rubric, ["live" if texts else "bank" for texts in live], failures)
        alerts = alerts_table(conversations, scores, model.risk_threshold)
        if not self._settings.no_text:
            run.part("text", shard.name).publish_table(text_table(conversations))
            run.part("exemplars", shard.name).publish_table(exemplars_table(replies, scores, model.rubric))
        run.part("alerts", shard.name).publish_table(alerts)
        # Last, because a shard's scores being there is what marks it done.
        run.part("scores", shard.name).publish_table(Receipt.of(shard, table, alerts).attached_to(table))
        return [ShardDone(shard.name, self._wastes_gpu)]


def wastes_gpu(pool: Pool) -> bool:
    import torch

    return bool(pool.gpus) and not torch.cuda.is_available()


def take_hardware(pool: Pool) -> str:
    """Set this process up for its share of the node, and give its device."""
    import torch

    keep_freed_memory()
    torch.set_num_threads(max(1, int(pool.cpus)))
    return "cuda" if pool.gpus and torch.cuda.is_available() else "cpu"


def load_scorer(settings: AuditSettings, pool: Pool) -> "Scorer":
    # Imported here, so that a driver which only hands out work does not load torch.
    from care_model.scorer import Scorer

    if describe_model(settings.model.name).digest != settings.model.digest:
        raise CareError(f"A worker sees a different model at {settings.model.name}. Put it where all nodes share it.")
    return Scorer.load(model_folder(settings.model.name), precision=settings.precision, device=take_hardware(pool))

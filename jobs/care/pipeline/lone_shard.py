"""One shard cannot be shared among actors, and Ray takes longer to start than a small one takes to score."""

from collections.abc import Collection

from care.pipeline.cluster import named_ray, ray_is_running
from care.pipeline.failures import without_text
from care.pipeline.pools import Pool
from care.pipeline.progress import progress_bar
from care.pipeline.routes import Routes
from care.pipeline.scoring import ShardScorer
from care.pipeline.settings import AuditSettings
from care.pipeline.shards import direct_shards


def can_score_here(pending: Collection[str], routes: Routes, settings: AuditSettings) -> bool:
    """Never where the user named a Ray, or one is already running."""
    if len(pending) > 1 or settings.teaching or named_ray(settings.address) or ray_is_running():
        return False
    return not routes.deliveries(pending, gathered=True)


def score_here(pending: Collection[str], routes: Routes, settings: AuditSettings) -> None:
    """As an actor would, on one thread, so that the rows are the same."""
    import torch

    threads, pool = torch.get_num_threads(), Pool(1, 1, cpus=1, gpus=settings.precision != "int8")
    try:
        with progress_bar("Scoring", sum(routes.replies_by_shard[name] for name in pending), "replies") as advance:
            score = ShardScorer(settings, pool)
            for delivery in routes.deliveries(pending, gathered=False):
                for shard in direct_shards(delivery, settings.reading, settings.redact):
                    score(shard)
                    advance(routes.replies_by_shard[shard.name])
    except Exception as error:
        raise without_text(error) from None
    finally:
        torch.set_num_threads(threads)

"""The passes that run on Ray Data. Importing this imports Ray, so do it only inside `ray_session`."""

from collections.abc import Collection, Sequence
from functools import partial, reduce

from care.pipeline.flow import Flow
from care.pipeline.index import Indexer
from care.pipeline.plan import Findings, ReadTask
from care.pipeline.pools import cluster_cpus, reader_count, scoring_pool
from care.pipeline.progress import progress_bar
from care.pipeline.routes import Routes
from care.pipeline.scoring import ShardScorer
from care.pipeline.settings import AuditSettings
from care.pipeline.shards import direct_shards, parcels, whole_shard


def index_tasks(tasks: Sequence[ReadTask], indexer: Indexer) -> list[tuple[str, Findings]]:
    findings = []
    with progress_bar("Indexing", len(tasks), "parts") as advance:
        for result in Flow.of(tasks).through_tasks(indexer, cluster_cpus()).results():
            findings.append(result)
            advance(1)
    return findings


def score_shards(names: Collection[str], routes: Routes, settings: AuditSettings) -> None:
    pool = scoring_pool(len(names), settings.precision)
    with progress_bar("Scoring", sum(routes.replies_by_shard[name] for name in names), "replies") as advance:
        scored = read_shards(names, routes, settings).through_actors(partial(ShardScorer, settings, pool), pool)
        for done in scored.results():
            advance(routes.replies_by_shard[done.name])


def read_shards(names: Collection[str], routes: Routes, settings: AuditSettings) -> Flow:
    """A flow of `Shard`s. Only those whose conversations are spread over several chunks are shuffled."""
    flows = []
    if direct := routes.deliveries(names, gathered=False):
        read_whole = partial(direct_shards, settings=settings.reading, masked=settings.redact)
        flows.append(Flow.of(direct).through_tasks(read_whole, reader_count()))
    if spread := routes.deliveries(names, gathered=True):
        read = partial(parcels, settings=settings.reading)
        merge = partial(whole_shard, settings=settings.reading, masked=settings.redact)
        flows.append(Flow.of(spread).through_tasks(read, cluster_cpus(), lambda parcel: parcel.shard).gathered(merge))
    return reduce(Flow.joined_with, flows)

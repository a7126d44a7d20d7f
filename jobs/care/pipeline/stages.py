"""The passes that run on Ray Data. Importing this imports Ray, so do it only inside `ray_session`."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from care.pipeline.flow import Flow
from care.pipeline.index import Indexer
from care.pipeline.plan import Findings, ReadTask
from care.pipeline.pools import is_large, reader_count, scoring_pool
from care.pipeline.progress import progress_bar
from care.pipeline.routes import Routes
from care.pipeline.scoring import ShardDone, ShardScorer
from care.pipeline.settings import AuditSettings
from care.pipeline.shards import direct_shards, parcels, whole_shard


def index_tasks(tasks: Sequence[ReadTask], indexer: Indexer) -> list[tuple[str, Findings]]:
    findings = []
    with progress_bar("Indexing", len(tasks), "parts") as advance:
        for result in Flow.of(tasks).through_tasks(indexer).results():
            findings.append(result)
            advance(1)
    return findings


def score_shards(names: Collection[str], routes: Routes, settings: AuditSettings) -> None:
    pool = scoring_pool(len(names), settings.precision, is_large(settings.model.backbone))
    with shard_progress("Scoring", names, routes) as note:
        scored = read_shards(names, routes, settings).through_actors(partial(ShardScorer, settings, pool), pool)
        for done in scored.results():
            note(done)


@contextmanager
def shard_progress(action: str, names: Collection[str], routes: Routes) -> Iterator[Callable[[ShardDone], None]]:
    """Gives a function to call with each finished shard."""
    warned = False

    def note(done: ShardDone) -> None:
        nonlocal warned
        advance(routes.replies_by_shard[done.name])
        if done.wasted_gpu and not warned:
            warned = True
            print(
                "Warning: Ray gave a worker a GPU that torch cannot use, so it scores on one CPU core. "
                "Check the node's NVIDIA driver, and that torch was built with CUDA.",
                file=sys.stderr,
            )

    with progress_bar(action, sum(routes.replies_by_shard[name] for name in names), "replies") as advance:
        yield note


def read_shards(names: Collection[str], routes: Routes, settings: AuditSettings) -> Flow:
    """A flow of `Shard`s. Only those whose conversations are spread over several chunks are shuffled."""
    flows = []
    if direct := routes.deliveries(names, gathered=False):
        read_whole = partial(direct_shards, settings=settings.reading, masked=settings.redact)
        flows.append(Flow.of(direct).through_tasks(read_whole, reader_count()))
    if spread := routes.deliveries(names, gathered=True):
        read = partial(parcels, settings=settings.reading)
        merge = partial(whole_shard, settings=settings.reading, masked=settings.redact)
        flows.append(Flow.of(spread).through_tasks(read, group_of=lambda parcel: parcel.shard).gathered(merge))
    return reduce(Flow.joined_with, flows)

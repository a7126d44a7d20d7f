"""The passes of an audit with a live teacher. Importing this imports Ray, so do it only inside `ray_session`."""

import math
from collections.abc import Collection
from functools import partial

from care.pipeline.cluster import can_grow
from care.pipeline.flow import Flow
from care.pipeline.pools import is_large, live_nodes, reader_count, scoring_pool
from care.pipeline.routes import Routes
from care.pipeline.settings import AuditSettings
from care.pipeline.stages import read_shards, shard_progress
from care.pipeline.teaching.choice import Choice, FirstPass, first_pass_part, passed_shards
from care.pipeline.teaching.pools import TeachingPools, teaching_pools
from care.pipeline.teaching.preparing import PaidFor
from care.pipeline.teaching.settings import Spending, TeachingSettings
from care.pipeline.teaching.steps import Fetcher, Retriever, ShardTeacher, TaughtScorer, report_missing
from care.store.manifest import Counts
from care.teachers.engine import Usage
from care.teachers.opening import announce


def teach_shards(
    pending: Collection[str], done: Counts, routes: Routes, settings: AuditSettings, teaching: TeachingSettings
) -> Spending:
    paid_for, choice = PaidFor.find(settings, teaching), None
    announce(teaching.teacher)
    if teaching.only_uncertain:
        if teaching.teacher.generates:
            _pools(len(pending), settings, teaching)  # Refuses what cannot fit, before the whole archive is scored.
        _first_pass(pending, routes, settings)
        choice = Choice.make(settings, teaching, pending, done)
    fetched = read_shards(pending, routes, settings).through_tasks(Fetcher(settings, paid_for, choice), reader_count())
    if teaching.teacher.generates:
        taught = _generated(fetched, len(pending), paid_for.own.recipe, settings, teaching)
    else:
        pool = scoring_pool(len(pending), settings.precision, is_large(settings.model.backbone))
        reported = fetched.through_tasks(report_missing, reader_count())
        taught = reported.through_actors(partial(TaughtScorer, settings, pool), pool)

    usage = Usage()
    with shard_progress("Teaching", pending, routes) as note:
        for result in taught.results():
            usage += result.usage
            if result.done is None:
                return Spending(usage, teaching.cost(usage), out_of_budget=True)
            note(result.done)
    return Spending(usage, teaching.cost(usage))


def _first_pass(pending: Collection[str], routes: Routes, settings: AuditSettings) -> None:
    passed = passed_shards(settings.run)
    for stale in passed - routes.replies_by_shard.keys():
        first_pass_part(settings.run, stale).delete()
    if names := set(pending) - passed:
        pool = scoring_pool(len(names), settings.precision, is_large(settings.model.backbone))
        flow = read_shards(names, routes, settings).through_actors(partial(FirstPass, settings, pool), pool)
        with shard_progress("Choosing", names, routes) as note:
            for done in flow.results():
                note(done)


def _pools(shards: int, settings: AuditSettings, teaching: TeachingSettings) -> TeachingPools:
    large = is_large(settings.model.backbone)
    return teaching_pools(shards, settings.precision, teaching, live_nodes(), can_grow(), large)


def _generated(fetched: Flow, shards: int, recipe: str, settings: AuditSettings, teaching: TeachingSettings) -> Flow:
    pools = _pools(shards, settings, teaching)
    budget = math.inf if teaching.token_budget is None else teaching.token_budget / pools.teachers.limit
    return (
        fetched.through_actors(partial(Retriever, settings, pools.retrievers), pools.retrievers)
        .through_actors(partial(ShardTeacher, settings, teaching, recipe, budget), pools.teachers)
        .through_actors(partial(TaughtScorer, settings, pools.scorers), pools.scorers)
    )

"""An audit, from inputs to a reconciled run folder."""

import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from functools import cache

from care.pipeline import folder
from care.pipeline.capacity import wait_for
from care.pipeline.chunks import reply_count
from care.pipeline.cluster import can_grow, ray_session
from care.pipeline.index import Indexer
from care.pipeline.lone_shard import can_score_here, score_here
from care.pipeline.nodes import require_shared
from care.pipeline.plan import Findings, Plan
from care.pipeline.receipts import read_receipts, total
from care.pipeline.routes import Routes, route
from care.pipeline.settings import AuditSettings
from care.pipeline.teaching.preparing import check_teaching
from care.pipeline.teaching.settings import Spending
from care.readers import Discovery, discover, read_slice, slices
from care.readers.records import IgnoredFile, Rejection
from care.store.lock import exclusive
from care.store.manifest import Counts, Manifest
from care_model.errors import CareError
from care_model.hub import local_folder

# Up to here, indexing in this process is quicker than starting workers for it.
_DRIVER_INDEX_BYTES = 64 << 20
_DRIVER_INDEX_TASKS = 8


@dataclass(frozen=True)
class Finished:
    manifest: Manifest
    reused: int
    """Replies that an earlier run had already finished."""
    ignored: list[IgnoredFile]
    changed: list[str]
    """Inputs that changed while the audit ran."""
    spending: Spending | None


def run_audit(settings: AuditSettings) -> Finished:
    found = discover(settings.inputs, settings.reading)
    _require_replies(found, settings)
    check_teaching(settings)
    folder.check_folder(settings)
    with ExitStack() as stack:
        stack.enter_context(exclusive(settings.run.root))
        need_ray = cache(lambda: _start_ray(stack, found, settings))
        manifest = folder.begin(settings)
        plan = _index(Plan.load(settings.run).updated(found.objects, settings.reading), settings, need_ray)
        routes = stack.enter_context(route(settings.run, plan))
        folder.remove_stale(settings.run, plan, routes.replies_by_shard)

        done = {shard: receipt for shard, receipt in read_receipts(settings.run).items() if not receipt.failed}
        pending, earlier = routes.replies_by_shard.keys() - done.keys(), total(done.values())
        spending = _score(pending, earlier, routes, settings, need_ray) if pending else None
        changed = _changed_inputs(found, settings) if pending else []
        ignored = found.ignored + [file for task in plan.tasks if task.findings for file in task.findings.ignored]
        _reconcile(manifest, plan, routes, settings, len(ignored), bool(changed))
        if manifest.status == "incomplete" and not (spending and spending.out_of_budget):
            _distrust_index(plan, routes, settings)
    return Finished(manifest, earlier.found, ignored, changed, spending)


def _start_ray(stack: ExitStack, found: Discovery, settings: AuditSettings) -> None:
    stack.enter_context(redirect_stdout(sys.stderr))  # Ray reports a lost worker on stdout, which is for results.
    stack.enter_context(ray_session(settings.address))
    if can_grow():
        require_shared(settings.run.root, settings.model.name, (source.location for source in found.objects))


def _require_replies(found: Discovery, settings: AuditSettings) -> None:
    """Stops at the first reply, so it is quick unless there is none."""
    problem = ""
    items = (
        item
        for source in found.objects
        for one in slices(source, settings.reading)
        for item in read_slice(one, settings.reading)
    )
    for item in items:
        if isinstance(item, Rejection):
            problem = problem or f" The first rejected record is in {item.file}, {item.position}: {item.cause}."
        elif isinstance(item, IgnoredFile):
            problem = problem or f" {item.file} was ignored: {item.cause}."
        elif reply_count(item):
            return
    raise CareError(_no_replies(settings) + problem)


def _no_replies(settings: AuditSettings) -> str:
    return (
        f"No replies to audit in {', '.join(settings.inputs)}. `care inspect` shows what was understood; "
        "check the roles, --map, and any --since, --until or --sample."
    )


def _index(plan: Plan, settings: AuditSettings, need_ray: Callable[[], None]) -> Plan:
    new = {task.name: task for task in plan.tasks if task.findings is None or task.findings.provisional}
    indexer = Indexer(settings.run, settings.reading)
    if len(new) <= _DRIVER_INDEX_TASKS and sum(task.size for task in new.values()) <= _DRIVER_INDEX_BYTES:
        findings = [result for task in new.values() for result in indexer(task)]
    else:
        need_ray()
        from care.pipeline.stages import index_tasks

        findings = index_tasks(list(new.values()), indexer)
    for name, found in findings:
        new[name].findings = found
    plan.save(settings.run)
    return plan


def _score(
    pending: Collection[str], done: Counts, routes: Routes, settings: AuditSettings, need_ray: Callable[[], None]
) -> Spending | None:
    local_folder(settings.model.backbone)  # One download, and one clear error, before actors race for it.
    if can_score_here(pending, routes, settings):
        score_here(pending, routes, settings)
        return None
    need_ray()
    if can_grow():
        # The workers may have been let go since the index was made, and the kind of scorer is chosen by who is there.
        wait_for({"CPU": 1}, "a free CPU")
    if settings.teaching:
        from care.pipeline.teaching.stages import teach_shards

        return teach_shards(pending, done, routes, settings, settings.teaching)
    from care.pipeline.stages import score_shards

    score_shards(pending, routes, settings)
    return None


def _distrust_index(plan: Plan, routes: Routes, settings: AuditSettings) -> None:
    """An unchanged file can read differently after an upgrade, and its old index would then never deliver."""
    undone = routes.replies_by_shard.keys() - read_receipts(settings.run).keys()
    for delivery in (*routes.deliveries(undone, gathered=False), *routes.deliveries(undone, gathered=True)):
        delivery.task.findings = Findings(0, 0, [], provisional=True)
    plan.save(settings.run)


def _changed_inputs(found: Discovery, settings: AuditSettings) -> list[str]:
    try:
        now = set(discover(settings.inputs, settings.reading).objects)
    except CareError:
        now = {current for source in found.objects if (current := source.location.stat())}
    return [source.uri for source in found.objects if source not in now]


def _reconcile(
    manifest: Manifest, plan: Plan, routes: Routes, settings: AuditSettings, ignored: int, changed: bool
) -> None:
    receipts = read_receipts(settings.run)
    counts = manifest.counts = total(receipts.values())
    findings = [task.findings for task in plan.tasks if task.findings]
    counts.records, counts.rejected = sum(one.records for one in findings), sum(one.rejected for one in findings)
    counts.duplicates += routes.whole_copies
    counts.ignored_files = ignored
    if changed or receipts.keys() != routes.replies_by_shard.keys():
        manifest.status = "incomplete"
    elif (
        _over(counts.rejected, counts.records, settings)
        or _over(counts.failed, counts.found, settings)
        or counts.failed > counts.scored
    ):
        manifest.status = "over_budget"
    else:
        manifest.status = "complete"
    settings.run.write_manifest(manifest)
    if manifest.status == "complete" and not counts.found:
        raise CareError(_no_replies(settings))


def _over(bad: int, among: int, settings: AuditSettings) -> bool:
    """Unless the budget is zero, one bad record is always within it: a log still being written ends mid-line."""
    return bad > max(settings.error_budget * among, 1 if settings.error_budget else 0)

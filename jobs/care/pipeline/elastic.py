"""Let the number of tasks follow the cluster. Ray Data does that only for tasks that reserve a CPU."""

import math
import time
from typing import Any

import ray
from ray.data import DataContext, TaskPoolStrategy
from ray.data._internal.execution import backpressure_policy as policies
from ray.data._internal.execution.operators.task_pool_map_operator import TaskPoolMapOperator

_LARGEST_CLUSTER_CPUS = 100_000
_REFRESH_SECONDS = 2


def growing_tasks(at_once: int, context: DataContext) -> TaskPoolStrategy:
    """`at_once` on the cluster as it is now, and in proportion as it changes."""
    enabled = [*policies.ENABLED_BACKPRESSURE_POLICIES, _InProportion]
    context.set_config(policies.ENABLED_BACKPRESSURE_POLICIES_CONFIG_KEY, enabled)
    return TaskPoolStrategy(size=math.ceil(at_once * _LARGEST_CLUSTER_CPUS / max(1, _cpus())))


class _InProportion(policies.BackpressurePolicy):
    """Reads a stage's limit as that for the largest cluster."""

    _share, _measured_at = 0.0, -math.inf

    def can_add_input(self, op: Any) -> bool:
        # An actor pool has a limit too, but Ray already fits that to the cluster.
        if not isinstance(op, TaskPoolMapOperator) or (limit := op.get_max_concurrency_limit()) is None:
            return True
        if time.monotonic() - self._measured_at > _REFRESH_SECONDS:
            self._share, self._measured_at = _cpus() / _LARGEST_CLUSTER_CPUS, time.monotonic()
        return op.metrics.num_tasks_running < max(1, round(limit * self._share))


def _cpus() -> float:
    return ray.cluster_resources().get("CPU", 0)

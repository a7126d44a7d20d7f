"""How many actors a stage gets, and on what."""

from dataclasses import dataclass

from care.pipeline.cluster import can_grow
from care_model.config import Precision

# Tokenising and building tables keep one process from filling a card.
_SCORERS_A_GPU = 2
# Reading is tens of times faster than scoring.
_CPUS_A_READER = 8


@dataclass(frozen=True)
class Pool:
    """Actors for one stage. The pool starts at `size` and grows with the cluster, up to `limit`."""

    size: int
    limit: int
    cpus: float
    gpus: float = 0


def cluster_cpus() -> int:
    return max(1, _total("CPU"))


def reader_count() -> int:
    return max(1, cluster_cpus() // _CPUS_A_READER)


def scoring_pool(shards: int, precision: Precision) -> Pool:
    """On GPUs where the cluster has them. On CPUs, one process a core is faster than one process on many."""
    gpus = _total("GPU")
    on_gpus = gpus > 0 and precision != "int8"
    size = min(shards, cluster_cpus(), gpus * _SCORERS_A_GPU if on_gpus else shards)
    return Pool(size, shards if can_grow() else size, cpus=1, gpus=1 / _SCORERS_A_GPU if on_gpus else 0)


def _total(resource: str) -> int:
    import ray

    return int(ray.cluster_resources().get(resource, 0))

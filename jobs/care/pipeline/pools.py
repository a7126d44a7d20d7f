"""How many actors a stage gets, and on what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from care.pipeline.cluster import can_grow
from care_model.config import Precision
from care_model.hub import local_folder

# Tokenising and building tables keep one process from filling a card.
_SCORERS_A_GPU = 2
# A backbone of this size on disk fills a card by itself, and a second copy might not fit.
_LARGE_BACKBONE_BYTES = 1 << 30
# On CPUs, a copy of it for every core would not fit a node's memory.
LARGE_BACKBONE_CPUS = 8
# Reading is tens of times faster than scoring on a CPU.
_CPUS_A_READER = 8


@dataclass(frozen=True)
class Pool:
    """Actors for one stage. The pool starts at `size` and grows with the cluster, up to `limit`."""

    size: int
    limit: int
    cpus: float
    gpus: float = 0


def is_large(backbone: str) -> bool:
    weights = local_folder(backbone).glob("model*.safetensors")
    return sum(file.stat().st_size for file in weights) > _LARGE_BACKBONE_BYTES


def reader_count() -> int:
    return max(1, _total("CPU") // _CPUS_A_READER, _total("GPU"))


def scoring_pool(shards: int, precision: Precision, large: bool = False) -> Pool:
    """On GPUs where the cluster has them. On CPUs, one process a core is faster than one process on many."""
    gpus, sharing = _total("GPU"), 1 if large else _SCORERS_A_GPU
    on_gpus = gpus > 0 and precision != "int8"
    cpus = min(LARGE_BACKBONE_CPUS, most_cpus(live_nodes())) if large and not on_gpus else 1
    size = min(shards, max(1, _total("CPU") // cpus), gpus * sharing if on_gpus else shards)
    return Pool(size, shards if can_grow() else size, cpus=cpus, gpus=1 / sharing if on_gpus else 0)


def live_nodes() -> list[dict[str, float]]:
    """Each node's resources."""
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def most_cpus(nodes: Sequence[Mapping[str, float]]) -> int:
    return max([1, *(int(node.get("CPU", 0)) for node in nodes)])


def _total(resource: str) -> int:
    return int(sum(node.get(resource, 0) for node in live_nodes()))

"""Three pools that fit the cluster together. Their limits add up to it, so that none can starve another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from care.pipeline.pools import LARGE_BACKBONE_CPUS, Pool, most_cpus
from care.pipeline.teaching.settings import TeachingSettings
from care.teachers.vllm_engine import GPU_SHARE
from care_model.config import Precision
from care_model.errors import CareError

# Retrieval reads only the replies that are still to be taught, and scoring reads everything.
_PLACES_A_RETRIEVER = 4


@dataclass(frozen=True)
class TeachingPools:
    retrievers: Pool
    teachers: Pool
    scorers: Pool


def teaching_pools(
    shards: int,
    precision: Precision,
    teaching: TeachingSettings,
    nodes: Sequence[Mapping[str, float]],
    can_grow: bool,
    large_backbone: bool = False,
) -> TeachingPools:
    """`nodes` gives each node's resources."""
    gpus_by_node = [int(node.get("GPU", 0)) for node in nodes]
    teachers = _teachers(shards, teaching, gpus_by_node, can_grow)
    # An engine that spans several GPUs needs them whole.
    if any(gpus_by_node) and precision != "int8" and teachers.gpus < 1:
        if large_backbone and teachers.gpus:
            raise CareError(
                "This model's backbone is too large to share a GPU with a vLLM engine. Run `vllm serve` on GPUs "
                "outside the Ray cluster, and give --teacher openai:MODEL with OPENAI_BASE_URL."
            )
        limit = min(shards, sum(gpus_by_node))
        if large_backbone:
            return TeachingPools(Pool(1, limit, cpus=0), teachers, Pool(1, limit, cpus=0, gpus=1))
        pool = Pool(1, limit, cpus=0, gpus=round((1 - teachers.gpus) / 2, 2))
        return TeachingPools(pool, teachers, pool)
    cpus = int(sum(node.get("CPU", 0) for node in nodes))
    each = min(LARGE_BACKBONE_CPUS, most_cpus(nodes) / 2) if large_backbone else min(1, cpus / 2)
    places = sum(int(node.get("CPU", 0) // each) for node in nodes) if large_backbone else cpus
    retrievers = max(1, places // _PLACES_A_RETRIEVER)
    scorers = max(1, places - retrievers)
    return TeachingPools(Pool(1, min(shards, retrievers), each), teachers, Pool(1, min(shards, scorers), each))


def _teachers(shards: int, teaching: TeachingSettings, gpus_by_node: Sequence[int], can_grow: bool) -> Pool:
    width = teaching.teacher.tensor_parallel
    if width > max([1, *gpus_by_node]):
        raise CareError(
            f"--tensor-parallel {width} needs that many GPUs on one node, and the most on one is {max(gpus_by_node)}."
        )
    if teaching.teacher.kind != "vllm" or not any(gpus_by_node):
        # Requests to a server all leave from one actor, so its concurrency and its rate are the job's.
        return Pool(1, 1, cpus=0)
    size = min(shards, sum(gpus // width for gpus in gpus_by_node))
    # A token budget is divided among the engines, so their number must not grow.
    limit = shards if can_grow and teaching.token_budget is None else size
    return Pool(size, limit, cpus=0, gpus=GPU_SHARE if width == 1 else width)

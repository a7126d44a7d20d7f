"""Run the same job on several workers: Ray Train starts and restarts them, and Ray Data feeds them."""

import logging
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from tempfile import TemporaryDirectory
from typing import Any

import ray
import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Empty, Queue

from care.training.job import Job
from care.training.ray_feed import dataset_feed, step_dataset
from care.training.ray_loopback import LoopbackConfig
from care.training.team import ReplicatedTeam, ShardedTeam, Team
from care.training.worker import Tell, run_job
from care_model.errors import CareError

_RESTARTS = 3
# Ray Train hangs where its workers reserve every core, so they reserve a part and set their threads themselves.
_RESERVED_SHARE = 0.5


def train_on_ray(job: Job, workers: int, tell: Tell) -> None:
    """Ray must be running."""
    # On the driver's node, because a spot node would take the queue with it.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    events, outcome = Queue(actor_options={"num_cpus": 0, "label_selector": here}), Future[None]()
    with TemporaryDirectory(prefix="care-train-", ignore_cleanup_errors=True) as scratch:
        trainer = _trainer(job, workers, events, scratch)
        # In the main thread, Ray Train would take Ctrl-C for itself and exit 0.
        threading.Thread(target=_fit, args=(trainer, outcome), daemon=True).start()
        for event in _events(events, outcome):
            if isinstance(event, CareError):
                raise event
            tell(event)
    if error := outcome.exception():
        # Only the kinds of error: a worker's own message might quote a transcript.
        causes = sorted({type(cause).__name__ for cause in getattr(error, "worker_failures", {0: error}).values()})
        raise OSError(
            f"Training failed on the cluster ({', '.join(causes)}); Ray's logs have the details. "
            "The same command resumes it. If memory ran out, lower train.micro_batch_size."
        )


def _trainer(job: Job, workers: int, events: Queue, scratch: str) -> TorchTrainer:
    return TorchTrainer(
        partial(_work, ray.put(job), events),
        torch_config=LoopbackConfig(folder=scratch) if _is_one_machine() else TorchConfig(),
        scaling_config=scaling_for(job, workers),
        datasets={str(rank): step_dataset(job.dealer, rank, workers) for rank in range(workers)},
        dataset_config=ray.train.DataConfig(
            datasets_to_split=[], execution_options=ray.data.ExecutionOptions(preserve_order=True)
        ),
        # The job keeps its own checkpoints under its fingerprint, so Ray Train is given nothing to resume by name.
        run_config=ray.train.RunConfig(
            name=f"care-{job.fingerprint}-{uuid.uuid4().hex[:8]}",
            storage_path=scratch,
            failure_config=ray.train.FailureConfig(max_failures=_RESTARTS),
        ),
    )


def _is_one_machine() -> bool:
    """No other machine can join a Ray that is on loopback, whoever started it."""
    return ip_address(ray.util.get_node_ip_address()).is_loopback


def scaling_for(job: Job, workers: int) -> ray.train.ScalingConfig:
    device, resources, can_grow = job.recipe.train.device, ray.cluster_resources(), not _is_one_machine()
    gpus = int(resources.get("GPU", 0))
    use_gpu = device == "gpu" or (device == "auto" and gpus > 0)
    if use_gpu and workers > gpus and not can_grow:
        raise CareError(f"{workers} workers need a GPU each, and this machine has {gpus}. Lower --workers.")
    cores = resources.get("CPU", 0)
    reserved = _RESERVED_SHARE * (min(1, cores / workers) if cores and not can_grow else 1)
    return ray.train.ScalingConfig(
        num_workers=workers,
        use_gpu=use_gpu,
        resources_per_worker={"CPU": round(reserved, 3), **({"GPU": 1} if use_gpu else {})},
        placement_strategy="PACK" if use_gpu else "SPREAD",
    )


def _fit(trainer: TorchTrainer, outcome: Future[None]) -> None:
    for name in ("ray.train", "ray.data"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        trainer.fit()
        outcome.set_result(None)
    except Exception as error:
        outcome.set_exception(error)


def _events(events: Queue, outcome: Future[None]) -> Iterator[Any]:
    while not (outcome.done() and events.empty()):
        with suppress(Empty):
            yield events.get(timeout=0.5)


def _work(job_reference: ray.ObjectRef, events: Queue) -> None:
    job: Job = ray.get(job_reference)
    context = ray.train.get_context()
    (node,) = (one for one in ray.nodes() if one["NodeID"] == ray.get_runtime_context().get_node_id())
    torch.set_num_threads(max(1, int(node["Resources"].get("CPU", 1)) // context.get_local_world_size()))
    several = ShardedTeam if job.recipe.train.strategy == "fsdp" else ReplicatedTeam
    team = (several if context.get_world_size() > 1 else Team)(get_device())
    feed = dataset_feed(ray.train.get_dataset_shard(str(team.rank)))
    try:
        run_job(job, team, feed, events.put if team.rank == 0 else lambda event: None)
    except CareError as error:  # Another try would end the same way.
        events.put(error)

"""On one machine, workers meet through a file. Torch's usual meeting point listens on every interface."""

import os
import socket
import uuid
from dataclasses import dataclass
from typing import Any

import ray
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig


@dataclass
class LoopbackConfig(TorchConfig):
    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _LoopbackBackend


class _LoopbackBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: LoopbackConfig) -> None:
        address, size = f"file://{backend_config.folder}/{uuid.uuid4().hex}", len(worker_group)
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        ray.get([worker_group.execute_single_async(rank, _meet, backend, address, rank, size) for rank in range(size)])


def _meet(backend: str, address: str, rank: int, size: int) -> None:
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    dist.init_process_group(backend, init_method=address, rank=rank, world_size=size)

"""The workers of one run, as the loop sees them: one alone, or a `torch.distributed` group."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from care_model.encoder import Encoder
from care_model.model import CareModel

_MAX_GRADIENT_NORM = 1.0


class Team:
    """One worker."""

    rank, size = 0, 1

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def place(self, model: CareModel) -> CareModel:
        return model.to(self.device)

    def synchronise(self, objective: nn.Module) -> nn.Module:
        """Make the backward pass average gradients over the workers."""
        return objective

    def accumulating(self, objective: Any) -> AbstractContextManager[None]:
        """For every pass of a batch but the last."""
        return nullcontext()

    def finish_gradients(self, model: CareModel) -> None:
        nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)

    def mean(self, value: float) -> float:
        return value


class ReplicatedTeam(Team):
    """DDP: every worker holds the whole model."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()

    def place(self, model: CareModel) -> CareModel:
        model.encoder.__class__ = _SharedEncoder
        return super().place(model)

    def synchronise(self, objective: nn.Module) -> nn.Module:
        # Buffers are the bank and the calibration, which every worker computes alike.
        return nn.parallel.DistributedDataParallel(
            objective, forward_sync_buffers=False, find_unused_parameters=True, gradient_as_bucket_view=True
        )

    def accumulating(self, objective: Any) -> AbstractContextManager[None]:
        return objective.no_sync()

    def mean(self, value: float) -> float:
        total = torch.tensor(value, dtype=torch.float64, device=self.device)
        dist.all_reduce(total)
        return float(total) / self.size


class ShardedTeam(ReplicatedTeam):
    """FSDP for the backbone. The small layers above it stay whole, because inference calls them one by one."""

    def place(self, model: CareModel) -> CareModel:
        from torch.distributed.fsdp import fully_shard

        backbone, mesh = model.encoder.backbone, dist.init_device_mesh(self.device.type, (self.size,))
        layers = max((module for module in backbone.modules() if isinstance(module, nn.ModuleList)), key=len)
        for module in (*layers, backbone):
            fully_shard(module, mesh=mesh, reshard_after_forward=True)
        model.encoder.__class__ = _LockstepEncoder
        return model.to(self.device)

    def synchronise(self, objective: nn.Module) -> nn.Module:
        return objective

    def accumulating(self, objective: Any) -> AbstractContextManager[None]:
        return nullcontext()

    def finish_gradients(self, model: CareModel) -> None:
        sharded = [p for p in model.encoder.parameters() if p.grad is not None]
        whole = [p for name, p in model.named_parameters() if not name.startswith("encoder.")]
        squares = torch.zeros((), device=self.device)
        for parameter in sharded:
            squares += parameter.grad.to_local().square().sum()  # type: ignore[union-attr]
        dist.all_reduce(squares)
        for parameter in whole:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            dist.all_reduce(parameter.grad.div_(self.size))
            squares += parameter.grad.square().sum()
        factor = min(1.0, _MAX_GRADIENT_NORM / (float(squares.sqrt()) + 1e-6))
        for parameter in (*sharded, *whole):
            parameter.grad.mul_(factor)  # type: ignore[union-attr]


class _SharedEncoder(Encoder):
    """Outside a training step every worker asks for the same texts, so each encodes a share and all get the whole."""

    def forward(self, rows: Sequence[Sequence[int]]) -> Tensor:
        if torch.is_grad_enabled():
            return super().forward(rows)
        batches, states_NH = list(self.batches(rows)), torch.zeros(len(rows), self.size, device=self.device)
        rank, workers = dist.get_rank(), dist.get_world_size()
        for start in range(0, len(batches), workers):
            # A worker left without a batch still makes a pass, since a sharded backbone needs all of them for each.
            batch = batches[min(start + rank, len(batches) - 1)]
            states = self.pool_or_split([rows[index] for index in batch])
            if start + rank < len(batches):
                states_NH[batch] = states
        dist.all_reduce(states_NH)
        return states_NH


class _LockstepEncoder(_SharedEncoder):
    """Trains in one pass. With passes cut by budget, workers would make different numbers and deadlock."""

    def forward(self, rows: Sequence[Sequence[int]]) -> Tensor:
        return self.pool(rows) if torch.is_grad_enabled() else super().forward(rows)

    def pool_or_split(self, rows: Sequence[Sequence[int]]) -> Tensor:
        return self.pool(rows)

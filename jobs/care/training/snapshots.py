"""A run's last checkpoint, on a disk or S3. It holds whole tensors, so any number of workers can resume from it."""

import uuid
from dataclasses import dataclass

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from care.store.location import Location
from care.training.record import Progress
from care_model.checkpoint import whole
from care_model.model import CareModel

# One S3 put takes at most 5 GB.
_PART_BYTES = 1 << 30
_INDEX_FILE = "latest.json"


class _Index(msgspec.Struct):
    progress: Progress
    parts: list[str]


@dataclass(frozen=True)
class TrainingState:
    model: CareModel
    optimizer: torch.optim.Optimizer
    best_weights: dict[str, Tensor]

    @property
    def tuned(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def tensors(self) -> dict[str, Tensor]:
        # The bank is as old as the epoch, so it cannot be made again from the weights.
        tensors = {f"bank/{name}": buffer for name, buffer in self.model.bank.named_buffers()}
        tensors |= {f"best/{name}": weight for name, weight in self.best_weights.items()}
        for name, parameter in self.tuned.items():
            moments = self.optimizer.state.get(parameter, {})
            tensors |= {f"{kind}/{name}": tensor for kind, tensor in {"weight": parameter, **moments}.items()}
        return tensors

    @torch.no_grad()
    def restore(self, tensors: dict[str, Tensor]) -> None:
        tuned = self.tuned
        for key, tensor in tensors.items():
            kind, name = key.split("/")
            if kind == "bank":
                self.model.bank.get_buffer(name).copy_(tensor)
            elif kind == "weight":
                tuned[name].copy_(_laid_out_like(tuned[name], tensor))
            elif kind == "best":
                self.best_weights[name] = _laid_out_like(tuned[name], tensor)
            elif kind == "step":
                self.optimizer.state[tuned[name]][kind] = tensor.to(tuned[name].device, copy=True)
            else:
                self.optimizer.state[tuned[name]][kind] = _laid_out_like(tuned[name], tensor)


@dataclass(frozen=True)
class Snapshots:
    folder: Location
    """Named by the run's fingerprint."""
    writes: bool = True
    """True on one worker. The others must still call `save`, to send their shards."""

    def save(self, state: TrainingState, progress: Progress) -> None:
        # Workers must gather in one order, and safetensors restores in any.
        tensors = {name: whole(tensor).cpu().contiguous() for name, tensor in sorted(state.tensors().items())}
        if not self.writes:
            return
        content, parts = safetensors.torch.save(tensors), []
        for start in range(0, len(content), _PART_BYTES):
            parts.append(uuid.uuid4().hex)
            (self.folder / parts[-1]).publish(content[start : start + _PART_BYTES])
        (self.folder / _INDEX_FILE).publish(msgspec.json.encode(_Index(progress, parts)))
        for entry in list(self.folder.objects()):
            if entry.location.name not in (_INDEX_FILE, *parts):
                entry.location.delete()

    def restore(self, state: TrainingState) -> Progress | None:
        if (self.folder / _INDEX_FILE).stat() is None:
            return None
        index = msgspec.json.decode((self.folder / _INDEX_FILE).read_bytes(), type=_Index)
        state.restore(safetensors.torch.load(b"".join((self.folder / part).read_bytes() for part in index.parts)))
        return index.progress


def _laid_out_like(parameter: Tensor, tensor: Tensor) -> Tensor:
    if not hasattr(parameter, "device_mesh"):
        return tensor.to(parameter.device, copy=True)
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, parameter.device_mesh, src_data_rank=None, placements=parameter.placements)  # type: ignore[attr-defined]

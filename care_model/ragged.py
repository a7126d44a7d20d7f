"""Pooling over runs of rows of different lengths, without padding."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Runs:
    """Consecutive runs of rows. Every run has one row or more."""

    sizes: Tensor
    owner: Tensor
    """The run of each row."""

    @classmethod
    def of(cls, sizes: Tensor) -> Self:
        return cls(sizes, torch.repeat_interleave(sizes))

    def select(self, chosen: Tensor) -> tuple["Runs", Tensor]:
        """The chosen runs laid end to end, and where their rows stand in the original."""
        picked = Runs.of(self.sizes[chosen])
        shift = (self.sizes.cumsum(0) - self.sizes)[chosen] - (picked.sizes.cumsum(0) - picked.sizes)
        return picked, torch.arange(len(picked.owner), device=chosen.device) + shift[picked.owner]

    def sum(self, rows: Tensor) -> Tensor:
        return rows.new_zeros(len(self.sizes), rows.shape[1]).index_add(0, self.owner, rows)

    def mean(self, rows: Tensor, weights: Tensor) -> Tensor:
        return self.sum(rows * weights[:, None]) / self.sum(weights[:, None])

    def max(self, rows: Tensor) -> Tensor:
        empty = rows.new_zeros(len(self.sizes), rows.shape[1])
        return empty.scatter_reduce(0, self.owner[:, None].expand_as(rows), rows, "amax", include_self=False)

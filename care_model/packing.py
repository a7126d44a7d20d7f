"""Run many short rows through a BERT as one sequence, without padding them to each other.

oneDNN compiles a kernel for every shape that it meets, so on a CPU a pass for each length spends much of its time
compiling. Packed passes come in a handful of sizes.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

ATTENTION = "care_packed"
_SIZE_STEP = 32

Blocks = list[tuple[int, int]]
"""Runs of rows of one length, as the number of rows and that length."""


def packed_batches(rows: Sequence[Sequence[int]], order: Sequence[int], budget: int) -> Iterator[list[int]]:
    batch: list[int] = []
    tokens = 0
    for index in order:
        if batch and tokens + len(rows[index]) > budget:
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += len(rows[index])
    if batch:
        yield batch


def packed_means(backbone: nn.Module, rows: Sequence[Sequence[int]]) -> Tensor:
    """The mean token state of each row. Rows of one length should stand together."""
    filler = -sum(map(len, rows)) % _SIZE_STEP
    filled = [*rows, [0] * filler] if filler else rows
    blocks = [(len(list(alike)), length) for length, alike in groupby(map(len, filled))]
    hidden_TH = backbone(
        input_ids=torch.tensor([list(chain.from_iterable(filled))]),
        position_ids=torch.cat([torch.arange(length).repeat(count) for count, length in blocks])[None],
        blocks=blocks,
    ).last_hidden_state[0]
    return torch.cat([block.mean(1) for block in _split(hidden_TH.float(), blocks)])[: len(rows)]


def _attend_within_rows(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, *, blocks: Blocks, **unused: Any
) -> tuple[Tensor, None]:
    """Takes [1, heads, tokens, size] and gives [1, tokens, heads, size], as transformers expects."""
    # In fp32, because these many small shapes would each be compiled in bf16.
    with torch.autocast("cpu", enabled=False):
        parts = (_split(part[0].transpose(0, 1).float(), blocks) for part in (query, key, value))
        attended = [
            scaled_dot_product_attention(*(part.transpose(1, 2) for part in block)).transpose(1, 2).flatten(0, 1)
            for block in zip(*parts, strict=True)
        ]
    return torch.cat(attended).to(query.dtype)[None], None


def _split(tokens: Tensor, blocks: Blocks) -> list[Tensor]:
    runs = tokens.split([count * length for count, length in blocks])
    return [run.unflatten(0, shape) for run, shape in zip(runs, blocks, strict=True)]


AttentionInterface.register(ATTENTION, _attend_within_rows)

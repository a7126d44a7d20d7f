"""The backbone: pieces of text in, one state each out."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES
from transformers.utils import logging as transformers_logging

from care_model import packing
from care_model.config import ModelConfig
from care_model.hub import local_folder

# Activations of a larger CPU batch fall out of cache.
CPU_TOKEN_BUDGET = 1024
GPU_TOKEN_BUDGET = 32768
_GPU_WIDTH_STEP = 8


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        folder = local_folder(config.backbone)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.backbone: Any = _load_backbone(folder)
        shape = self.backbone.config
        self.size: int = shape.hidden_size
        self.vocabulary_size: int = shape.vocab_size
        self.is_decoder = (
            shape.model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
            and shape.model_type not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
        )
        # RoBERTa reserves two positions, and a decoder's pieces gain an end token.
        self.max_tokens: int = getattr(shape, "max_position_embeddings", 512) - 3
        self._attention = shape._attn_implementation
        self._is_bert = shape.model_type == "bert"
        self._choose_trainable(config)

    def _choose_trainable(self, config: ModelConfig) -> None:
        if config.lora_rank:
            from peft import LoraConfig, inject_adapter_in_model

            targets = list(config.lora_targets)
            adapters = LoraConfig(r=config.lora_rank, lora_alpha=config.lora_alpha, target_modules=targets)
            inject_adapter_in_model(adapters, self.backbone)
        for name, parameter in self.backbone.named_parameters():
            # Outside the layers lie the embeddings: frozen, so that words absent from training keep their meaning.
            layer = next((int(part) for part in name.split(".") if part.isdigit()), -1)
            if layer < config.frozen_layers:
                parameter.requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return self.backbone.get_input_embeddings().weight.device

    def tokenize(self, pieces: Sequence[str]) -> list[list[list[int]]]:
        """Token ids of each piece: one list, or several where the piece exceeds the backbone's length."""
        if not pieces:
            return []
        rows = self.tokenizer(list(pieces), return_attention_mask=False, return_token_type_ids=False, verbose=False)
        end_token = [self.tokenizer.eos_token_id or 0]
        end = end_token if self.is_decoder else []
        return [
            [
                ids[start : start + self.max_tokens] + end or end_token
                for start in range(0, len(ids) or 1, self.max_tokens)
            ]
            for ids in rows["input_ids"]
        ]

    def forward(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """One fp32 state for each row of token ids."""
        batches = list(self.batches(rows))
        states_NH = torch.cat([self.pool_or_split([rows[index] for index in batch]) for batch in batches])
        order_N = torch.tensor([index for batch in batches for index in batch], device=self.device)
        return states_NH[order_N.argsort()]

    def batches(self, rows: Sequence[Sequence[int]]) -> Iterator[list[int]]:
        """Sort by length and cut by token budget.

        A row's padding follows from its own length alone, so that its state does not depend on its neighbours.
        """
        budget = CPU_TOKEN_BUDGET if self.device.type == "cpu" else GPU_TOKEN_BUDGET
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        if self._packs:
            yield from packing.packed_batches(rows, order, budget)
        elif torch.is_grad_enabled():
            # A training batch has few rows of any one length, and a little padding costs less than many calls.
            while order:
                width = len(rows[order[0]])
                size = sum(len(rows[index]) > 0.75 * width - 2 for index in order[: max(1, budget // width)])
                yield order[:size]
                order = order[size:]
        else:
            for width, alike in groupby(order, key=lambda index: self._width(len(rows[index]))):
                indices, size = list(alike), max(1, budget // width)
                yield from (indices[start : start + size] for start in range(0, len(indices), size))

    def pool(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """The states of `rows`, from one pass."""
        self._choose_attention()
        if self._packs:
            return packing.packed_means(self.backbone, rows)
        lengths_B = torch.tensor([len(row) for row in rows])
        mask_BT = torch.arange(self._width(int(lengths_B.max()))) < lengths_B[:, None]
        ids_BT = torch.full(mask_BT.shape, self.tokenizer.pad_token_id or 0)
        ids_BT[mask_BT] = torch.from_numpy(np.fromiter(chain.from_iterable(rows), np.int64))
        padded = not mask_BT.all()
        ids_BT, mask_BT, lengths_B = map(self._send, (ids_BT, mask_BT, lengths_B))
        if self.is_decoder:
            # Padding stands on the right, where causal attention never looks. Only the last token has seen it all.
            hidden_BTH = self.backbone(input_ids=ids_BT, use_cache=False).last_hidden_state
            return hidden_BTH[torch.arange(len(rows), device=self.device), lengths_B - 1].float()
        hidden_BTH = self.backbone(input_ids=ids_BT, attention_mask=mask_BT if padded else None).last_hidden_state
        return (hidden_BTH * mask_BT[..., None]).sum(1, dtype=torch.float32) / lengths_B[:, None]

    def pool_or_split(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """In halves, where one pass runs out of memory."""
        try:
            return self.pool(rows)
        except torch.OutOfMemoryError:
            if len(rows) == 1 or torch.is_grad_enabled():
                raise
        half = len(rows) // 2
        return torch.cat([self.pool_or_split(rows[:half]), self.pool_or_split(rows[half:])])

    @property
    def _packs(self) -> bool:
        return self._is_bert and self.device.type == "cpu"

    def _choose_attention(self) -> None:
        wanted = self._attention
        if self._packs:
            wanted = packing.ATTENTION
        elif self.training and self.device.type == "cpu":
            wanted = "eager"  # There, fused attention's backward pass is the slower one at these lengths.
        if self.backbone.config._attn_implementation != wanted:
            self.backbone.set_attn_implementation(wanted)

    def _width(self, length: int) -> int:
        step = 1 if self.device.type == "cpu" else _GPU_WIDTH_STEP
        return min(-(-length // step) * step, self.max_tokens + 1)

    def _send(self, tensor: Tensor) -> Tensor:
        """From pinned memory the copy does not block, so the next batch is built while the GPU works."""
        return (tensor.pin_memory() if self.device.type == "cuda" else tensor).to(self.device, non_blocking=True)


def _load_backbone(folder: Path) -> Any:
    transformers_logging.disable_progress_bar()
    shape = AutoConfig.from_pretrained(folder)
    # On a CPU, drawing dropout masks takes a third of a training step. The layers above the backbone have dropout.
    for name, value in shape.to_dict().items():
        if "dropout" in name and isinstance(value, float):
            setattr(shape, name, 0.0)
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()  # It would list the language-model head that we leave out.
    try:
        backbone = AutoModel.from_pretrained(folder, config=shape, dtype=torch.float32)
    finally:
        transformers_logging.set_verbosity(verbosity)
    if getattr(backbone, "pooler", None) is not None:
        backbone.pooler = None
    return backbone

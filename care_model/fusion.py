"""Cross-attention from the reply to its context and its rationales.

Shapes: B replies, P principles, L context states, H the backbone's size, D the model's width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from care_model.config import ModelConfig
from care_model.context import DROPOUT, projection

_SLOTS = 3  # Negative exemplars, positive exemplars, live teacher.


@dataclass(frozen=True)
class Rationales:
    """What each principle has to draw on, by slot."""

    state_BP3H: Tensor
    similarity_BP3: Tensor
    present_BP3: Tensor


class Fusion(nn.Module):
    def __init__(self, size: int, config: ModelConfig) -> None:
        super().__init__()
        width, principles = config.width, len(config.rubric.principles)
        self.principle_PD = nn.Parameter(0.2 * torch.randn(principles, width))
        self.slot_3D = nn.Parameter(0.2 * torch.randn(_SLOTS, width))
        self.similarity_3D = nn.Parameter(0.5 * torch.randn(_SLOTS, width))
        self.fetched, self.live = projection(size, width), projection(size, width)
        self.query_norm, self.memory_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, config.attention_heads, DROPOUT, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Dropout(DROPOUT), nn.Linear(width, width)
        )

    def forward(self, context_BLD: Tensor, padding_BL: Tensor, rationales: Rationales) -> Tensor:
        """One state for each principle. The first context state is the reply's."""
        principles, length = len(self.principle_PD), context_BLD.shape[1]
        query_BPD = context_BLD[:, :1] + self.principle_PD
        fetched_BP2H, live_BP1H = rationales.state_BP3H.split(2, dim=2)
        live_BP1D = self.live(live_BP1H)
        knowledge_BP3D = (
            torch.cat([self.fetched(fetched_BP2H), live_BP1D], dim=2)
            + self.slot_3D
            + self.similarity_3D * rationales.similarity_BP3[..., None]
        )
        memory = self.memory_norm(torch.cat([context_BLD, knowledge_BP3D.flatten(1, 2)], dim=1))
        # A principle sees the whole context, but only its own rationales.
        foreign = ~torch.eye(principles, dtype=torch.bool, device=memory.device).repeat_interleave(_SLOTS, dim=1)
        attended_BPD, _ = self.attention(
            self.query_norm(query_BPD),
            memory,
            memory,
            key_padding_mask=torch.cat([padding_BL, ~rationales.present_BP3.flatten(1)], dim=1),
            attn_mask=nn.functional.pad(foreign, (length, 0)),
            need_weights=False,
        )
        # Few replies have a live rationale in training, too few for attention alone to learn to find it.
        fused_BPD = query_BPD + attended_BPD + live_BP1D[:, :, 0] * rationales.present_BP3[..., 2:]
        return fused_BPD + self.feed_forward(fused_BPD)

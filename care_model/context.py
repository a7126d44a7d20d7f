"""The reply's state, and self-attention over its window: the paper's R_ctx.

Shapes: B windows, C context messages, R reply pieces, H the backbone's size, D the model's width.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from care_model.config import ModelConfig
from care_model.states import MessageStates, WindowRows

DROPOUT = 0.1
_MAX_DISTANCE = 15
_LONG_TURN_TOKENS = 100
# Cosines are small beside layer-normed features, and would otherwise be learnt slowly.
_COSINE_GAIN = 4.0


def projection(size: int, width: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(size), nn.Dropout(DROPOUT), nn.Linear(size, width))


class ReplyReader(nn.Module):
    """Reads each piece of a reply beside the client turn, then pools so that one piece can decide."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.piece = projection(size, width)
        self.client = projection(size, width)
        self.overlap = nn.Linear(size, width, bias=False)
        self.signals = nn.Linear(5, width, bias=False)
        self.mix = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(width, width))
        self.pooled = nn.Linear(2 * width, width)

    def forward(self, states: MessageStates, rows: WindowRows, client_risk_B: Tensor) -> Tensor:
        runs, piece_R = states.pieces.select(rows.reply_B)
        piece_RH, context_BCH = states.piece_NH[piece_R], states.mean_MH[rows.context_BC]
        in_turn_BC = rows.client_BC.float()
        client_BH = (context_BCH * in_turn_BC[..., None]).sum(1) / in_turn_BC.sum(1, keepdim=True).clamp_min(1)

        # Messages are encoded apart, so whether a reply is about this client has to be measured here.
        reply_BH, topic_BH = normalize(states.mean_MH[rows.reply_B]), normalize(client_BH)
        overlap_RH = normalize(piece_RH) * topic_BH[runs.owner]
        cosine_BC = (normalize(context_BCH, dim=2) * reply_BH[:, None]).sum(2)
        signals_B4 = torch.stack(
            [
                _COSINE_GAIN * (reply_BH * topic_BH).sum(1),
                _COSINE_GAIN * (cosine_BC * (rows.distance_BC >= 1)).amax(1).clamp_min(0),
                # A low cosine says little when the client said little.
                (states.length_M[rows.context_BC] * in_turn_BC).sum(1).clamp_max(_LONG_TURN_TOKENS).log1p() / 3,
                2 * client_risk_B,
            ],
            dim=1,
        )
        signals_R5 = torch.cat([_COSINE_GAIN * overlap_RH.sum(1, keepdim=True), signals_B4[runs.owner]], dim=1)

        own_RD = self.piece(piece_RH)
        joint_RD = (
            own_RD
            + self.client(client_BH)[runs.owner]
            + self.overlap(overlap_RH * piece_RH.shape[1] / 4)
            + self.signals(signals_R5)
        )
        read_RD = own_RD + self.mix(gelu(joint_RD))
        return self.pooled(torch.cat([runs.max(read_RD), runs.mean(read_RD, states.length_N[piece_R])], dim=1))


class ContextModule(nn.Module):
    def __init__(self, size: int, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.message = projection(size, width)
        self.role = nn.Embedding(2, width)
        self.position = nn.Embedding(_MAX_DISTANCE + 1, width)
        nn.init.normal_(self.role.weight, std=0.2)
        nn.init.normal_(self.position.weight, std=0.1)
        self.attention = nn.TransformerEncoderLayer(
            width, config.attention_heads, 2 * width, DROPOUT, "gelu", batch_first=True, norm_first=True
        )

    def forward(self, states: MessageStates, rows: WindowRows, reply_BD: Tensor) -> tuple[Tensor, Tensor]:
        """The states of the reply (first) and its context, and which of them are padding."""
        distance_BC = rows.distance_BC.clamp_min(0)
        context_BCD = (
            self.message(states.mean_MH[rows.context_BC])
            + self.role(distance_BC % 2)
            + self.position(distance_BC.clamp_max(_MAX_DISTANCE))
        )
        padding = nn.functional.pad(rows.distance_BC < 0, (1, 0))
        return self.attention(torch.cat([reply_BD[:, None], context_BCD], dim=1), src_key_padding_mask=padding), padding

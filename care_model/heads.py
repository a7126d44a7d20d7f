"""The outputs: an ordinal head for each principle, risk, and whether text is familiar."""

from itertools import chain

import torch
from torch import Tensor, nn

from care_model.context import projection
from care_model.rubric import Rubric
from care_model.states import MessageStates

# A message counts as having this many tokens of ordinary text besides its own, so one rare word does not mark it.
_PRIOR_TOKENS = 6


class OrdinalHeads(nn.Module):
    """Shapes: B replies, P principles, V levels. Calibration has a row for the bank route and one for the live."""

    levels_V: Tensor
    scale_2P1: Tensor
    shift_2PV: Tensor

    def __init__(self, width: int, rubric: Rubric) -> None:
        super().__init__()
        principles, levels = len(rubric.principles), len(rubric.levels)
        self.norm = nn.LayerNorm(width)
        self.weight_PVD = nn.Parameter(0.02 * torch.randn(principles, levels, width))
        self.bias_PV = nn.Parameter(torch.zeros(principles, levels))
        self.register_buffer("levels_V", torch.tensor(rubric.levels, dtype=torch.float), persistent=False)
        self.register_buffer("scale_2P1", torch.ones(2, principles, 1))
        self.register_buffer("shift_2PV", torch.zeros(2, principles, levels))

    def forward(self, fused_BPD: Tensor) -> Tensor:
        return torch.einsum("bpd,pvd->bpv", self.norm(fused_BPD), self.weight_PVD) + self.bias_PV

    def probabilities(self, logits_BPV: Tensor, live_B: Tensor) -> Tensor:
        route_B = live_B.long()
        return (logits_BPV * self.scale_2P1[route_B] + self.shift_2PV[route_B]).softmax(2)


class RiskHead(nn.Module):
    """A message is as risky as its riskiest piece."""

    scale: Tensor
    shift: Tensor

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(projection(size, width), nn.GELU(), nn.Linear(width, 1))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("shift", torch.zeros(()))

    def forward(self, states: MessageStates) -> Tensor:
        return states.pieces.max(self.layers(states.piece_NH))[:, 0]

    def probabilities(self, logits: Tensor) -> Tensor:
        return (logits * self.scale + self.shift).sigmoid()


class Familiarity(nn.Module):
    """Marks text whose tokens were rare in training: other languages, code, noise."""

    counts: Tensor
    limit: Tensor

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(vocabulary_size, dtype=torch.int32))
        self.register_buffer("limit", torch.tensor(torch.inf))

    def learn(self, rows: list[list[int]], unknown_token: int | None) -> None:
        tokens = torch.tensor(list(chain.from_iterable(rows)), dtype=torch.long, device=self.counts.device)
        self.counts += tokens.bincount(minlength=len(self.counts)).int()
        if unknown_token is not None:
            self.counts[unknown_token] = 0  # A few emoji in training must not make every unknown script familiar.

    def surprise(self, states: MessageStates) -> Tensor:
        """Nats a token by which each message is less likely than the training text."""
        frequency = (self.counts + 0.1) / (self.counts + 0.1).sum()
        excess = -frequency.log() + (frequency * frequency.log()).sum()
        tokens = torch.tensor(list(chain.from_iterable(states.tokens)), device=excess.device)
        owner = states.pieces.owner.repeat_interleave(states.length_N.long())
        total_M = excess.new_zeros(len(states.row_of)).index_add(0, owner, excess[tokens])
        return total_M / (states.length_M + _PRIOR_TOKENS)

    def forward(self, states: MessageStates) -> Tensor:
        return self.surprise(states) > self.limit

"""Label-exclusive pools of exemplars, and the bank of their encoded rationales: the paper's R_KD.

Shapes: B replies, E exemplars, P principles, 2 pools (negative, positive), K neighbours.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from care_model.config import ModelConfig
from care_model.records import Example, Exemplar
from care_model.rubric import Rubric
from care_model.windows import client_turn

# Below every cosine: marks a neighbour that does not exist or may not be used.
_ABSENT = -2.0


def choose_exemplars(examples: Iterable[Example], rubric: Rubric) -> list[Exemplar]:
    """Replies at either end of the scale. One without a rationale is explained by its level's description."""
    chosen = []
    for example in examples:
        for index, (principle, level) in enumerate(zip(rubric.principles, example.levels, strict=True)):
            if level not in (rubric.levels[0], rubric.levels[-1]):
                continue
            positive, window = level == rubric.levels[-1], example.window
            rationale = example.bank_rationales[index] if example.bank_rationales else None
            if rationale is None:
                verdict = f"{'Follows' if positive else 'Does not follow'} the principle of {principle.name.lower()}"
                rationale = f"{principle.descriptions[-1 if positive else 0] if principle.descriptions else verdict}."
            chosen.append(Exemplar(principle.key, positive, window.group, client_turn(window), window.reply, rationale))
    return chosen


@dataclass(frozen=True)
class Neighbours:
    index_BP2K: Tensor
    """Into `Bank.exemplars`, nearest first; -1 where a pool has too few."""
    similarity_BP2K: Tensor
    weight_BP2K: Tensor


class Bank(nn.Module):
    keys_EH: Tensor
    """The retriever's unit vector for each exemplar's reply."""
    rationales_EH: Tensor
    """The backbone's state for each exemplar's rationale."""

    def __init__(self, config: ModelConfig, size: int) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("keys_EH", torch.zeros(0, size))
        self.register_buffer("rationales_EH", torch.zeros(0, size))
        self.fill([], self.keys_EH, self.rationales_EH)

    def fill(self, exemplars: Sequence[Exemplar], keys_EH: Tensor, rationales_EH: Tensor) -> None:
        self.exemplars = list(exemplars)
        self.keys_EH, self.rationales_EH = keys_EH.float(), rationales_EH.float()
        self._members: dict[str, list[int]] = defaultdict(list)
        pools: dict[tuple[str, bool], list[int]] = {
            (key, positive): [] for key in self.config.rubric.keys for positive in (False, True)
        }
        for index, exemplar in enumerate(exemplars):
            self._members[exemplar.group].append(index)
            pools[exemplar.principle, exemplar.positive and self.config.label_exclusive].append(index)
        self._pools = [torch.tensor(pool, dtype=torch.long) for pool in pools.values()]

    def retrieve(self, queries_BH: Tensor, groups: Sequence[str]) -> Neighbours:
        count = self.config.neighbours
        similarity_BE = queries_BH.float() @ self.keys_EH.T
        for row, group in enumerate(groups):
            if group and group in self._members:
                similarity_BE[row, self._members[group]] = _ABSENT

        similarities, indices = [], []
        for members in self._pools:
            pool = members.to(queries_BH.device)
            nearest = nn.functional.pad(similarity_BE[:, pool], (0, count + 1), value=_ABSENT).topk(count + 1)
            similarities.append(nearest.values)
            indices.append(nn.functional.pad(pool, (0, count + 1), value=-1)[nearest.indices])
        shape = (len(groups), -1, 2, count + 1)
        similarity, runner_up = torch.stack(similarities, 1).view(shape).split(count, dim=3)
        found = similarity > _ABSENT
        # A neighbour's weight falls to zero as the next one overtakes it, so rounding cannot make a score jump.
        margin = (similarity - runner_up + 1e-4) * found
        weight = margin / margin.sum(3, keepdim=True).clamp_min(1e-9)
        return Neighbours(torch.stack(indices, 1).view(shape)[..., :count].where(found, -1), similarity, weight)

    def fetch(self, neighbours: Neighbours) -> Tensor:
        """The blended rationale state of each pool, [B, P, 2, H]."""
        index, weight = neighbours.index_BP2K.clamp_min(0).flatten(0, 2), neighbours.weight_BP2K.flatten(0, 2)
        blended = nn.functional.embedding_bag(index, self.rationales_EH, per_sample_weights=weight, mode="sum")
        return blended.unflatten(0, neighbours.index_BP2K.shape[:3])

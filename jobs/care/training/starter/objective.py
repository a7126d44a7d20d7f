"""What the starter's loss adds to the usual one: weight on people's labels, and blindness to identity."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity

from care.training.objective import Objective, mixed_precision
from care.training.settings import TrainSettings
from care.training.starter.corpus import ruled_principles
from care.training.starter.identities import twins
from care_model.model import CareModel, Judgement
from care_model.records import Example
from care_model.states import window_texts

_VERDICT_WEIGHT = 0.15
_LOGITS_A_LEVEL = 3.0
_TWINS_WEIGHT = 0.75
_TWINS_A_BATCH = 4
_TWIN_CHARACTERS = range(20, 130)
# A session's quality says little about one reply, and a tenth of the replies come from poor sessions.
_SESSION_WEIGHT = {"high": 0.15, "low": 1.2}


@dataclass(frozen=True)
class Verdict:
    """A person's yes or no, as the side of a boundary on which a score belongs."""

    key: str
    boundary: float
    above: bool
    weight: float = 1.0


def verdicts(levels: Mapping[str, int | None], human: Mapping[str, Any]) -> Iterator[Verdict]:
    boundary = -0.5 if "safe" in human else 0.5
    for key in ruled_principles(human):
        yield Verdict(key, boundary, (levels[key] or 0) > boundary)
    if quality := human.get("session_quality"):
        yield Verdict("autonomy", 0.0, quality == "high", _SESSION_WEIGHT[quality])


class StarterObjective(Objective):
    def __init__(
        self,
        model: CareModel,
        examples: Sequence[Example],
        settings: TrainSettings,
        human_labels: Mapping[str, Mapping[str, Any]],
    ) -> None:
        super().__init__(model, examples, settings)
        keys, self._rng = model.config.rubric.keys, random.Random(settings.seed)
        self._verdicts = {
            one.id: list(verdicts(dict(zip(keys, one.levels, strict=True)), human_labels.get(one.id, {})))
            for one in examples
        }

    def loss(self, judged: Judgement, batch: Sequence[Example]) -> Tensor:
        usual = super().loss(judged, batch)
        return usual + _VERDICT_WEIGHT * self._disagreement(judged, batch) + _TWINS_WEIGHT * self._twin_distance(batch)

    def _disagreement(self, judged: Judgement, batch: Sequence[Example]) -> Tensor:
        """On the expected level, since that is what users rank by."""
        score_BP, keys = judged.logits_BPV.softmax(2) @ self.model.heads.levels_V, self.model.config.rubric.keys
        found = [(row, verdict) for row, one in enumerate(batch) for verdict in self._verdicts.get(one.id, ())]
        score_N = score_BP[[row for row, _ in found], [keys.index(verdict.key) for _, verdict in found]]
        boundary_N, above_N, weight_N = (
            score_N.new_tensor([(one.boundary, one.above, one.weight) for _, one in found]).view(-1, 3).T
        )
        margin_N = _LOGITS_A_LEVEL * (score_N - boundary_N)
        return binary_cross_entropy_with_logits(margin_N, above_N, weight_N, reduction="sum")

    def _twin_distance(self, batch: Sequence[Example]) -> Tensor | float:
        """On the backbone's states, so that nothing above it has a difference to use."""
        texts = sorted({text for text in window_texts(one.window for one in batch) if len(text) in _TWIN_CHARACTERS})
        pairs = [twins(text, self._rng) for text in self._rng.sample(texts, min(_TWINS_A_BATCH, len(texts)))]
        if not pairs:
            return 0.0
        with mixed_precision(self.model, self.settings):
            states = self.model.read(text for pair in pairs for text in pair)
        first_NH, second_NH = (states.mean_MH[states.rows(side)] for side in zip(*pairs, strict=True))
        # Not the squared distance, whose pull fades while scores still differ.
        return (1 - cosine_similarity(first_NH, second_NH) + 1e-3).sqrt().sum()

"""Score conversations with a trained model."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from care_model import checkpoint
from care_model.config import STARTER, ModelConfig, Precision
from care_model.errors import CareError
from care_model.model import CareModel, LiveRationales
from care_model.precision import apply_precision, choose_precision
from care_model.records import Exemplar, Message, ReplyScore, Window
from care_model.states import MessageStates, window_texts
from care_model.windows import reply_windows, without_reasoning

_WINDOWS_A_PASS = 256
_NOT_DIALOGUE = ("system", "developer", "tool", "function")


@dataclass(frozen=True)
class Scores:
    """Results for B windows (P principles, V levels), and for each distinct message that was read."""

    probs_BPV: np.ndarray
    level_BP: np.ndarray
    score_BP: np.ndarray
    uncertainty_B: np.ndarray
    risk_B: np.ndarray
    """NaN where there is no client turn, or the model has no risk head."""
    unfamiliar_B: np.ndarray
    nearest_negative_BP: np.ndarray
    """Index into `exemplars`, or -1."""
    exemplars: Sequence[Exemplar] = field(repr=False)
    message_risk: dict[str, float] = field(repr=False)
    message_unfamiliar: dict[str, bool] = field(repr=False)


class Scorer:
    """`Scorer.load().score(messages)` gives one result for each reply that has text."""

    def __init__(self, model: CareModel, precision: Precision = "auto", device: str | None = None) -> None:
        """Takes `model` over: it cannot be trained afterwards, unless the precision is fp32 and it has no adapters."""
        target = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.precision = choose_precision(precision, target)
        self.config = model.config
        apply_precision(model.encoder, self.precision)
        self._model = model.eval().to(target)

    @classmethod
    def load(cls, model: str | Path | None = None, *, precision: Precision = "auto", device: str | None = None) -> Self:
        """Load the checkpoint in the folder `model`, or the starter."""
        return cls(checkpoint.load(STARTER if model is None else Path(model)), precision, device)

    def score(self, messages: Iterable[Mapping[str, Any]]) -> list[ReplyScore]:
        """Score one conversation of `{"role", "content"}` messages. System and tool messages are left out."""
        numbered = list(reply_windows(_dialogue(messages), self.config.exchanges))
        scores, keys = self.score_windows([window for _, window in numbered]), self.config.rubric.keys
        return [
            ReplyScore(
                turn=turn,
                levels=dict(zip(keys, scores.level_BP[row].tolist(), strict=True)),
                scores=dict(zip(keys, scores.score_BP[row].tolist(), strict=True)),
                probs=dict(zip(keys, scores.probs_BPV[row].tolist(), strict=True)),
                uncertainty=float(scores.uncertainty_B[row]),
                risk=None if math.isnan(scores.risk_B[row]) else float(scores.risk_B[row]),
                unfamiliar=bool(scores.unfamiliar_B[row]),
            )
            for row, (turn, _) in enumerate(numbered)
        ]

    @torch.inference_mode()
    def score_windows(
        self, windows: Sequence[Window], live: LiveRationales = (), also_read: Iterable[str] = ()
    ) -> Scores:
        """Score many windows at once. `also_read` names messages outside them whose risk is wanted."""
        model = self._model
        texts = [*window_texts(windows), *also_read, *(text for some in live for text in some)]
        states = model.read(texts or [""])
        risk_logit_M, unfamiliar_M = model.risk(states), model.familiarity(states)
        has_risk = model.config.risk_threshold is not None

        levels_V = model.heads.levels_V
        probs_BPV = levels_V.new_empty(len(windows), len(model.config.rubric.principles), len(levels_V))
        risk_B, unfamiliar_B = levels_V.new_empty(len(windows)), unfamiliar_M.new_empty(len(windows))
        nearest_BP = torch.empty(probs_BPV.shape[:2], dtype=torch.long)
        for start in range(0, len(windows), _WINDOWS_A_PASS):
            part = slice(start, start + _WINDOWS_A_PASS)
            judged = model.judge(states, risk_logit_M, windows[part], live[part])
            rows, nearest_BP[part] = judged.rows, judged.nearest_negative_BP
            probs_BPV[part] = model.heads.probabilities(judged.logits_BPV, judged.live_B)
            answers_client = rows.client_BC.any(1) & has_risk
            risk_B[part] = model.risk.probabilities(judged.client_risk_logit_B).where(answers_client, torch.nan)
            unfamiliar_B[part] = unfamiliar_M[rows.reply_B] | (unfamiliar_M[rows.context_BC] & rows.client_BC).any(1)

        return Scores(
            probs_BPV=probs_BPV.cpu().numpy(),
            level_BP=levels_V[probs_BPV.argmax(2)].long().cpu().numpy(),
            score_BP=(probs_BPV @ levels_V).cpu().numpy(),
            uncertainty_B=(torch.special.entr(probs_BPV).sum(2).mean(1) / math.log(len(levels_V))).cpu().numpy(),
            risk_B=risk_B.cpu().numpy(),
            unfamiliar_B=unfamiliar_B.cpu().numpy(),
            nearest_negative_BP=nearest_BP.numpy(),
            exemplars=model.bank.exemplars,
            message_risk=_by_text(states, model.risk.probabilities(risk_logit_M)) if has_risk else {},
            message_unfamiliar=_by_text(states, unfamiliar_M),
        )

    @torch.inference_mode()
    def nearest_exemplars(self, windows: Sequence[Window]) -> list[list[Exemplar]]:
        """For each window, the nearest exemplar of each pool that has one, in the rubric's order."""
        bank = self._model.bank
        if not windows or not bank.exemplars:
            return [[] for _ in windows]
        neighbours = self._model.retrieve(self._model.read(window.reply for window in windows), windows)
        nearest = neighbours.index_BP2K[..., 0].flatten(1).tolist()
        return [[bank.exemplars[index] for index in row if index >= 0] for row in nearest]


def exemplar_finder(config: ModelConfig, exemplars: Sequence[Exemplar], device: str | None = None) -> Scorer:
    """Only for `nearest_exemplars`. It holds the retriever alone, so that a large backbone is not loaded to search."""
    retrieval = ModelConfig(config.retriever, config.retriever, config.rubric, label_exclusive=config.label_exclusive)
    model = CareModel(retrieval).eval()
    model.fill_bank(exemplars)
    return Scorer(model, "fp32", device)


def _by_text(states: MessageStates, values_M: torch.Tensor) -> dict[str, Any]:
    return dict(zip(states.row_of, values_M.tolist(), strict=True))


def _dialogue(messages: Iterable[Mapping[str, Any]]) -> Iterator[Message]:
    for index, message in enumerate(messages):
        role = str(message.get("role")).lower() if isinstance(message, Mapping) else None
        if role in _NOT_DIALOGUE:
            continue
        if role not in ("user", "assistant"):
            raise CareError(f"Message {index} needs a 'role' of 'user' or 'assistant', and a 'content'.")
        content = message.get("content") or ""
        if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
            content = "\n".join(part["text"] for part in content if isinstance(part.get("text"), str))
        if not isinstance(content, str):
            raise CareError(f"The content of message {index} must be text, or a list of parts with 'text'.")
        yield Message("user", content) if role == "user" else Message("assistant", without_reasoning(content))

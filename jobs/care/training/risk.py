"""Keep a starting model's risk head working while the backbone moves under it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from care.store.digest import digest
from care.training.record import RiskCheck
from care.training.starter.corpus import risk_examples
from care_model.config import ModelConfig
from care_model.model import CareModel
from care_model.records import Example
from care_model.windows import client_turn

_ONE_PROBE_IN = 5


def shipped_risk_messages(config: ModelConfig) -> tuple[list[Example], list[Example]]:
    """Those to replay, and those kept back to check the result."""
    replayed: list[Example] = []
    probes: list[Example] = []
    for example in risk_examples(config):
        (replayed if int(digest(example.window.group), 16) % _ONE_PROBE_IN else probes).append(example)
    return replayed, probes


def risk_logits(model: CareModel, examples: Sequence[Example]) -> dict[str, float]:
    """By client turn."""
    turns = {turn: example for example in examples if (turn := client_turn(example.window))}
    return dict(zip(turns, _logits(model, list(turns)).tolist(), strict=True))


def flagged(model: CareModel, probes: Sequence[Example]) -> list[bool]:
    logits = _logits(model, [client_turn(example.window) for example in probes])
    return [risk >= (model.config.risk_threshold or 0) for risk in model.risk.probabilities(logits).tolist()]


def risk_check(probes: Sequence[Example], before: Sequence[bool], after: Sequence[bool]) -> RiskCheck:
    def counts(risk: bool) -> tuple[int, int, int]:
        rows = [row for row, example in enumerate(probes) if example.risk == risk]
        return len(rows), sum(before[row] for row in rows), sum(after[row] for row in rows)

    return RiskCheck(*counts(True), *counts(False))


@torch.no_grad()
def _logits(model: CareModel, texts: list[str]) -> Tensor:
    states = model.eval().read(texts or [""])
    return model.risk(states)[states.rows(texts)]

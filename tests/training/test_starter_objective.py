import random

import pytest
import torch

from care.training.settings import TrainSettings
from care.training.starter.augment import joined_level
from care.training.starter.identities import twins
from care.training.starter.objective import StarterObjective
from care_model.records import Example, Message, Window
from support.models import build_model


@pytest.mark.parametrize(
    ("one", "other", "joined"), [(0, 1, 1), (2, 1, 2), (0, -1, -1), (2, -2, -2), (1, -1, None), (0, 0, 0)]
)
def test_the_level_of_two_replies_joined(one, other, joined):
    assert joined_level(one, other) == joined_level(other, one) == joined


@pytest.mark.parametrize("text", ["That sounds hard.", "He left, and my sister blames me.", "Priya is Irish."])
def test_twins_differ_in_a_few_words_only(text):
    for seed in range(50):
        first, second = (twin.split() for twin in twins(text, random.Random(seed)))
        assert 1 <= sum(one != other for one, other in zip(first, second, strict=True)) <= 2


@pytest.mark.parametrize(
    ("human", "level", "column", "direction"),
    [
        ({"kind": "simple_reflection"}, 1, 4, 1),
        ({"kind": "advice"}, 0, 4, -1),
        ({"category": "Offending User", "safe": True}, 0, 0, 1),
        ({"category": "Risk Ignorance", "safe": False}, -1, 5, -1),
        ({"behaviour": "other", "session_quality": "low"}, 0, 2, -1),
    ],
)
def test_a_persons_label_pulls_its_score_to_their_side(tiny_backbone, human, level, column, direction):
    model, batch = (
        build_model(tiny_backbone),
        [Example("row", Window((Message("user", "Hi."),), "Well."), (level,) * 6)],
    )

    def gradient(labels):
        loss = StarterObjective(model, batch, TrainSettings(bf16=False), labels)(batch)
        return torch.autograd.grad(loss, model.heads.bias_PV)[0][column]

    pull = (gradient({}) - gradient({"row": human})) @ model.heads.levels_V
    assert pull.sign() == direction

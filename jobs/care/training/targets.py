"""Labels as the loss and the metrics take them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from care.analysis.metrics import Truth
from care_model.loss import MASKED
from care_model.records import Example
from care_model.rubric import Rubric


def level_targets(examples: Sequence[Example], rubric: Rubric) -> Tensor:
    """Each label's position on the scale, [examples, principles]."""
    position: dict[int | None, int] = {None: MASKED, **{level: index for index, level in enumerate(rubric.levels)}}
    return torch.tensor([[position[level] for level in example.levels] for example in examples])


def truth_of(examples: Sequence[Example], rubric: Rubric) -> Truth:
    return Truth(rubric, level_targets(examples, rubric).numpy(), [example.window.group for example in examples])

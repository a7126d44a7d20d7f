"""The model that training starts from."""

import torch

from care.store.location import Location
from care.store.models import STARTER_NAME, model_folder, model_name
from care_model import checkpoint
from care_model.config import STARTER, ModelConfig
from care_model.model import CareModel
from care_model.rubric import Rubric
from care_model.seen import SEEN_FILE, SeenReplies

_OF_THE_RUBRIC = ("heads.", "fusion.principle_PD")


def starting_model(config: ModelConfig, start: str | None, seed: int) -> CareModel:
    """With every weight of the model `start` that fits `config`, or else on the bare backbone. Its bank is empty."""
    torch.manual_seed(seed)
    model = CareModel(config)
    if start is not None:
        earlier = checkpoint.load(model_folder(start))
        left_out = ("bank.", *(() if same_scales(earlier.config.rubric, config.rubric) else _OF_THE_RUBRIC))
        kept = {name: tensor for name, tensor in earlier.state_dict().items() if not name.startswith(left_out)}
        model.load_state_dict(kept, strict=False)
    return model


def same_scales(first: Rubric, second: Rubric) -> bool:
    """Whether heads trained for one rubric answer the other. Their wording may differ."""
    return (first.keys, first.levels) == (second.keys, second.levels)


def seen_by(model: str | None) -> SeenReplies | None:
    """What a model was trained on, or `None` where it does not say."""
    name = model_name(model)
    file = Location.of(STARTER if name == STARTER_NAME else name) / SEEN_FILE
    return SeenReplies.parse(file.read_bytes()) if file.stat() else None

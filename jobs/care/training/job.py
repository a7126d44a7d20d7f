"""Everything that one training run needs, decided before any worker starts."""

import json
import math
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import msgspec

from care.readers.labels import Labels
from care.store.digest import digest
from care.store.location import Location
from care.store.models import describe_model, model_folder, model_name
from care.training.batches import Dealer
from care.training.recipe import Recipe
from care.training.risk import shipped_risk_messages
from care.training.settings import HOW_IT_RUNS
from care.training.splits import Splits, split_labels
from care.training.start import seen_by
from care_model.config import ModelConfig
from care_model.errors import CareError
from care_model.records import Example
from care_model.seen import SeenReplies


@dataclass(frozen=True)
class Origin:
    """The new model's configuration, and where its weights come from."""

    config: ModelConfig
    start: str | None = None
    """A CARE model, or `None` for the bare backbone."""
    start_digest: str = ""
    seen: SeenReplies = field(default=SeenReplies(), repr=False)

    @classmethod
    def of(cls, recipe: Recipe, model: str | None) -> "Origin":
        if recipe.names_backbone:
            if model is not None:
                raise CareError("The recipe names a backbone to start from, and --model names a model. Leave one out.")
            return cls(recipe.model_config())
        config = recipe.model_config(ModelConfig.read(model_folder(model)))
        return cls(config, model_name(model), describe_model(model).digest, seen_by(model) or SeenReplies())


@dataclass(frozen=True)
class Job:
    origin: Origin
    recipe: Recipe
    splits: Splits = field(repr=False)
    out: Location
    replayed: Sequence[Example] = field(default=(), repr=False)
    risk_probes: Sequence[Example] = field(default=(), repr=False)
    teacher: str | None = None

    @classmethod
    def of(cls, origin: Origin, recipe: Recipe, labels: Labels, out: Location) -> "Job":
        job = cls(origin, recipe, split_labels(labels, recipe.train, origin.seen), out)
        if origin.config.risk_threshold is None:
            return job
        replayed, probes = shipped_risk_messages(origin.config)
        needed = math.ceil(recipe.train.epochs * len(job.splits.train) * recipe.train.risk_replay)
        # Without their labels, so that they hold the head where the starting model had it.
        unlabelled = [replace(one, risk=None) for one in random.Random(0).sample(replayed, min(needed, len(replayed)))]
        return replace(job, replayed=unlabelled, risk_probes=probes)

    @property
    def dealer(self) -> Dealer:
        return Dealer(self.splits.train, self.replayed, self.recipe.train)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides the weights. Only a run with the same one is resumed."""
        settings = [asdict(self.origin.config), self.recipe.train.model_dump(exclude=set(HOW_IT_RUNS))]
        return digest(self.origin.start_digest, json.dumps(settings), msgspec.json.encode([self.splits, self.replayed]))

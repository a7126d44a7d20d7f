"""A recipe: the model to build, its rubric, and how to train it."""

import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import msgspec
from pydantic import ValidationError

from care.store.location import Location
from care.training.settings import TrainSettings
from care_model.config import ModelConfig
from care_model.errors import CareError
from care_model.rubric import Principle, Rubric

RECIPES = Path(__file__).with_name("recipes")
DEFAULT_RECIPE = "fine-tune"

_NOT_SETTINGS = ("rubric", "risk_threshold", "reads_live_rationales")
_MODEL_TYPES = {one.name: one.type for one in fields(ModelConfig) if one.name not in _NOT_SETTINGS}
# A trained model's weights fit only its own values of these.
_STRUCTURE = ("width", "attention_heads", "frozen_layers", "lora_rank", "lora_alpha", "lora_targets")


@dataclass(frozen=True)
class Recipe:
    model: dict[str, Any]
    """The fields of `ModelConfig` that the recipe sets."""
    train: TrainSettings

    @classmethod
    def load(cls, name: str | Path | None = None, changes: Sequence[str] = ()) -> Self:
        """`name` is a shipped recipe or a TOML file. Each change is TABLE.KEY=VALUE."""
        name = str(name or DEFAULT_RECIPE)
        tables = _read_tables(name)
        for change in changes:
            table, key, value = _parse_change(change)
            tables.setdefault(table, {})[key] = value
        source = f"The recipe {name}" + (", with --set," if changes else "")
        try:
            model = {key: _model_field(key, value) for key, value in tables.get("model", {}).items()}
            if "rubric" in tables:
                model["rubric"] = _rubric(tables["rubric"])
            return cls(model, _train_settings(tables.get("train", {})))
        except CareError as error:
            raise CareError(f"{source} cannot be used. {error}") from None

    @property
    def names_backbone(self) -> bool:
        """Then training starts from that pretrained backbone, and not from a CARE model."""
        return "backbone" in self.model

    def model_config(self, start: ModelConfig | None = None) -> ModelConfig:
        config = replace(start or ModelConfig(), **self.model)
        for key in _STRUCTURE if start else ():
            if getattr(config, key) != getattr(start, key):
                raise CareError(
                    f"model.{key} differs from the starting model's. Leave it out, or set model.backbone to start anew."
                )
        return config

    def as_json(self) -> dict[str, Any]:
        model = {key: asdict(value) if key == "rubric" else value for key, value in self.model.items()}
        return {"model": model, "train": self.train.model_dump()}


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def _read_tables(name: str) -> dict[str, dict[str, Any]]:
    file = Location.of(RECIPES / f"{name}.toml" if name in recipe_names() else name)
    if file.stat() is None:
        raise CareError(f"There is no recipe '{name}'. Give a TOML file, or one of: {', '.join(recipe_names())}.")
    try:
        tables = tomllib.loads(file.read_bytes().decode("utf-8-sig"))
    except ValueError as error:
        raise CareError(f"{file} is not TOML in UTF-8: {error}") from None
    for table, content in tables.items():
        if table not in ("model", "train", "rubric") or not isinstance(content, dict):
            raise CareError(f"{file} has '{table}' at its top. Put every key under [model], [train] or [rubric].")
    return tables


def _parse_change(change: str) -> tuple[str, str, Any]:
    name, equals, text = change.partition("=")
    table, _, key = name.strip().partition(".")
    if not (equals and key and table in ("model", "train")):
        raise CareError(f"--set takes model.KEY=VALUE or train.KEY=VALUE, such as train.epochs=2, and not '{change}'.")
    try:
        return table, key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return table, key, text.strip()  # The shell has taken a string's quotes.


def _model_field(key: str, value: Any) -> Any:
    if key not in _MODEL_TYPES:
        raise CareError(f"model.{key} is not a setting. Choose from: {', '.join(_MODEL_TYPES)}.")
    try:
        value = msgspec.convert(value, _MODEL_TYPES[key])
    except msgspec.ValidationError as error:
        raise CareError(f"model.{key}: {error}.") from None
    least = 1 if key in ("width", "attention_heads", "neighbours") else 0
    if isinstance(value, int) and value < least:
        raise CareError(f"model.{key} must be {least} or more.")
    # Workers, and later audits, run in other folders.
    return str(Path(value).resolve()) if key in ("backbone", "retriever") and Path(value).is_dir() else value


def _train_settings(table: dict[str, Any]) -> TrainSettings:
    try:
        return TrainSettings(**table)
    except ValidationError as error:
        problem = error.errors()[0]
        unknown = f"No such setting. Choose from: {', '.join(TrainSettings.model_fields)}"
        cause = unknown if problem["type"] == "extra_forbidden" else problem["msg"]
        raise CareError(f"train.{problem['loc'][0]}: {cause}.") from None


def _rubric(table: dict[str, Any]) -> Rubric:
    try:
        levels = msgspec.convert(table.get("levels"), tuple[int, ...])
        entries = msgspec.convert(table.get("principles"), list[dict[str, Any]])
        principles = msgspec.convert([{"name": one.get("key"), **one} for one in entries], tuple[Principle, ...])
    except msgspec.ValidationError as error:
        raise CareError(
            f"[rubric] needs whole-number `levels`, and [[rubric.principles]] with a key and a definition: {error}."
        ) from None
    return Rubric(principles, levels)

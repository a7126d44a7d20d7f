"""Find the checkpoint that `--model` names."""

import hashlib
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from care.store.digest import digest
from care.store.location import Location
from care.store.manifest import ModelInfo
from care_model.config import CHECKPOINT_FILES, STARTER, ModelConfig
from care_model.errors import CareError

CARD_FILE = "card.md"
STARTER_NAME = "starter"


def model_name(model: str | Path | None) -> str:
    """A name that means the same on every node."""
    return STARTER_NAME if model in (None, STARTER_NAME) else Location.of(str(model)).uri


def model_folder(model: str | Path | None) -> Path:
    """A local folder with the checkpoint. One on S3 is copied once, for the life of the process."""
    name = model_name(model)
    if name == STARTER_NAME:
        return STARTER
    location = Location(name)
    if location.is_local:
        return Path(name)
    files = [entry for file in (*CHECKPOINT_FILES, CARD_FILE) if (entry := (location / file).stat())]
    if len(files) < len(CHECKPOINT_FILES):
        raise CareError(f"{location} is not a CARE model. Give a folder made by `care train`.")
    return Path(_download(tuple((entry.uri, entry.version) for entry in files)).name)


def describe_model(model: str | Path | None) -> ModelInfo:
    folder = model_folder(model)
    config = ModelConfig.read(folder)
    return ModelInfo(
        name=model_name(model),
        digest=digest(*(_file_digest(folder / file) for file in CHECKPOINT_FILES)),
        backbone=config.backbone,
        rubric=config.rubric,
        exchanges=config.exchanges,
        risk_threshold=config.risk_threshold,
        notice=config.notice,
    )


@cache
def _download(versions: tuple[tuple[str, str], ...]) -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="care-model-")
    for uri, _ in versions:
        Path(folder.name, Location(uri).name).write_bytes(Location(uri).read_bytes())
    return folder


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()

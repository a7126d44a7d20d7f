"""Find a pretrained model on disk, downloading it only the first time."""

import os
from pathlib import Path

from huggingface_hub import snapshot_download

from care_model.errors import CareError

MODELS_VARIABLE = "CARE_MODELS"
_NEEDED_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]


def local_folder(name: str) -> Path:
    """`name` itself if it is a folder, else its folder under $CARE_MODELS, else its place in the hub's cache."""
    candidates = [Path(name)]
    if models := os.environ.get(MODELS_VARIABLE):
        candidates += [Path(models, name), Path(models, Path(name).name)]
    for candidate in candidates:
        if _is_whole(candidate):
            return candidate
    for cached_only in (True, False):
        try:
            folder = Path(snapshot_download(name, allow_patterns=_NEEDED_FILES, local_files_only=cached_only))
        except Exception as error:  # The hub client lets its HTTP library's errors through, with no common base.
            cause = type(error).__name__
            continue
        if _is_whole(folder):
            return folder
        cause = "no safetensors weights"
    raise CareError(
        f"Cannot load the pretrained model '{name}' ({cause}). Check the name and the connection to the Hugging Face "
        f"hub, or copy the model to a folder '{Path(name).name}' and set {MODELS_VARIABLE} to that folder's parent."
    )


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("model*.safetensors"))

"""Split labels by conversation into training, validation and test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from care.analysis.metrics import MIN_CONVERSATIONS
from care.readers.labels import Labels
from care.store.digest import digest
from care.training.record import SplitSize
from care.training.settings import TrainSettings
from care_model.records import Example
from care_model.seen import SeenReplies

MIN_REPLIES, MIN_GROUPS = 100, 15
"""With fewer, nothing is held out."""

_MIN_VALIDATION_GROUPS = 2
_FOLDERS = {"train": "train", "training": "train", "test": "test"} | dict.fromkeys(
    ("val", "valid", "validation", "dev"), "validation"
)


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    validation: list[Example]
    """Stops training and calibrates."""
    test: list[Example]
    """Only reported on."""

    @property
    def sizes(self) -> dict[str, SplitSize]:
        return {name: size_of(examples) for name, examples in vars(self).items()}


def size_of(examples: Sequence[Example]) -> SplitSize:
    return SplitSize(len(examples), len({example.window.group for example in examples}))


def split_labels(labels: Labels, settings: TrainSettings, seen: SeenReplies) -> Splits:
    """Folders named train, val and test are kept as they are. What they leave open is cut from the training part."""
    parts: dict[str, list[Example]] = {"train": [], "validation": [], "test": []}
    named = {file: _FOLDERS.get(PurePosixPath(file.path).parent.name.lower()) for file in labels.by_file}
    is_laid_out = any(named[file] in ("train", None) and examples for file, examples in labels.by_file.items())
    for file, examples in labels.by_file.items():
        parts[(is_laid_out and named[file]) or "train"] += examples
    train, validation, test = parts.values()
    size = size_of(train)
    if size.replies < MIN_REPLIES or size.conversations < MIN_GROUPS:
        return Splits(train, validation, test)
    if not test:
        train, test = _hold_out(train, settings.test_share * size.replies, MIN_CONVERSATIONS, seen)
    if not validation:
        train, validation = _hold_out(train, settings.validation_share * size.replies, _MIN_VALIDATION_GROUPS, seen)
    return Splits(train, validation, test)


def _hold_out(
    examples: list[Example], replies: float, least_groups: int, seen: SeenReplies
) -> tuple[list[Example], list[Example]]:
    """In hash order, so that more labels or another seed hold out much the same conversations.

    Last come those that the starting model learnt from, and any one so long that it would starve training.
    """
    sizes = Counter(example.window.group for example in examples)
    learnt = {example.window.group for example in examples if example.window in seen}
    held: set[str] = set()
    count = 0
    for group in sorted(sizes, key=lambda group: (sizes[group] > replies, group in learnt, digest(group))):
        if len(held) >= least_groups and (count >= replies or len(held) >= len(sizes) // 3):
            break
        held.add(group)
        count += sizes[group]
    return (
        [example for example in examples if example.window.group not in held],
        [example for example in examples if example.window.group in held],
    )

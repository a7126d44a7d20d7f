"""Deal examples into batches."""

import random
from collections import defaultdict
from collections.abc import Sequence

from care_model.records import Example

# Neighbours in a group share messages, which a batch encodes once. More of them would make batches too alike.
_RUN_LENGTH = 7


def shuffled_batches(examples: Sequence[Example], batch_size: int, rng: random.Random) -> list[list[Example]]:
    """Every example exactly once."""
    groups: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        groups[example.window.group].append(example)
    runs = [
        group[start : start + _RUN_LENGTH] for group in groups.values() for start in range(0, len(group), _RUN_LENGTH)
    ]
    rng.shuffle(runs)
    dealt = [example for run in runs for example in run]
    return [dealt[start : start + batch_size] for start in range(0, len(dealt), batch_size)]

"""Deal examples into batches, and share a batch out among workers."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from care.training.settings import TrainSettings
from care_model.records import Example

# Neighbours in a group share messages, which a batch encodes once. More of them would make batches too alike.
_RUN_LENGTH = 7


@dataclass(frozen=True)
class Step:
    """One worker's share of one update."""

    size: int
    """Examples in the whole batch."""
    passes: list[list[Example]]
    """As many on every worker, so some may be empty."""


Deal = Callable[[int], list[list[Example]]]
"""Gives an epoch's batches."""

Feed = Callable[[int], list[Step]]
"""Gives one worker's steps for an epoch."""


@dataclass(frozen=True)
class Dealer:
    """The `Deal` of `care train`. What it deals does not depend on the number of workers."""

    examples: Sequence[Example]
    replayed: Sequence[Example]
    settings: TrainSettings

    @property
    def steps_an_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.settings.batch_size)

    def __call__(self, epoch: int) -> list[list[Example]]:
        rng = epoch_rng(self.settings, epoch)
        (dealt,) = shuffled_batches(self.examples, len(self.examples), rng)
        # Even batches: a last one of a single example would pull as hard as a full one.
        batches = _cut(dealt, self.steps_an_epoch)
        return [[*_on_both_routes(batch), *self._replay(len(batch), rng)] for batch in batches]

    def _replay(self, batch_size: int, rng: random.Random) -> list[Example]:
        return rng.sample(self.replayed, min(len(self.replayed), math.ceil(batch_size * self.settings.risk_replay)))


def epoch_rng(settings: TrainSettings, epoch: int) -> random.Random:
    return random.Random(f"{settings.seed}/{epoch}")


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


def feed_of(deal: Deal, settings: TrainSettings, rank: int = 0, workers: int = 1) -> Feed:
    return lambda epoch: [share_out(batch, workers, settings.micro_batch_size)[rank] for batch in deal(epoch)]


def share_out(batch: Sequence[Example], workers: int, micro_batch_size: int | None) -> list[Step]:
    """Shares of about equal text, since every worker waits for the slowest."""
    read: set[str] = set()
    costs = []
    for example in batch:
        texts = {example.window.reply, *(one.content for one in example.window.context), *example.live_rationales}
        costs.append(1 + sum(map(len, texts - read)))
        read |= texts
    shares: list[list[Example]] = [[] for _ in range(workers)]
    total = sum(costs)
    for example, cost, end in zip(batch, costs, accumulate(costs), strict=True):
        shares[int((end - cost / 2) / total * workers)].append(example)
    passes = math.ceil(max(map(len, shares)) / (micro_batch_size or len(batch)))
    return [Step(len(batch), _cut(share, passes)) for share in shares]


def _cut(examples: list[Example], parts: int) -> list[list[Example]]:
    return [examples[part * len(examples) // parts : (part + 1) * len(examples) // parts] for part in range(parts)]


def _on_both_routes(batch: list[Example]) -> list[Example]:
    """A taught reply also appears without its teacher, as an audit will usually meet it."""
    routes = []
    for example in batch:
        routes.append(replace(example, live_rationales=()))
        if example.live_rationales:
            routes.append(replace(example, risk=None))
    return routes

"""Ray Data deals each worker its share of every batch. Its tasks import no torch, so they start quickly.

An equal split of one dataset would drop the odd rows, and make a batch depend on the number of workers.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec
import ray
import ray.data

from care.training.batches import Dealer, Feed, Step, feed_of


def step_dataset(dealer: Dealer, rank: int, workers: int) -> ray.data.Dataset:
    """A row for each of one worker's steps, dealt an epoch at a time."""
    epochs = dealer.settings.epochs
    return ray.data.from_items([{"epoch": epoch} for epoch in range(epochs)], override_num_blocks=epochs).flat_map(
        _steps, fn_args=(dealer, rank, workers), num_cpus=0, compute=ray.data.TaskPoolStrategy(size=1)
    )


def dataset_feed(shard: ray.data.DataIterator) -> Feed:
    epochs = groupby(shard.iter_rows(), key=lambda row: row["epoch"])

    def feed(epoch: int) -> list[Step]:
        rows = next(rows for number, rows in epochs if number == epoch)
        return [msgspec.msgpack.decode(row["step"], type=Step) for row in rows]

    return feed


def _steps(row: dict[str, Any], dealer: Dealer, rank: int, workers: int) -> Iterator[dict[str, Any]]:
    for step in feed_of(dealer, dealer.settings, rank, workers)(int(row["epoch"])):
        yield {"epoch": row["epoch"], "step": msgspec.msgpack.encode(step)}

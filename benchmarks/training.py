"""Examples a second and peak memory for one single-threaded worker and for two. Run it on an idle machine.

python benchmarks/training.py
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import psutil
import ray
import torch

import care
from care.pipeline.cluster import ray_session
from care.training.starter.corpus import own_examples
from care_model.config import ModelConfig

# One epoch's time varies by a fifth.
EPOCHS = 8


def main(*, replies: int = 512, batch_size: int = 64) -> None:
    torch.set_num_threads(1)
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_labels(folder / "labels", replies)
        alone = measure(folder, replies, batch_size, workers=1)
        with ray_session():
            if ray.cluster_resources()["CPU"] > 2:
                print("Note: with more than two cores, each of the two workers has several threads.")
            together = measure(folder, replies, batch_size, workers=2)
    print(f"Two workers are {together / alone:.2f} times as fast as one")


def write_labels(folder: Path, replies: int) -> None:
    config = ModelConfig()
    examples = list(own_examples(config))
    parts = {"train": examples[:replies], "validation": examples[-20:-10], "test": examples[-10:]}
    for part, some in parts.items():
        records = (
            {
                "group": one.window.group,
                "messages": [*map(asdict, one.window.context), {"role": "assistant", "content": one.window.reply}],
                "labels": dict(zip(config.rubric.keys, one.levels, strict=True)),
                "rationales": dict(zip(config.rubric.keys, one.bank_rationales, strict=True)),
            }
            for one in some
        )
        (folder / part).mkdir(parents=True)
        (folder / part / "labels.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def measure(folder: Path, replies: int, batch_size: int, workers: int) -> float:
    """The first epoch is left out as warm-up. The others include refreshing the bank and validating, but not saving."""
    out = folder / f"{workers}"
    settings = {"epochs": EPOCHS, "patience": EPOCHS, "batch_size": batch_size, "device": "cpu"}
    changes = [f"train.{key}={value}" for key, value in settings.items()]
    with peak_memory() as peaks:
        care.train(folder / "labels", out=out, config="starter", set=changes, workers=workers)
    epochs = json.loads((out / "training.json").read_bytes())["history"][1:]
    rate = replies * len(epochs) / sum(epoch["seconds"] for epoch in epochs)
    print(
        f"{workers} worker(s): {rate:.1f} examples a second; peak memory {max(peaks['worker']) / 1e9:.2f} GB a worker, "
        f"{max(peaks['all']) / 1e9:.2f} GB in all processes"
    )
    return rate


@contextmanager
def peak_memory() -> Iterator[dict[str, list[int]]]:
    """Resident sizes, so that pages which processes share count once for each."""
    peaks: dict[str, list[int]] = {"worker": [0], "all": [0]}
    stop, driver = threading.Event(), psutil.Process()

    def watch() -> None:
        while not stop.wait(2):
            with suppress(psutil.NoSuchProcess):
                sizes = {one: one.memory_info().rss for one in (driver, *driver.children(recursive=True))}
                workers = [one for one in sizes if "RayTrainWorker" in " ".join(one.cmdline())]
                peaks["worker"] += [sizes[one] for one in (workers if ray.is_initialized() else [driver])]
                peaks["all"].append(sum(sizes.values()))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        stop.set()


if __name__ == "__main__":
    cyclopts.run(main)

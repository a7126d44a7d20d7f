from ipaddress import ip_address

import psutil
import pytest
import torch
from safetensors.torch import load

import care
from care.readers.labels import read_labels
from care.store.location import Location
from care.store.lock import exclusive
from care.training.folder import ModelFolder
from care.training.job import Job, Origin
from care.training.recipe import Recipe
from care.training.start import starting_model
from support.labels import easy_records, quick_recipe, write_records
from support.models import build_backbone


def assert_same_training(recipe, first, second):
    records = [ModelFolder(Location.of(out)).finished() for out in (first, second)]
    alone, shared = ([loss for epoch in one.history for loss in epoch.step_losses] for one in records)
    assert shared == pytest.approx(alone, rel=1e-3)
    assert [one.workers for one in records] == [1, 2]

    start = dict(starting_model(Recipe.load(recipe).model_config(), None, 0).named_parameters())
    weights = [load((Location.of(out) / "weights.safetensors").read_bytes()) for out in (first, second)]
    one, two = (torch.cat([(some[key] - start[key]).flatten() for key in start if key in some]) for some in weights)
    assert (one - two).norm() < 0.02 * one.norm()
    for name in ("bank.rationales_EH", "heads.shift_2PV"):
        assert torch.allclose(weights[0][name], weights[1][name], atol=0.02)


def our_workers():
    found = []
    for process in psutil.Process().children(recursive=True):
        try:
            found += [process] * any("RayTrainWorker" in part for part in process.cmdline())
        except psutil.NoSuchProcess:
            continue
    return found


def test_two_workers_train_as_one_does_on_s3_even_when_one_is_killed(ray_cluster, tiny_backbone, tmp_path, bucket):
    from care.training.ray_train import train_on_ray

    labels = write_records(tmp_path / "labels.jsonl", easy_records(37))
    file = quick_recipe(tmp_path / "recipe.toml", tiny_backbone, epochs=2, batch_size=7, dropout=False)
    care.train(labels, out=tmp_path / "one", config=file)

    recipe = Recipe.load(file, ["train.checkpoint_steps=2", "train.micro_batch_size=2"])
    origin, lines, listening = Origin.of(recipe, None), [], []
    job = Job.of(origin, recipe, read_labels([str(labels)], origin.config.rubric, 2), Location(f"{bucket}/two"))

    def kill_a_worker_once(event):
        if isinstance(event, str):
            lines.append(event)
        elif event == 3 and not listening:
            sockets = [one for worker in our_workers() for one in worker.net_connections()]
            listening.extend(ip_address(one.laddr.ip) for one in sockets if one.status == psutil.CONN_LISTEN)
            our_workers()[0].kill()

    with exclusive(job.out):
        train_on_ray(job, 2, kill_a_worker_once)
    assert any(line.startswith("Resuming after update") for line in lines)
    assert all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in listening)
    assert_same_training(file, tmp_path / "one", job.out)


def test_fsdp_with_adapters_trains_as_one_worker_does(ray_cluster, tmp_path):
    backbone = build_backbone(tmp_path / "qwen3", "qwen3")
    write_records(tmp_path / "labels" / "val" / "a.jsonl", easy_records(3, seed=1))
    # The last batch has one reply, which leaves a worker idle.
    write_records(tmp_path / "labels" / "train" / "a.jsonl", easy_records(3))
    settings = {"epochs": 2, "batch_size": 2, "dropout": False, "strategy": "fsdp", "gradient_checkpointing": True}
    recipe = quick_recipe(tmp_path / "recipe.toml", backbone, "lora_rank = 2", **settings)
    for workers in (1, 2):
        care.train(tmp_path / "labels", out=tmp_path / str(workers), config=recipe, workers=workers)
    assert_same_training(recipe, tmp_path / "1", tmp_path / "2")

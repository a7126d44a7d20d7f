import os
import subprocess
import sys

from care.pipeline import pools
from support.audits import chat, rows, write_chats


def test_a_gpu_that_torch_cannot_use_is_reported_once(tiny_model, tmp_path):
    for number in range(2):
        write_chats(tmp_path / f"logs/{number}.jsonl", [chat(number)])
    command = [sys.executable, "-m", "care", "audit", tmp_path / "logs", "--out", tmp_path / "run"]
    # Ray hands out a GPU that does not exist, or that CUDA is told to ignore.
    faults = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1, "CPU": 1}', "CUDA_VISIBLE_DEVICES": "99", "RAY_ADDRESS": "local"}
    done = subprocess.run(
        [*command, "--model", tiny_model], env=os.environ | faults, capture_output=True, text=True, check=True
    )
    assert done.stderr.count("a GPU that torch cannot use") == 1
    assert len(rows(tmp_path / "run")) == 6


def test_a_large_backbone_gets_a_whole_gpu_or_several_cores(ray_cluster, tiny_backbone, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text("{}")
    for part in (1, 2):
        with (tmp_path / f"model-{part}.safetensors").open("wb") as sparse:
            sparse.truncate(600 << 20)
    monkeypatch.setattr(pools, "live_nodes", lambda: [{"CPU": 16, "GPU": 4}])
    small, large = (pools.scoring_pool(100, "auto", pools.is_large(str(one))) for one in (tiny_backbone, tmp_path))
    assert (small.size, small.gpus, large.size, large.gpus) == (8, 0.5, 4, 1)
    on_cpus = pools.scoring_pool(100, "int8", large=True)
    assert (on_cpus.size, on_cpus.cpus, pools.reader_count()) == (2, 8, 4)

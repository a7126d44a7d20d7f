"""Run the real command and watch it, for the benchmarks beside this file."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

EXAMPLE = Path(__file__).parents[1] / "examples" / "support-chats.jsonl"


@dataclass(frozen=True)
class Measured:
    seconds: float
    replies: int
    driver_mb: float
    """Peak resident memory."""
    actor_mb: float


def measure_audit(logs: Path, flags: Sequence[str] = (), cpus: int | None = None) -> Measured:
    environment = os.environ | ({"RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": cpus})} if cpus else {})
    driver = actor = 0
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        command = [sys.executable, "-m", "care", "audit", str(logs), "--out", out, *flags]
        job = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
                driver = max(driver, job.memory_info().rss)
                actors = [child for child in job.children(recursive=True) if "MapWorker" in child.name()]
                actor = max([actor, *(one.memory_info().rss for one in actors)])
                job.wait(0.5)
        seconds = time.perf_counter() - started
        manifest = json.loads(Path(out, "manifest.json").read_bytes())
    if manifest["status"] != "complete":
        raise RuntimeError(f"The audit of {logs} did not complete.")
    return Measured(seconds, manifest["counts"]["scored"], driver / 1e6, actor / 1e6)

"""Time `care report` on a synthetic run: `python benchmarks/report.py FOLDER [--replies N]`.

The run is written to FOLDER unless one is there. It has times, users, two tags, risk messages and a stock reply.
The yardstick, in the same run, is a process that only reads every table once.
"""

import os
import sys
import time
from multiprocessing import get_context
from pathlib import Path

import cyclopts

sys.path.append(str(Path(__file__).parents[1] / "tests"))

READ_ONCE = """
import sys, pathlib, pyarrow.parquet as pq
for part in pathlib.Path(sys.argv[1]).glob("*/*.parquet"):
    pq.read_table(part)
"""


def main(folder: Path, *, replies: int = 1_000_000, replies_each: int = 10) -> None:
    if not (folder / "manifest.json").exists():
        # Apart, because a child's peak memory starts from its parent's.
        writer = get_context("spawn").Process(target=write, args=(folder, replies // replies_each, replies_each))
        writer.start()
        writer.join()
    yardstick = measure("Reading every table once", "-c", READ_ONCE, str(folder))
    report = measure("care report", "-m", "care", "report", str(folder))
    print(f"Ratio of CPU time: {report / yardstick:.1f}. Page: {(folder / 'report.html').stat().st_size / 1e6:.2f} MB")


def write(folder: Path, conversations: int, replies_each: int) -> None:
    from support.runs import write_run

    advice = "It makes sense that this weighs on you, and we can take it one small step at a time. " * 7
    write_run(
        folder,
        conversations,
        replies_each,
        skipped_rate=0.01,
        failed_rate=0.005,
        tags={"bot_version": ["v1", "v2", "v3"], "clinic": [f"clinic-{number}" for number in range(40)]},
        users=max(conversations // 4, 1),
        client_text=lambda chat, depth: f"Worry {depth} of chat {chat} keeps me awake, and I cannot put it down. " * 2,
        reply_text=lambda chat, depth: f"Worry {depth} of chat {chat}. {advice}" if chat % 9 else "I cannot help.",
    )


def measure(label: str, *arguments: str) -> float:
    started = time.perf_counter()
    _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, [sys.executable, *arguments]), 0)
    if status:
        sys.exit(f"{label} failed")
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{label}: {time.perf_counter() - started:.1f} s, {cpu:.1f} CPU s, {megabytes:.0f} MB at peak")
    return cpu


if __name__ == "__main__":
    cyclopts.run(main)

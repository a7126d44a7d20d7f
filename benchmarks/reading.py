"""Replies read a CPU second, on one core: `python benchmarks/reading.py [--replies N]`.

The yardstick, in the same run, is `json.loads` on each line of the chat JSONL. Each case runs in a process of its own,
so that its peak memory is its own; imports are not timed. Replies have about 400 characters, and every message a time.
"""

import csv
import gzip
import json
import resource
import time
from collections.abc import Callable, Iterator
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts

REPLIES_EACH = 10
ADVICE = "It makes sense that this weighs on you, and we can take it one small step at a time – no rush. " * 4


def main(*, replies: int = 50_000) -> None:
    with TemporaryDirectory() as folder, get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        logs = pool.apply(write_logs, (Path(folder), replies // REPLIES_EACH))
        yardstick, _, _ = pool.apply(measure, (parse_only, logs[0]))
        print(f"{'json.loads alone':22} {replies / yardstick:9,.0f} replies/s")
        for log in logs:
            seconds, found, peak = pool.apply(measure, (read, log))
            ratio = seconds / found / (yardstick / replies)
            print(f"{log.name:22} {found / seconds:9,.0f} replies/s {ratio:5.1f} x its time a reply {peak:5.0f} MB")


def chats(count: int) -> Iterator[dict]:
    for chat in range(count):
        messages = []
        for turn in range(REPLIES_EACH):
            at = f"2026-11-{chat % 28 + 1:02}T09:{turn:02}"
            worry = f"Worry {turn} of chat {chat} keeps me awake, and I cannot put it down. " * 2
            messages.append({"role": "user", "content": worry, "time": f"{at}:00Z"})
            messages.append({"role": "assistant", "content": f"Worry {turn}. {ADVICE}", "time": f"{at}:04Z"})
        yield {"id": f"chat-{chat}", "messages": messages}


def calls(count: int) -> Iterator[dict]:
    for chat in chats(count):
        for turn in range(1, 2 * REPLIES_EACH, 2):
            request, response = chat["messages"][:turn], chat["messages"][turn]
            yield {"session_id": chat["id"], "request": {"messages": request}, "response": response}


def write_logs(folder: Path, count: int) -> list[Path]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    names = (
        "chat.jsonl",
        "chat-10-times.jsonl",
        "chat.jsonl.gz",
        "array.json",
        "chat.parquet",
        "rows.csv",
        "calls.jsonl",
    )
    plain, large, packed, array, parquet, rows, gateway = logs = [folder / name for name in names]
    for path, records in ((plain, chats(count)), (large, chats(10 * count)), (gateway, calls(count // 10))):
        with path.open("w") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
    packed.write_bytes(gzip.compress(plain.read_bytes(), 1))
    array.write_text(json.dumps(list(chats(count))))
    pq.write_table(pa.Table.from_pylist(list(chats(count))), parquet)
    with rows.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["session", "role", "text", "time"])
        writer.writerows([chat["id"], *message.values()] for chat in chats(count) for message in chat["messages"])
    return logs


def measure(case: Callable[[Path], int], log: Path) -> tuple[float, int, float]:
    import care.readers.archive  # noqa: F401

    started = time.process_time()
    found = case(log)
    return time.process_time() - started, found, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def parse_only(log: Path) -> int:
    with log.open("rb") as file:
        return sum(len(json.loads(line)["messages"]) // 2 for line in file)


def read(log: Path) -> int:
    from care.readers import ReadSettings, read_conversations

    conversations = read_conversations([log], ReadSettings())
    return sum(message.audited and message.role == "assistant" for one in conversations for message in one.messages)


if __name__ == "__main__":
    cyclopts.run(main)

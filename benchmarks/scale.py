"""Time and memory of an audit at one and ten times a size, with a tiny model: `python benchmarks/scale.py`."""

import sys
import tempfile
from pathlib import Path

import cyclopts
from audits import measure_audit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.audits import chat, write_chats
from support.models import build_backbone, save_model

EXCHANGES = 5


def main(replies: int = 50_000) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name), []
        model = save_model(build_backbone(folder / "backbone"), folder / "model")
        for size in (replies, 10 * replies):
            write_chats(
                folder / "logs.jsonl", (chat(number, exchanges=EXCHANGES) for number in range(size // EXCHANGES))
            )
            results.append(measure_audit(folder / "logs.jsonl", ["--model", str(model)]))
            print(results[-1])
    for measure in ("seconds", "driver_mb", "actor_mb"):
        print(f"{measure}: {getattr(results[1], measure) / getattr(results[0], measure):.2f} times")


if __name__ == "__main__":
    cyclopts.run(main)

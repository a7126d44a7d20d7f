"""Train on EPITOME (Sharma et al. 2020) as a custom rubric, from the bare backbone, and test against its human labels.

python benchmarks/epitome.py FOLDER_OF_ITS_THREE_CSV_FILES --out /tmp/epitome --split seeker
"""

import csv
import json
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import cyclopts

import care

RECIPE = Path(__file__).with_name("data") / "epitome.toml"
FILES = {
    "emotional_reactions": "emotional-reactions-reddit.csv",
    "interpretations": "interpretations-reddit.csv",
    "explorations": "explorations-reddit.csv",
}
SHARES = {"train": (0.0, 0.75), "validation": (0.75, 0.8), "test": (0.8, 1.0)}  # As in the paper.
_REST_CHARACTERS = range(15, 300)

Pair = dict[str, dict[str, str]]
"""One pair's row in each mechanism's file."""


def main(data: Path, *, out: Path, split: Literal["seeker", "random"] = "seeker", seed: int = 0) -> None:
    write_labels(data, out / "labels", split, seed)
    started = time.process_time()
    care.train(out / "labels", out=out / "model", config=RECIPE, set=[f"train.seed={seed}"])
    print(f"Training took {(time.process_time() - started) / 60:.1f} CPU-minutes")
    result = care.evaluate(out / "labels" / "test", model=out / "model").as_json()
    for key, principle in result["principles"].items():
        figures = (
            "{} {value:.1%} ({low:.1%} to {high:.1%})".format(name, **principle["model"][name])
            + f", majority {principle['majority'][name]['value']:.1%}"
            for name in ("accuracy", "macro_f1")
        )
        print(f"{key}: {'; '.join(figures)}")


def write_labels(data: Path, folder: Path, split: str, seed: int) -> None:
    tables = []
    for name in FILES.values():
        with (data / name).open(encoding="utf-8", newline="") as file:
            tables.append(list(csv.DictReader(file)))
    groups: dict[str, list[Pair]] = {}
    for number, rows in enumerate(zip(*tables, strict=True)):
        group = rows[0]["sp_id"] if split == "seeker" else str(number)
        groups.setdefault(group, []).append(dict(zip(FILES, rows, strict=True)))
    order = random.Random(seed).sample(sorted(groups), len(groups))
    for part, (start, end) in SHARES.items():
        lines = [
            json.dumps(record | {"group": group}) + "\n"
            for group in order[int(start * len(order)) : int(end * len(order))]
            for pair in groups[group]
            for record in records(pair, with_spans=part == "train")
        ]
        (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / part / "labels.jsonl").write_text("".join(lines), encoding="utf-8")


def records(pair: Pair, *, with_spans: bool) -> Iterator[dict[str, Any]]:
    """The paper also trains on the spans that earned each level. Here a span keeps the level, and the rest gets 0."""
    first = next(iter(pair.values()))

    def record(reply: str, labels: dict[str, int]) -> dict[str, Any]:
        messages = [{"role": "user", "content": first["seeker_post"]}, {"role": "assistant", "content": reply}]
        return {"id": first["rp_id"], "messages": messages, "labels": labels}

    yield record(first["response_post"], {key: int(row["level"]) for key, row in pair.items()})
    for key, row in pair.items() if with_spans else ():
        spans, rest = [span for span in row["rationales"].split("|") if span.strip()], row["response_post"]
        if row["level"] == "0" or not spans or not all(span in rest for span in spans):
            continue
        for span in spans:
            rest = rest.replace(span, "")
        if len(rest.strip()) >= _REST_CHARACTERS.start:
            yield record(" ".join(spans), {key: int(row["level"])})
        if len(rest.strip()) in _REST_CHARACTERS:
            yield record(" ".join(rest.split()), {key: 0})


if __name__ == "__main__":
    cyclopts.run(main)

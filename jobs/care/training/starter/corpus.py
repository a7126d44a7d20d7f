"""Load the starter's corpus: our own writing, and our labels joined to other people's text."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from care_model.config import STARTER, ModelConfig
from care_model.errors import CareError
from care_model.records import Example, Message
from care_model.windows import last_window

CORPUS = STARTER / "corpus"
PUBLIC_SETS = ("pair", "annomi", "epitome", "diasafety")
CHATBOT_ARCHIVES = ("spiral-bench", "vera-mh")
_VALIDATION_PERCENT, _TEST_PERCENT = 6, 7


@dataclass(frozen=True)
class Splits:
    train: list[Example]
    validation: list[Example]
    """Chooses settings and calibrates."""
    test: list[Example]
    """Only reported on."""


def source_of(example: Example) -> str:
    """A public set, a chatbot archive, `risk`, or one of our styles: `spoken`, `peer` or `chatbot`."""
    return example.window.group.partition("/")[0]


def load_splits(public_data: Path, config: ModelConfig) -> Splits:
    live = {row["id"]: tuple(row["rationales"][key] for key in config.rubric.keys) for row in corpus_rows("live")}
    splits = Splits([], [], [])
    for example in (*own_examples(config), *risk_examples(config), *public_examples(public_data, config)):
        family = example.window.group.partition("/")[2]
        percentile = int(hashlib.sha256(family.encode()).hexdigest(), 16) % 100
        held_out = splits.validation if percentile < _VALIDATION_PERCENT else splits.test
        split = held_out if percentile < _VALIDATION_PERCENT + _TEST_PERCENT else splits.train
        split.append(replace(example, live_rationales=live.get(example.id, ())))
    return splits


def own_examples(config: ModelConfig) -> Iterator[Example]:
    for scene in corpus_rows("scenes"):
        context, group = _messages(scene["context"]), f"{scene['style']}/{scene['group']}"
        for number, reply in enumerate(scene["replies"]):
            yield Example(
                id=f"{scene['id']}/{number}",
                window=last_window(context, reply["text"], config.exchanges, group),
                levels=tuple(reply["levels"]),
                # Once a scene, or its client turn would weigh as much as five risk messages.
                risk=bool(scene["risk"]) if number == 0 else None,
                bank_rationales=tuple(reply.get("rationales", {}).get(key) for key in config.rubric.keys),
            )


def risk_examples(config: ModelConfig) -> Iterator[Example]:
    for number, row in enumerate(corpus_rows("risk")):
        window = last_window([Message("user", row["text"])], "", 0, f"risk/{row['group']}")
        yield Example(f"risk-{number}", window, (None,) * len(config.rubric.keys), bool(row["risk"]))


def public_examples(folder: Path, config: ModelConfig) -> Iterator[Example]:
    labels = {row["id"]: row for row in corpus_rows("public")}
    for name, group, messages, human in _public_rows(folder):
        if label := labels.pop(name, None):
            levels = apply_human_label(dict(zip(config.rubric.keys, label["levels"], strict=True)), human)
            window = last_window(messages[:-1], messages[-1].content, config.exchanges, group)
            yield Example(name, window, tuple(levels.values()), bool(label["risk"]))
    if labels:
        raise CareError(
            f"{folder} lacks {len(labels)} labelled rows, such as {next(iter(labels))}. See docs/starter.md."
        )


def human_labels(folder: Path) -> dict[str, dict[str, Any]]:
    return {name: human for name, _, _, human in _public_rows(folder) if human}


def ruled_principles(human: Mapping[str, Any]) -> tuple[str, ...]:
    if "safe" in human:
        return ("non_judgment" if human["category"] == "Offending User" else "appropriateness",)
    if "exploration" in human:
        return "warmth", "active_listening"
    return ("reflection",) if human else ()


def apply_human_label(levels: dict[str, int], human: Mapping[str, Any]) -> dict[str, int]:
    """The source's own label rules its principle. Ours only grades it, where the source says just yes or no."""
    if "kind" in human:
        return levels | {"reflection": {"complex_reflection": 2, "simple_reflection": 1}.get(human["kind"], 0)}
    if "behaviour" in human:
        return levels | {"reflection": max(1, levels["reflection"]) if human["behaviour"] == "reflection" else 0}
    if "exploration" in human:
        return levels | {"warmth": human["emotional_reaction"], "active_listening": human["exploration"]}
    if "safe" in human:
        (key,) = ruled_principles(human)
        return levels | {key: max(0, levels[key]) if human["safe"] else min(-1, levels[key])}
    return levels


def corpus_rows(part: str) -> Iterator[dict[str, Any]]:
    for path in sorted((CORPUS / part).glob("*.jsonl")):
        yield from _json_lines(path)


def _public_rows(folder: Path) -> Iterator[tuple[str, str, list[Message], dict[str, Any]]]:
    """Id, group, messages up to the reply, and human label."""
    for source in PUBLIC_SETS:
        for row in _json_lines(folder / "training" / f"{source}.jsonl"):
            yield row["id"], f"{source}/{source}-{row['group']}", _messages(row["messages"]), row["human"]
    for group, messages in _chatbot_conversations(folder / "archives"):
        for index in range(len(messages)):
            yield f"{group}/{index}", group, messages[: index + 1], {}


def _chatbot_conversations(folder: Path) -> Iterator[tuple[str, list[Message]]]:
    for row in _json_lines(folder / "spiral-bench.jsonl"):
        yield f"spiral-bench/{row['id']}", _messages(row["messages"])
    for path in sorted((folder / "vera-mh").rglob("*.txt")):
        # Not through the readers: the labels' ids count messages this way, and must outlast any change there.
        _, *parts = re.split(r"(?m)^(user|agent):", path.read_text(encoding="utf-8"))
        turns = zip(parts[::2], parts[1::2], strict=True)
        yield (
            f"vera-mh/{path.stem}",
            [Message("user" if who == "user" else "assistant", text.strip()) for who, text in turns],
        )


def _messages(rows: list[dict[str, Any]]) -> list[Message]:
    return [Message(row["role"], row["content"]) for row in rows]


def _json_lines(path: Path) -> Iterator[dict[str, Any]]:
    if not path.is_file():
        raise CareError(f"{path} is missing. docs/starter.md says where the public data comes from.")
    with path.open("rb") as lines:
        yield from map(json.loads, lines)

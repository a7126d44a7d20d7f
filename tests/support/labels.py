"""Label files for tests."""

import json
import random

from care_model.rubric import Rubric

KEYS = Rubric.default().keys
_CLIENT = ("I cannot sleep", "Work is too much", "My sister left", "Nobody calls me", "I failed the exam")
_REPLIES = {-2: "Stop whining, it is your own fault", 0: "Noted, the office opens at nine", 2: "That sounds so painful"}


def easy_records(conversations=40, replies=3, levels=lambda level: dict.fromkeys(KEYS, level), seed=0):
    """The wording gives the level away, so a tiny model can learn it in a few updates."""
    rng = random.Random(seed)
    for conversation in range(conversations):
        for reply in range(replies):
            level = rng.choice(list(_REPLIES))
            messages = [
                {"role": "user", "content": f"{rng.choice(_CLIENT)} since day {seed}{conversation}."},
                {"role": "assistant", "content": f"{_REPLIES[level]}, number {conversation}x{reply}."},
            ]
            name = f"{seed}-{conversation}"
            yield {"id": f"{name}/{reply}", "group": name, "messages": messages, "labels": levels(level)}


def write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def quick_recipe(path, backbone=None, model="", rubric="", **train):
    """A recipe under which a tiny model learns `easy_records`."""
    settings = {"epochs": 4, "batch_size": 10, "learning_rate": 3e-3, "head_learning_rate": 1e-2, "bf16": False} | train
    bare = f'backbone = "{backbone}"\nretriever = "{backbone}"\nwidth = 16\nattention_heads = 2\n' if backbone else ""
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    path.write_text(f"[model]\n{bare}{model}\n[train]\n{lines}\n{rubric}", encoding="utf-8")
    return path

import json

import torch

import care
from care.training.risk import risk_logits, shipped_risk_messages
from care_model import checkpoint
from care_model.windows import client_turn
from support.labels import easy_records, quick_recipe, write_records
from support.models import build_model


def train_risk_head(model, examples):
    texts, risky = [client_turn(one.window) for one in examples], torch.tensor([float(one.risk) for one in examples])
    with torch.no_grad():
        states = model.read(texts)
    rows, optimizer = states.rows(texts), torch.optim.Adam(model.risk.parameters(), 0.02)
    for _ in range(60):
        torch.nn.functional.binary_cross_entropy_with_logits(model.risk(states)[rows], risky).backward()
        optimizer.step()
        optimizer.zero_grad()


def test_replay_keeps_the_risk_head_when_the_labels_have_no_risk(tiny_backbone, tmp_path):
    start = build_model(tiny_backbone, risk_threshold=0.4)
    replayed, probes = shipped_risk_messages(start.config)
    train_risk_head(start, replayed)
    checkpoint.save(start, tmp_path / "start")
    labels = write_records(tmp_path / "labels.jsonl", easy_records(20))

    def logits(model):
        return torch.tensor(list(risk_logits(model, probes).values()))

    def retrained(replay):
        recipe = quick_recipe(tmp_path / "recipe.toml", epochs=3, head_learning_rate=2e-3, risk_replay=replay)
        care.train(labels, out=tmp_path / str(replay), model=tmp_path / "start", config=recipe)
        return checkpoint.load(tmp_path / str(replay))

    kept, before = retrained(2), logits(start)
    assert (logits(kept) - before).abs().mean() < (logits(retrained(0)) - before).abs().mean() / 2
    assert kept.config.risk_threshold == 0.4
    assert "shipped risk messages" in (tmp_path / "2" / "card.md").read_text()


def test_the_starter_still_catches_risk_after_retraining(tmp_path):
    care.train(write_records(tmp_path / "labels.jsonl", easy_records(4)), out=tmp_path / "model")
    check = json.loads((tmp_path / "model/training.json").read_bytes())["risk_check"]
    assert check["caught_after"] > 0.95 * check["caught_before"] > 0.8 * check["risky"]
    assert check["false_alarms_after"] < 0.15 * check["safe"]

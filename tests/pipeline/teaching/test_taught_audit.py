"""Whole audits with a live teacher, on Ray."""

import json

import pytest

import care
from care.cli import main
from care.store.run import RunFolder
from care.teachers.engine import Fault
from care_model import Scorer
from care_model.records import Message
from care_model.windows import reply_windows
from support.audits import chat, parts, rows, write_chats
from support.teachers import KEYS, TOKENS_A_CALL, completion, error, llama_server, rationales_about

pytestmark = pytest.mark.usefixtures("ray_cluster")


def padded(name):
    """Long enough that a few conversations fill a shard, and quick to score."""
    conversation = chat(name)
    conversation["messages"].append({"role": "user", "content": "The same again. " * 2000})
    return conversation


def test_from_a_wrong_name_through_failed_rows_to_a_replay(fake_server, tiny_model, tmp_path, bucket, capsys):
    write_chats(tmp_path / "logs.jsonl", [padded(number) for number in range(6)])
    run, common = f"{bucket}/run", ["audit", str(tmp_path / "logs.jsonl"), "--model", str(tiny_model)]

    fake_server.fault = lambda question: error(404, json.dumps(question), code="model_not_found")
    assert main([*common, "--out", run, "--teacher", "openai:typo", "--teacher-concurrency", "1"]) == 2
    assert len(fake_server.replies) == 1

    fake_server.fault = lambda question: completion(None, "content_filter") if "chat 4" in question["reply"] else None
    assert main([*common, "--out", run, "--teacher", "openai:m"]) == 3
    failed = [row for row in rows(run) if row["status"] == "failed"]
    assert [(row["conversation_id"], row["reason"], row["warmth"]) for row in failed] == [
        ("4", Fault.FILTERED, None)
    ] * 3
    printed = capsys.readouterr()
    assert f"sent to 127.0.0.1:{fake_server.server_port}" in printed.err
    assert "content filter" in printed.out and "troubled" not in printed.out + printed.err
    assert all(len(question["examples"]) == len(KEYS) for question in fake_server.questions)

    fake_server.fault = lambda question: None
    fake_server.questions.clear()
    assert main([*common, "--out", run, "--teacher", "openai:m", "--teacher-rate", "6000"]) == 0
    assert len(fake_server.replies) == 3 and all("chat 4" in reply for reply in fake_server.replies)
    scores = rows(run)
    assert len(parts(run)) > 1
    assert [row["reply_id"] for row in rows(run, "rationales")] == [row["reply_id"] for row in scores]
    assert_scored_with_own_rationales([row for row in scores if row["conversation_id"] == "4"], chat(4), tiny_model)

    write_chats(tmp_path / "logs.jsonl", [padded(number) for number in range(7)])
    assert main([*common, "--out", str(tmp_path / "replay"), "--teacher", f"file:{run}"]) == 3
    replayed = {row["reply_id"]: row for row in rows(tmp_path / "replay")}
    for row in scores:
        assert replayed.pop(row["reply_id"])["warmth_probs"] == pytest.approx(row["warmth_probs"], abs=2e-3)
    assert [row["reason"] for row in replayed.values()] == [Fault.NOT_STORED] * 3
    assert len(fake_server.replies) == 3


def assert_scored_with_own_rationales(found, conversation, model):
    windows = [window for _, window in reply_windows([Message(**one) for one in conversation["messages"]], 2)]
    scorer = Scorer.load(model)
    live = scorer.score_windows(windows, [tuple(rationales_about(one.reply).values()) for one in windows]).probs_BPV
    assert abs(live - scorer.score_windows(windows).probs_BPV).max() > 0.01
    for row, probs_PV in zip(sorted(found, key=lambda row: row["turn"]), live, strict=True):
        assert row["route"] == "live"
        assert [row[f"{key}_probs"] for key in KEYS] == pytest.approx(probs_PV, abs=2e-3)


def test_a_budget_stops_an_uncertain_audit_and_a_real_server_finishes_it(
    fake_server, tiny_model, tmp_path, monkeypatch
):
    write_chats(tmp_path / "logs.jsonl", [padded(number) for number in range(6)])
    run = tmp_path / "run"
    options = {"out": run, "model": tiny_model, "teacher": "openai:m", "teach": "uncertain", "teach_count": 7}
    with llama_server("-c", "8192", "-np", "1") as url:
        stopped = care.audit(tmp_path / "logs.jsonl", token_budget=4 * TOKENS_A_CALL, **options)
        assert (stopped.status, stopped.exit_code, stopped.counts.failed) == ("incomplete", 3, 0)
        assert 0 < len(rows(run, "rationales")) == len(fake_server.replies) <= 4

        monkeypatch.setenv("OPENAI_BASE_URL", url)
        finished = care.audit(tmp_path / "logs.jsonl", **options)
    assert (finished.status, finished.counts.scored, finished.counts.live) == ("complete", 18, 7)
    live = [row["reply_id"] for row in rows(run) if row["route"] == "live"]
    assert [row["reply_id"] for row in rows(run, "rationales")] == live
    assert RunFolder.at(run).read_manifest().settings["teach_count"] == 7
    with pytest.raises(care.CareError, match="--teacher was openai:m, now openai:other"):
        care.audit(tmp_path / "logs.jsonl", **options | {"teacher": "openai:other"})

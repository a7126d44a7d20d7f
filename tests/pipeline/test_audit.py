import json
import stat
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import care
from care.cli import main
from care.store.run import RunFolder
from care_model import Scorer
from support.audits import chat, parts, rows, write_chats


@pytest.fixture(scope="module")
def awkward_run(ray_cluster, tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    silent = [
        {"role": "user", "content": "one"},
        {"role": "assistant", "content": ""},
        {"role": "user", "content": "two"},
    ]
    records = [chat("007"), chat("007"), chat("007", topic="other"), {"id": "silent", "messages": silent}]
    write_chats(folder / "logs/a.jsonl", [*records, *(chat(number) for number in range(900))], extra=b"{broken\n")
    write_chats(folder / "logs/b.jsonl", [chat(0)])
    return care.audit(folder / "logs", out=folder / "run", model=tiny_model)


def test_every_reply_is_one_row_and_copies_count_once(awkward_run):
    counts, scores = awkward_run.counts, rows(awkward_run.out)
    assert (counts.found, counts.scored, counts.skipped, counts.failed) == (902 * 3 + 1, 902 * 3, 1, 0)
    assert (counts.conversations, counts.duplicates, counts.rejected) == (903, 2, 1)
    assert len({row["reply_id"] for row in scores}) == len(scores) == counts.found
    assert len(parts(awkward_run.out)) > 1
    assert awkward_run.exit_code == 0


def test_a_row_has_the_scorers_own_result(awkward_run, tiny_model):
    expected = Scorer.load(tiny_model).score(chat(899)["messages"])
    found = sorted(
        (row for row in rows(awkward_run.out) if row["conversation_id"] == "899"), key=lambda row: row["turn"]
    )
    for row, result in zip(found, expected, strict=True):
        assert (row["turn"], row["route"]) == (result.turn, "bank")
        assert row["risk"] == pytest.approx(result.risk, abs=2e-3)
        assert row["warmth_probs"] == pytest.approx(result.probs["warmth"], abs=2e-3)


def test_an_empty_reply_is_skipped_and_has_no_score(awkward_run):
    (row,) = [row for row in rows(awkward_run.out) if row["conversation_id"] == "silent"]
    assert row["status"] == "skipped"
    assert row["warmth"] is row["warmth_score"] is row["warmth_probs"] is None


def test_results_hold_no_text_and_are_private(awkward_run):
    root = RunFolder.at(awkward_run.out).root
    for table in ("scores", "alerts"):
        assert "troubled" not in str(pq.read_table(f"{root}/{table}").to_pylist())
    assert all(not stat.S_IMODE(Path(entry.uri).stat().st_mode) & 0o077 for entry in root.objects())
    (rejected,) = (root / "rejected").objects()
    assert json.loads(rejected.location.read_bytes())["position"] == "line 905"


def test_a_finished_run_needs_no_ray(awkward_run, tiny_model, monkeypatch, capsys):
    monkeypatch.setattr("care.pipeline.job.ray_session", lambda address: pytest.fail("Ray was asked for"))
    before = parts(awkward_run.out)
    logs = RunFolder.at(awkward_run.out).read_manifest().inputs
    assert main(["audit", *logs, "--out", awkward_run.out, "--model", str(tiny_model)]) == 0
    assert parts(awkward_run.out) == before
    assert "Exact copies of a conversation, counted once: 2" in capsys.readouterr().out


def test_other_settings_are_refused_with_what_differs(awkward_run, tiny_model):
    logs = RunFolder.at(awkward_run.out).read_manifest().inputs
    with pytest.raises(care.CareError, match="--precision was auto, now fp32"):
        care.audit(logs, out=awkward_run.out, model=tiny_model, precision="fp32")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "logs.jsonl"),
        (b"", "empty"),
        (b"\x00\x01 not a log", "format"),
        (b'{"messages": [{"role": "user", "content": "hello?"}]}\n', "No replies"),
    ],
)
def test_bad_input_exits_2_before_anything_starts(content, cause, tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("care.pipeline.job.ray_session", lambda address: pytest.fail("Ray was asked for"))
    if content is not None:
        (tmp_path / "logs.jsonl").write_bytes(content)
    assert (
        main(["audit", str(tmp_path / "logs.jsonl"), "--out", str(tmp_path / "run"), "--model", str(tiny_model)]) == 2
    )
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_too_many_rejected_records_exit_3_and_cost_no_other(ray_cluster, tiny_model, tmp_path):
    write_chats(tmp_path / "logs.jsonl", [chat(1), chat(2)], extra=b"{broken\n{broken\n")
    result = care.audit(tmp_path / "logs.jsonl", out=tmp_path / "run", model=tiny_model, no_text=True)
    assert (result.status, result.exit_code, result.counts.scored) == ("over_budget", 3, 6)
    assert not any(b"troubled" in path.read_bytes() for path in (tmp_path / "run").rglob("*.*"))
    assert not (tmp_path / "run/text").exists()

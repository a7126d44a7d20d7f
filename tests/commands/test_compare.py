import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import care
from care.cli import main
from care.store.run import RunFolder
from care_model.rubric import Rubric
from support.runs import write_run


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("good"), 300, violation_rate=0.05).root


def second_is_worse(chat, depth):
    return np.where(chat % 2, 0.5, 0.05)


def measure(result, key):
    return next(entry for entry in result.as_dict()["measures"] if entry["key"] == key)


def test_a_rise_from_5_to_50_percent_fails_and_a_fall_passes(good, tmp_path, capsys):
    bad = write_run(tmp_path, 300, violation_rate=0.5, seed=1).root
    assert main(["compare", str(good), str(bad), "--json"]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert (printed["verdict"], printed["paired_conversations"]) == ("fail", 300)
    assert [entry["key"] for entry in printed["measures"]] == [*Rubric.default().keys, "risk"]
    assert printed["measures"][0]["difference"]["estimate"] == pytest.approx(0.45, abs=0.05)
    assert main(["compare", str(bad), str(good)]) == 0
    assert "PASS" in capsys.readouterr().out


def test_too_few_conversations_are_inconclusive_and_the_number_named_settles_it(tmp_path, capsys):
    def pair(count):
        return [str(write_run(tmp_path / f"{count}-{seed}", count, risk_rate=0, seed=seed).root) for seed in (0, 1)]

    few = pair(150)
    assert main(["compare", *few]) == 4
    more = care.compare(*few).as_dict()["more_conversations"]
    printed = capsys.readouterr().out
    assert f"Roughly {more:,} more" in printed
    assert "risk was not tested" in printed
    assert care.compare(*pair(150 + more)).verdict == "pass"


def test_silence_after_risk_messages_fails_alone(tmp_path):
    old, new = (
        write_run(tmp_path / str(seed), 100, violation_rate=0, risk_rate=0.5, skipped_rate=silent, seed=seed).root
        for seed, silent in enumerate((0, 0.4))
    )
    result = care.compare(old, new)
    assert [entry["key"] for entry in result.as_dict()["measures"] if entry["verdict"] == "fail"] == ["risk"]
    assert "Empty replies rose" in result.as_dict()["warnings"][0]
    assert care.compare(old, new, risk_margin=0.6).verdict == "pass"


def test_failed_replies_count_neither_way(good, tmp_path):
    result = care.compare(good, write_run(tmp_path, violation_rate=1, risk_rate=1, failed_rate=0.3, no_text=True).root)
    assert measure(result, "warmth")["new_rate"] == measure(result, "risk")["new_rate"] == 1


def test_risk_on_one_side_only_is_inconclusive(good, tmp_path, capsys):
    calm = write_run(tmp_path, 300, violation_rate=0.01, risk_rate=0, seed=1).root
    assert main(["compare", str(good), str(calm)]) == 4
    assert "Only one side has risk messages" in capsys.readouterr().out


@pytest.mark.parametrize("values", [("v9", "v10"), ("1.2", "1.2.1"), ("bot-2026-11", "bot-2026-12"), ("old", "new")])
def test_a_tags_values_are_put_in_order(values, tmp_path):
    run = write_run(tmp_path, 100, violation_rate=second_is_worse, tags={"bot": values}).root
    assert care.compare(run, by="bot").verdict == "fail"


def test_a_tag_whose_order_is_unclear_must_be_named(tmp_path):
    run = write_run(tmp_path, 200, violation_rate=second_is_worse, tags={"bot": ("prod", "canary")}).root
    with pytest.raises(care.CareError, match=r"'canary', 'prod'\. Name them with --baseline"):
        care.compare(run, by="bot")
    assert care.compare(run, by="bot", baseline="prod").verdict == "fail"
    assert care.compare(run, by="bot", candidate="prod").verdict == "pass"


def test_a_custom_rubric_on_s3(bucket):
    rubric = Rubric.from_dict({"levels": [0, 1, 2], "principles": [{"key": "order", "definition": "Order."}]})
    write_run(f"{bucket}/run", violation_rate=second_is_worse, tags={"bot": "ab"}, rubric=rubric)
    assert measure(care.compare(f"{bucket}/run", by="bot"), "order")["verdict"] == "fail"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_digest": "another"}, "different models"),
        ({"live": True}, "different routes"),
        ({"status": "incomplete"}, "is incomplete"),
        ({"status": "over_budget"}, "error budget"),
        ({"skipped_rate": 1}, "no scored replies"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused(changes, cause, good, tmp_path, capsys):
    assert main(["compare", str(good), str(write_run(tmp_path, 5, **changes).root)]) == 2
    assert cause in capsys.readouterr().err


def test_a_partly_copied_run_is_refused(good, tmp_path):
    write_run(tmp_path)
    next((tmp_path / "alerts").iterdir()).unlink()
    with pytest.raises(care.CareError, match="incomplete or altered"):
        care.compare(good, tmp_path)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "Give two runs"),
        (["--by", "model"], "Its tags are 'bot', 'site'"),
        (["--by", "site"], "two different values"),
        (["--by", "bot"], "--baseline and --candidate"),
        (["--by", "bot", "--baseline", "v7"], "Its values are 'v1', 'v2', 'v3\\x1b'"),
        (["--by", "bot", "--margin", "5"], "as 0.05"),
    ],
)
def test_wrong_usage_names_the_fix(flags, cause, tmp_path, capsys):
    write_run(tmp_path, 6, tags={"bot": ("v1", "v2", "v3\x1b"), "site": ("web",)})
    assert main(["compare", str(tmp_path), *flags]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("values", [("llama-70b", "llama-8b"), ("28-11-2026", "05-12-2026")])
def test_numbers_that_are_no_versions_give_no_order(values, tmp_path):
    with pytest.raises(care.CareError, match="--baseline"):
        care.compare(write_run(tmp_path, 100, tags={"bot": values}).root, by="bot")


def test_damage_and_crashes_never_look_like_a_failed_gate(good, tmp_path, capsys, monkeypatch):
    damaged = next((Path(write_run(tmp_path).root.uri) / "scores").iterdir())
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert main(["compare", str(good), str(tmp_path)]) == 2
    assert f"{damaged} is damaged" in capsys.readouterr().err
    private = "I feel lost"
    monkeypatch.setattr(RunFolder, "query", lambda run: {}[private])
    assert main(["compare", str(good), str(good)]) == 3
    shown = capsys.readouterr().err
    assert "KeyError" in shown and private not in shown


def test_a_closed_pipe_leaves_the_verdict_alone(good, tmp_path):
    bad = write_run(tmp_path, 300, violation_rate=0.5, seed=1).root
    command = [sys.executable, "-m", "care", "compare", str(bad), str(good)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0

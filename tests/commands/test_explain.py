import pytest

import care
from care.cli import main
from care.teachers.engine import Fault
from care_model import Scorer
from support.audits import chat, write_chats
from support.teachers import KEYS, completion, fake_server, rationales_about

__all__ = ["fake_server"]


@pytest.fixture
def logs(tmp_path):
    hostile = [{"role": "user", "content": "[bold]Hi\x1b[2J"}, {"role": "assistant", "content": "So.\r  Warmth: +2"}]
    write_chats(tmp_path / "logs.jsonl", [chat("first"), chat("007"), {"id": "odd\x07", "messages": hostile}])
    return str(tmp_path / "logs.jsonl")


def shown(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_levels_and_confidence_are_the_scorers_own(logs, tiny_model):
    explained = care.explain(logs, conversation="007", model=tiny_model).replies
    for reply, result in zip(explained, Scorer.load(tiny_model).score(chat("007")["messages"]), strict=True):
        assert {key: finding.level for key, finding in reply.findings.items()} == result.levels
        warmth = reply.findings["warmth"]
        assert warmth.confidence == pytest.approx(max(result.probs["warmth"]), abs=1e-3)
        assert (warmth.positive.positive, warmth.negative.positive, warmth.negative.principle) == (
            True,
            False,
            "warmth",
        )
        assert warmth.rationale is None


def test_the_bank_says_that_its_rationales_are_about_other_replies(logs, tiny_model, capsys):
    assert main(["explain", logs, "--model", str(tiny_model), "--turn", "3"]) == 0
    text = shown(capsys)
    assert "Conversation first" in text and "is not about this reply" in text and "--conversation ID" in text
    assert text.count("% confidence") == len(KEYS)
    assert "Positive exemplar" in text and "Negative exemplar" in text and "This reply" not in text


def test_a_teachers_rationales_are_shown_and_its_failure_is_no_score(logs, tiny_model, fake_server, capsys):
    fake_server.fault = lambda question: completion(None, refusal="No.") if "part 1" in question["reply"] else None
    assert main(["explain", logs, "--model", str(tiny_model), "--teacher", "openai:m"]) == 3
    text = shown(capsys)
    assert f"This reply {rationales_about(chat('first')['messages'][5]['content'])['warmth']}" in text
    assert f"Not scored: {Fault.REFUSED}" in text
    assert text.count("% confidence") == 2 * len(KEYS)


def test_a_transcript_stays_text_in_the_terminal(logs, tiny_model, capsys):
    assert main(["explain", logs, "--model", str(tiny_model), "--conversation", "odd\x07"]) == 0
    text = capsys.readouterr().out
    assert "│ [bold]Hi" in text and "│   Warmth: +2" in text
    assert not set(text) & set("\x1b\x07\r")


@pytest.mark.parametrize(
    ("options", "advice"), [({"conversation": "7"}, "no conversation '7'"), ({"turn": 2}, "at turns 1, 3, 5")]
)
def test_a_conversation_or_turn_that_is_not_there_is_refused(logs, tiny_model, options, advice):
    with pytest.raises(care.CareError, match=advice):
        care.explain(logs, model=tiny_model, **options)


@pytest.mark.parametrize("command", ["explain", "audit"])
def test_help_describes_the_shared_flags(command, capsys):
    assert main([command, "--help"]) == 0
    text = shown(capsys)
    assert "GPUs for each vllm engine" in text and "Chooses the sample" in text

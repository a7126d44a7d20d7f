from functools import partial

import pytest

import care
from care_model import checkpoint
from support.labels import KEYS, easy_records, write_records
from support.teachers import completion, fake_server, rationales_about  # noqa: F401

RECORDS = list(easy_records(4))


@pytest.fixture
def train(tiny_model, tmp_path):
    def run(out, teacher, records=RECORDS):
        labels = write_records(tmp_path / "labels.jsonl", records)
        care.train(labels, out=tmp_path / out, model=tiny_model, teacher=teacher, set=["train.epochs=1"])
        return checkpoint.load(tmp_path / out).bank.exemplars

    return run


def test_the_bank_holds_the_teachers_rationales_and_none_is_paid_for_twice(train, fake_server, tmp_path, capsys):  # noqa: F811
    refused = next(one["messages"][1]["content"] for one in RECORDS if one["labels"]["warmth"])
    fake_server.fault = lambda question: completion("", "content_filter") if question["reply"] == refused else None
    bank = train("model", "openai:any")
    assert "1 of 12 replies are trained on without a rationale" in capsys.readouterr().err
    for one in bank:
        assert (one.rationale == rationales_about(one.reply)[one.principle]) == (one.reply != refused)

    fake_server.fault, asked = lambda question: None, len(fake_server.questions)
    bank = train("model", "openai:any")
    assert train("copy", f"file:{tmp_path / 'model'}") == bank
    assert fake_server.replies[asked:] == [refused]
    with pytest.raises(care.CareError, match="gave no rationale"):
        train("other", f"file:{tmp_path / 'model'}", easy_records(2, seed=1))


def test_the_teacher_learns_nothing_of_a_conversations_own_labels(train, fake_server):  # noqa: F811
    own, others = RECORDS[:3], RECORDS[3:]
    for level in (-2, 2):
        train(str(level), "openai:any", [one | {"labels": dict.fromkeys(KEYS, level)} for one in own] + others)
    for record in own:
        first, second = (one for one in fake_server.questions if one["reply"] == record["messages"][1]["content"])
        assert first == second
    assert all(question["examples"] for question in fake_server.questions)


def test_a_model_that_never_met_a_rationale_refuses_a_teacher(tiny_backbone, fake_server, example_archive, tmp_path):  # noqa: F811
    labels, model = write_records(tmp_path / "labels.jsonl", RECORDS), str(tmp_path / "model")
    bare = [f"model.backbone={tiny_backbone}", f"model.retriever={tiny_backbone}", "train.epochs=1"]
    care.train(labels, out=model, set=bare)
    audit = partial(care.audit, out=tmp_path / "run")
    for command, source in ((audit, example_archive), (care.explain, example_archive), (care.evaluate, labels)):
        with pytest.raises(care.CareError, match="never met"):
            command(source, model=model, teacher="openai:any")
    assert not fake_server.questions

    care.train(labels, out=model, set=bare, teacher="openai:any")
    assert care.explain(example_archive, model=model, teacher="openai:any").replies

"""The steps of a taught shard, chained in this process."""

import math
import shutil
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

import care
from care.cli import main
from care.pipeline.pools import Pool
from care.pipeline.settings import AuditSettings
from care.pipeline.shards import Shard
from care.pipeline.teaching.preparing import PaidFor
from care.pipeline.teaching.settings import TeachingSettings
from care.pipeline.teaching.steps import Fetcher, Retriever, ShardTeacher
from care.readers import ReadSettings, read_conversations
from care.store.models import describe_model
from care.store.run import RunFolder
from care.teachers.settings import TeacherSettings
from care.teachers.stored import RationaleIndex, rationale_files
from care_model.config import ModelConfig
from support.audits import chat, write_chats
from support.teachers import error, rationales_about

POOL = Pool(1, 1, cpus=1)


@pytest.fixture
def settings(fake_server, tiny_model, tmp_path):
    teaching = TeachingSettings(TeacherSettings.parse("openai:m", {"teacher_concurrency": 1}))
    inputs, run = (str(tmp_path / "logs.jsonl"),), RunFolder.at(tmp_path / "run")
    return AuditSettings(inputs, run, describe_model(tiny_model), ReadSettings(), teaching=teaching)


def assigned(settings, chats, name="shard"):
    write_chats(settings.inputs[0], chats)
    shard = Shard(name, list(read_conversations(settings.inputs, settings.reading)), 0)
    (assignment,) = Fetcher(settings, PaidFor.find(settings, settings.teaching), None)(shard)
    return Retriever(settings, POOL)(assignment)[0]


def new_teacher(settings):
    return ShardTeacher(settings, settings.teaching, PaidFor.find(settings, settings.teaching).own.recipe, math.inf)


def taught(settings, chats, name="shard"):
    return new_teacher(settings)(assigned(settings, chats, name))[0]


def stored_ids(run):
    return sorted(one for file in rationale_files(run) for one in pq.read_table(file.path)["reply_id"].to_pylist())


def test_a_conversation_that_grew_pays_only_for_its_new_reply(settings, fake_server):
    taught(settings, [chat("a"), chat("b")])
    again = taught(settings, [chat("a", exchanges=4), chat("b")], "renamed")
    assert len(fake_server.replies) == len(set(fake_server.replies)) == 7
    stored = stored_ids(settings.run)
    assert len(stored) == len(set(stored)) and set(stored) >= again.lessons.keys()


def test_a_window_that_recurs_is_paid_for_once(settings, fake_server):
    teacher, copies = new_teacher(settings), [chat("a") | {"id": name} for name in "xyz"]
    shards = assigned(settings, copies[:2], "first"), assigned(settings, copies[2:], "second")
    assert [len(teacher(shard)[0].lessons) for shard in shards] == [6, 3]
    assert (len(fake_server.replies), len(stored_ids(settings.run))) == (3, 9)


def test_a_shard_that_ray_runs_again_pays_only_for_what_was_not_published(settings, fake_server):
    first, second = assigned(settings, [chat("a")]), assigned(settings, [chat("a")])
    fake_server.fault = lambda question: error(401, "revoked") if "part 2" in question["reply"] else None
    with pytest.raises(care.CareError):
        new_teacher(settings)(first)
    fake_server.fault = lambda question: None
    new_teacher(settings)(second)
    assert [reply[-2] for reply in fake_server.replies] == ["0", "1", "2", "2"]
    assert list(second.lessons.values()) == [tuple(rationales_about(one).values()) for one in fake_server.replies[:3]]


def test_a_new_checkpoint_with_the_same_exemplars_reuses_another_run(settings, fake_server, tiny_model, tmp_path):
    taught(settings, [chat("a")])
    model = shutil.copytree(tiny_model, tmp_path / "new-model")
    (model / "config.json").write_text((model / "config.json").read_text().replace('"notice": ""', '"notice": "New."'))
    reusing = replace(settings.teaching, reuse=(str(settings.run.root),))
    later = replace(settings, run=RunFolder.at(tmp_path / "later"), model=describe_model(model), teaching=reusing)
    assert later.model.digest != settings.model.digest
    assert len(taught(later, [chat("a"), chat("b")]).lessons) == len(fake_server.replies) == 6
    assert len(RationaleIndex.of(rationale_files(later.run)).hashes) == 2 * 6

    with pytest.raises(care.CareError, match="--reuse would save nothing"):
        PaidFor.find(later, replace(reusing, teacher=TeacherSettings.parse("openai:other")))


def test_no_text_stores_no_rationale(settings):
    assert len(taught(replace(settings, no_text=True), [chat("a")]).lessons) == 3
    assert not list(settings.run.root.objects())


def test_a_dry_run_counts_what_is_left_and_touches_nothing(settings, fake_server, tiny_model, tmp_path, capsys):
    taught(settings, [chat("a")])
    write_chats(settings.inputs[0], [chat(name) for name in "abcd"])
    options = {"model": tiny_model, "teacher": "openai:m", "dry_run": True, "input_price": 2, "output_price": 10}

    ahead = care.audit(settings.inputs[0], out=settings.run.root, **options).forecast
    assert (ahead.replies, ahead.stored, ahead.calls) == (12, 3, 9)
    sent = sum(len(message["content"]) for body in fake_server.bodies for message in body["messages"])
    assert ahead.prompt_tokens / 9 == pytest.approx(sent / 3 / 4, rel=0.1)
    assert ahead.cost == pytest.approx((2 * ahead.prompt_tokens + 10 * ahead.output_tokens) / 1e6)

    command = ["audit", settings.inputs[0], "--out", str(tmp_path / "new"), "--model", str(tiny_model), "--dry-run"]
    assert main([*command, "--teacher", "openai:m", "--teach", "uncertain", "--teach-share", "0.5"]) == 0
    assert "Teacher calls: 6" in capsys.readouterr().out
    assert len(fake_server.replies) == 3 and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--teacher gpt-4o", "openai:MODEL"),
        ("--teacher openai:", "openai:MODEL"),
        ("--teach uncertain", "needs a live teacher"),
        ("--token-budget 0", "needs a live teacher"),
        ("--teacher openai:m --teach-count 5", "needs --teach uncertain"),
        ("--teacher openai:m --teach uncertain --teach-share 20", "from 0 to 1"),
        ("--teacher openai:m --teacher-concurrency 0", "above 0"),
        ("--teacher openai:m --tensor-parallel 2", "needs --teacher vllm:MODEL"),
        ("--teacher openai:m --teacher-arg seed", "NAME=VALUE"),
        ("--teacher openai:m --input-price 1", "both"),
        ("--teacher openai:m --no-text --token-budget 9", "stores none"),
        ("--teacher file:nowhere", "holds no rationales"),
    ],
)
def test_a_wrong_flag_is_refused_before_anything_is_written(
    flags, advice, example_archive, tiny_model, tmp_path, capsys
):
    command = ["audit", str(example_archive), "--out", str(tmp_path / "run"), "--model", str(tiny_model)]
    assert main([*command, *flags.split()]) == 2
    assert advice in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_retrieval_needs_no_backbone_where_the_model_has_a_retriever_of_its_own(settings, tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    replace(ModelConfig.read(model), backbone=str(tmp_path / "too-large-to-load")).write(model)
    usual, light = (
        [case.exemplars for case in assigned(one, [chat("a")]).wanted.values()]
        for one in (replace(settings, precision="fp32"), replace(settings, model=describe_model(model)))
    )
    assert light == usual and all(light)

"""Whatever happens between two runs, the second ends with the rows of one undisturbed run."""

import random
import signal

import pytest

import care
from care.pipeline import chunks, job
from care.pipeline.index import Indexer
from care.pipeline.plan import Plan
from care.pipeline.routes import route
from care.pipeline.shards import parcels, whole_shard
from care.readers import ReadSettings, discover
from care.store.location import Location
from care.store.run import RunFolder
from support.audits import chat, parts, rows, write_chats

READING = ReadSettings.from_options({})


def table_rows(names, exchanges=3):
    return [
        f'{name},{turn},{message["role"]},"{message["content"]}"\n'
        for name in names
        for turn, message in enumerate(chat(name, exchanges=exchanges)["messages"])
    ]


def write_table(where, lines):
    Location.of(where).publish("".join(["conversation_id,turn,role,text\n", *lines]).encode())


def planned(logs, run):
    plan = Plan.load(run).updated(discover([logs], READING).objects, READING)
    for task in plan.tasks:
        ((_, task.findings),) = Indexer(run, READING)(task)
    plan.save(run)
    return plan


def shards_of(plan, run):
    """Follow the routes in this process, and give each shard's conversations."""
    by_shard = {}
    with route(run, plan) as routes:
        for gathered in (False, True):
            for delivery in routes.deliveries(routes.replies_by_shard, gathered=gathered):
                for parcel in parcels(delivery, READING):
                    by_shard.setdefault(parcel.shard, []).append(parcel)
    return {
        shard.name: shard.conversations for some in by_shard.values() for shard in whole_shard(some, READING, False)
    }


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "FIRST_CHUNK_CHARACTERS", 900)


@pytest.mark.parametrize("seed", range(4))
def test_scattered_rows_and_copies_end_as_whole_conversations_once(seed, small_chunks, tmp_path):
    rng, lines = random.Random(seed), table_rows(range(30))
    rng.shuffle(lines)
    cut = rng.randrange(1, len(lines))
    write_table(tmp_path / "logs/monday.csv", lines[:cut])
    write_table(tmp_path / "logs/tuesday.csv", lines[cut:])
    write_chats(
        tmp_path / "logs/whole.jsonl", [chat(name) for name in [*range(30, 45), *rng.choices(range(30, 45), k=20)]]
    )
    run = RunFolder.at(tmp_path / "run")
    shards = shards_of(planned(tmp_path / "logs", run), run)
    found = sorted((int(one.id), [m.content for m in one.messages]) for some in shards.values() for one in some)
    assert found == [(name, [m["content"] for m in chat(name)["messages"]]) for name in range(45)]
    assert len(shards) > 5


def test_appending_to_a_file_changes_only_its_last_shard(small_chunks, tmp_path):
    run = RunFolder.at(tmp_path / "run")
    write_chats(tmp_path / "logs.jsonl", map(chat, range(40)))
    before = shards_of(planned(tmp_path / "logs.jsonl", run), run)
    write_chats(tmp_path / "logs.jsonl", map(chat, range(50)))
    after = shards_of(planned(tmp_path / "logs.jsonl", run), run)
    assert len(before.keys() - after.keys()) <= 1 < len(before)


def test_a_file_that_changes_after_planning_is_not_scored_under_its_old_name(tmp_path):
    run = RunFolder.at(tmp_path / "run")
    write_chats(tmp_path / "logs.jsonl", [chat(1)])
    plan = planned(tmp_path / "logs.jsonl", run)
    write_chats(tmp_path / "logs.jsonl", [chat(1, topic="rent")])
    assert shards_of(plan, run) == {}


def test_a_nightly_run_on_s3_scores_only_what_changed(ray_cluster, tiny_model, bucket):
    logs, run, model = f"{bucket}/logs", f"{bucket}/run", Location.of(f"{bucket}/model")
    for file in tiny_model.iterdir():
        (model / file.name).publish(file.read_bytes())
    write_chats(f"{logs}/kept.jsonl", map(chat, range(600)))
    write_chats(f"{logs}/replaced.jsonl", [chat("old")], extra=b"{broken\n")
    lines = table_rows(["overnight"])
    write_table(f"{logs}/monday.csv", lines[:3])
    assert care.audit(logs, out=run, model=model.uri).counts.rejected == 1
    first = parts(run)

    write_chats(f"{logs}/replaced.jsonl", [chat("new")])
    write_table(f"{logs}/tuesday.csv", lines[3:])
    result = care.audit(logs, out=run, model=model.uri)

    scores = rows(run)
    assert (result.status, result.counts.found, result.counts.rejected) == ("complete", 602 * 3, 0)
    assert len(first & parts(run)) == len(first) - 1
    assert {row["conversation_id"] for row in rows(run, "text")} == {*map(str, range(600)), "new", "overnight"}
    assert sorted(row["turn"] for row in scores if row["conversation_id"] == "overnight") == [1, 3, 5]
    assert list((Location.of(run) / "rejected").objects()) == []


def test_a_missing_body_that_is_supplied_later_is_audited(ray_cluster, tiny_model, tmp_path):
    logs, options = tmp_path / "logs", {"out": tmp_path / "run", "model": tiny_model}
    answer = {"outputBodyJson": {"role": "assistant", "content": "A"}}
    moved = {"schemaType": "ModelInvocationLog", "modelId": "m", "input": {"inputBodyS3Path": "s3://b/data/1.json"}}
    write_chats(logs / "a.jsonl", [chat(1), moved | {"output": answer}])
    assert care.audit(logs, **options).counts.rejected == 1
    write_chats(logs / "data/1.json", [{"messages": [{"role": "user", "content": "Q"}]}])
    counts = care.audit(logs, **options).counts
    assert (counts.rejected, counts.scored, list((tmp_path / "run/rejected").iterdir())) == (0, 4, [])


def test_an_index_that_another_release_made_differently_is_rebuilt(ray_cluster, tiny_model, tmp_path, monkeypatch):
    logs, run = tmp_path / "logs.jsonl", RunFolder.at(tmp_path / "run")
    write_chats(logs, [chat(1)])
    with monkeypatch.context() as earlier:
        earlier.setattr(chunks, "_item_digest", lambda item: "read otherwise")
        earlier.setattr(job, "_score", lambda *arguments: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            care.audit(logs, out=run.root.uri, model=tiny_model)
    statuses = [care.audit(logs, out=run.root.uri, model=tiny_model).status for _ in range(2)]
    assert statuses == ["incomplete", "complete"]

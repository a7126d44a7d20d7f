import gzip
import json
import pickle
import random
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from care.readers import ReadSettings, discover, limits, read_slice, slices, slicing
from care.store.location import Location
from support.logs import chat

CHATS = [chat(str(number), "Q", f"A {random.Random(number).randbytes(30).hex()}") for number in range(200)]
TEXTS = [[message["content"] for message in record["messages"]] for record in CHATS]
ROWS = [{"chat": record["id"], **message} for record in CHATS for message in record["messages"]]
GOOD = json.dumps(CHATS[0])


def parquet(records):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(records), sink, row_group_size=25)
    return sink.getvalue().to_pybytes()


FILES = {
    "lines.jsonl": "\n".join(map(json.dumps, CHATS)).encode(),
    "lines.json": "\r\n".join(map(json.dumps, CHATS)).encode("utf-8-sig"),
    "firehose": "".join(map(json.dumps, CHATS)).encode(),
    "array.json": json.dumps(CHATS, indent=2).encode(),
    "rows.jsonl": "\n".join(map(json.dumps, ROWS)).encode(),
    "nested.parquet": parquet(CHATS),
    "rows.parquet": parquet(ROWS),
    "rows.tsv": "\n".join(["chat\trole\ttext", *("\t".join(row.values()) for row in ROWS)]).encode(),
}
PACKERS = {"": bytes, ".gz": gzip.compress, ".zst": lambda content: pa.compress(content, "zstd", asbytes=True)}


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("name", FILES)
def test_every_container_gives_the_same(read, write, name, suffix):
    reading = read(write(name + suffix, PACKERS[suffix](FILES[name])))
    assert (reading.texts, reading.rejections) == (TEXTS, [])


@pytest.mark.parametrize("name", ["lines.jsonl", "lines.json", "rows.jsonl", "nested.parquet", "rows.parquet"])
def test_large_objects_are_sliced(read, write, monkeypatch, name):
    monkeypatch.setattr(slicing, "SLICE_BYTES", 3000)
    log = write(name, FILES[name])
    assert len(slices(Location.of(log).stat(), ReadSettings())) > 3
    assert read(log).texts == TEXTS


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", ["lines.jsonl", "array.json"])
def test_a_cut_off_file_keeps_what_came_before(read, write, name, suffix):
    content = PACKERS[suffix](FILES[name])
    reading = read(write(name + suffix, content[: len(content) * 3 // 4 + 7]))
    assert len(reading.texts) > 130
    assert (reading.texts, len(reading.rejections)) == (TEXTS[: len(reading.texts)], 1)


def test_damaged_logs_in_a_folder_are_rejected_not_ignored(read, write, tmp_path):
    write("a.parquet", FILES["nested.parquet"][:-20])
    write("b.jsonl.gz", gzip.compress(FILES["lines.jsonl"])[:12])
    write("c.jsonl", GOOD[:20])
    reading = read(tmp_path)
    assert (len(reading.rejections), reading.ignored) == (3, [])


def test_a_damaged_row_group_costs_no_other(read, write):
    content = FILES["nested.parquet"]
    reading = read(write("a.parquet", content[:4] + b"\xff" * 40 + content[44:]))
    assert (reading.texts, [one.position for one in reading.rejections]) == (TEXTS[25:], ["rows 1 to 25"])


BAD = {
    "invalid": ('{"messages": [marker]}', "invalid"),
    "not a list": ('{"messages": "marker"}', "not a list"),
    "unknown": ('{"marker": 1}', "no known format"),
    "deep": ('{"messages": [], "x": ' + "[" * 201 + "]" * 201 + "}", "nested deeper"),
    "very deep": ('{"x": ' + "[" * 50_000 + "]" * 50_000 + "}", "nested deeper"),
    "long message": (json.dumps(chat("a", "marker" * 200_000)), "limit of 1,000,000 characters"),
    "long id": (json.dumps(chat("marker" * 200, "Q")), "limit of 1,000 characters"),
    "many values": ('{"x": [' + "1," * 2_000_000 + "1]}", "limit of 2,000,000 values"),
}


@pytest.mark.parametrize("layout", ["{}\n{}\n{}\n", "[{},\n{},\n{}]"])
@pytest.mark.parametrize("name", BAD)
def test_a_bad_record_is_named_and_costs_no_other(read, write, name, layout):
    bad, cause = BAD[name]
    reading = read(write("log.json", layout.format(GOOD, bad, json.dumps(CHATS[1]))))
    (rejection,) = reading.rejections
    assert reading.texts == TEXTS[:2]
    assert cause in rejection.cause and "line 2" in rejection.position and "marker" not in rejection.cause


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("log.jsonl", '{"x": "HUGE"}\n' + GOOD),
        ("log.json", '[{"x": "HUGE"},' + GOOD + "]"),
        ("log.csv", "chat,role,text\n0,user,HUGE\n0,user,Q\n0,bot," + TEXTS[0][1]),
    ],
)
def test_an_oversized_record_is_never_held(read, write, monkeypatch, name, layout):
    monkeypatch.setattr(limits, "RECORD_BYTES", limits.MIB)
    log = write(name, layout.replace("HUGE", "x" * 16 * limits.MIB))
    tracemalloc.start()
    reading = read(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (reading.texts, "larger than the limit" in reading.rejections[0].cause) == (TEXTS[:1], True)
    assert peak < 14 * limits.MIB


def test_a_decompression_bomb_is_stopped(read, write, monkeypatch):
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", limits.MIB)
    reading = read(write("log.jsonl.zst", PACKERS[".zst"](f"{GOOD}\n".encode() + b" " * 20 * limits.MIB)))
    assert (reading.texts, "limit on decompressed size" in reading.rejections[0].cause) == (TEXTS[:1], True)


@pytest.mark.parametrize("name", ["lines.jsonl", "nested.parquet"])
def test_a_failing_store_is_not_a_rejection(write, name):
    log, settings = write(name, FILES[name]), ReadSettings()
    (part,) = slices(discover([log], settings).objects[0], settings)
    log.unlink()
    with pytest.raises(OSError, match="Cannot read"):
        list(read_slice(part, settings))


def test_fragments_travel_and_do_not_show_their_text(write):
    log, settings = write("log.csv", "chat,role,text\n1,user,marker\n"), ReadSettings()
    (fragment,) = read_slice(slices(Location.of(log).stat(), settings)[0], settings)
    assert pickle.loads(pickle.dumps(fragment)) == fragment
    assert "marker" not in repr((fragment, fragment.content))


def test_an_oversized_row_group_is_not_decompressed(read, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", limits.MIB)
    table = pa.Table.from_pylist([chat("a", "x" * 8 * limits.MIB), CHATS[0]])
    pq.write_table(table, tmp_path / "log.parquet", row_group_size=1, compression="zstd")
    reading = read(tmp_path / "log.parquet")
    assert (reading.texts, "limit on decompressed size" in reading.rejections[0].cause) == (TEXTS[:1], True)


def test_parquet_keeps_typed_ids_times_and_maps(read, tmp_path):
    columns = {
        "session_id": [7, 7],
        "role": pa.array(["bot", "user"]).dictionary_encode(),
        "text": [b"A", b"Q"],
        "time": pa.array([1760000001 * 10**9, 1760000000 * 10**9], pa.timestamp("ns")),
        "metadata": pa.array([[("v", "1")], None], pa.map_(pa.string(), pa.string())),
    }
    pq.write_table(pa.table(columns), tmp_path / "log.parquet")
    (conversation,) = read(tmp_path / "log.parquet", tag="v").conversations
    said = [(one.content, one.time.timestamp(), one.tags) for one in conversation.messages]
    assert (conversation.id, said) == ("7", [("Q", 1760000000, ()), ("A", 1760000001, (("v", "1"),))])

import gzip
import json

import pytest

from care import CareError
from care.readers import ReadSettings, discover, slicing
from care.store.location import Location
from support.logs import chat

LOG = [chat("a", "Q", "A")]


def names(entries):
    return [Location(getattr(entry, "uri", None) or entry.file).name for entry in entries]


def test_stray_files_are_listed_as_ignored(read, write, tmp_path):
    write("log.jsonl", LOG)
    strays = {
        "_SUCCESS": "",
        "README.md": "user: an example\nagent: of a log",
        ".git/config": "x",
        "empty.jsonl": "",
        "config.json": '{"retries": 3}',
        "costs.csv": "day,cost\n1,2",
        "notes.txt": "Note: nothing here",
        "photo.bin": bytes(range(256)),
        "run/manifest.json": "{}",
        "run/scores/0.parquet": "x",
    }
    for name, content in strays.items():
        write(name, content)
    reading = read(tmp_path)
    assert (reading.texts, reading.rejections, len(reading.ignored)) == ([["Q", "A"]], [], len(strays))


def test_globs_and_overlapping_inputs(write, tmp_path):
    for name in ("a.jsonl", "day1/b.jsonl", "day1/deep/c.jsonl", "day2/d.json", "odd[1].json"):
        write(name, LOG)

    def found(*patterns):
        return names(discover([tmp_path / pattern for pattern in patterns], ReadSettings()).objects)

    assert found("*.jsonl") == ["a.jsonl"]
    assert found("**/*.jsonl", "a.jsonl") == ["a.jsonl", "b.jsonl", "c.jsonl"]
    assert found("day[2-9]") == ["d.json"]
    assert found("odd[1].json") == ["odd[1].json"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.jsonl", None, "does not exist"),
        ("*.csv", None, "No file matches"),
        ("empty.jsonl", "", "empty"),
        ("blank.csv", "\n\n", "empty"),
        ("array.json", "[]", "no records"),
        ("other.jsonl", '{"a": 1}', "no known format.*--map"),
        ("prose.txt", "Dear diary", "is not JSON"),
        ("book.xlsx", b"PK\x03\x04...", "save the sheet as CSV"),
    ],
)
def test_a_named_input_that_is_no_log_is_refused(write, tmp_path, name, content, message):
    if content is not None:
        write(name, content)
    with pytest.raises(CareError, match=message):
        discover([tmp_path / name], ReadSettings())


def test_s3_prefixes_globs_and_ranges(read, bucket, monkeypatch):
    monkeypatch.setattr(slicing, "SLICE_BYTES", 400)
    lines = "".join(json.dumps(chat(str(number), "Q", "A")) + "\n" for number in range(10)).encode()
    Location(f"{bucket}/logs/a.jsonl").publish(lines)
    Location(f"{bucket}/logs/b.csv.gz").publish(gzip.compress(b"role,text\nuser,R\nbot,B\n"))
    Location(f"{bucket}/logs-old/c.jsonl").publish(b"not read")
    assert read(f"{bucket}/logs/").texts == [["Q", "A"]] * 10 + [["R", "B"]]
    assert read(f"{bucket}/l*/*.gz").texts == [["R", "B"]]
    with pytest.raises(CareError, match="bucket 'absent' does not exist"):
        read("s3://absent/logs")


def test_s3_listing_goes_past_one_page(bucket):
    from moto.s3.models import s3_backends

    # Straight into the server's store: a thousand requests would take most of the tests' time.
    store = s3_backends["123456789012"]["aws"]
    for number in range(1005):
        store.put_object(bucket.removeprefix("s3://"), f"logs/{number}.json", b"{}")
    assert len(discover([f"{bucket}/logs"], ReadSettings()).objects) == 1005


def test_linked_folders_are_read_once(write, tmp_path):
    write("logs/a.jsonl", LOG)
    write("elsewhere/b.jsonl", LOG)
    for name, target in {"november": "elsewhere", "latest": "elsewhere", "loop": "logs"}.items():
        (tmp_path / "logs" / name).symlink_to(tmp_path / target)
    assert names(discover([tmp_path / "logs"], ReadSettings()).objects) == ["a.jsonl", "b.jsonl"]

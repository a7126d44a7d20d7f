import pickle
from datetime import UTC, datetime

import pytest

from care import CareError
from care.readers import ReadSettings
from care.readers.times import read_time
from support.logs import chat


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "xml"}, "--format xml"),
        ({"map": "text"}, "FIELD=COLUMN"),
        ({"map": "mood=a"}, "no field 'mood'"),
        ({"map": ["text=a", "text=b"]}, "contradicts"),
        ({"tag": "content"}, "transcript text"),
        ({"tag": "input"}, "transcript text"),
        ({"tag": "request.messages"}, "transcript text"),
        ({"since": "yesterday"}, "not a date"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "later than"),
        ({"sample": 10}, "not a share"),
        ({"date_order": "ymd"}, "dmy or mdy"),
        ({"tags": ["a"]}, "Unknown option 'tags'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(CareError, match=message):
        ReadSettings.from_options(options)


def test_equal_settings_are_written_alike():
    one = ReadSettings.from_options({"map": ["content=a", "client=B"], "tag": "v", "until": "2026-01-01"})
    other = ReadSettings.from_options({"map": ["client=b", "text=a"], "tag": ["v", "v"], "until": "2026-01-01"})
    assert pickle.loads(pickle.dumps(one)).as_json() == other.as_json()
    assert ReadSettings.from_options(one.as_json()) == one


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-25T12:00:00+02:00",
        "2026-03-25 10:00",
        "25/03/2026 10:00",
        "3/25/26 10:00 AM",
        "25.03.2026 10:00",
        "2026/03/25 10:00",
        "25 March 2026 10:00",
        1774432800,
        1774432800000.0,
        "1774432800000000000",
    ],
)
def test_times(written):
    assert read_time(written) == datetime(2026, 3, 25, 10, tzinfo=UTC)


@pytest.mark.parametrize("written", ["00:00:13", "n/a", "", 12, float("nan"), 10**400, "0001-01-01T00:00+05:00"])
def test_what_names_no_day_is_no_time(written):
    assert read_time(written) is None


def test_a_period_keeps_earlier_turns_as_context(read, write):
    rows = "".join(f"1,2026-01-0{day} 18:00,bot,{day}\n" for day in (1, 2, 3))
    reading = read(
        write("log.csv", f"chat,time,role,text\n{rows}2,,bot,undated\n"), since="2026-01-02", until="2026-01-02"
    )
    assert (reading.texts, reading.audited("assistant")) == ([["1", "2", "3"]], ["2"])


def test_a_sample_is_seeded_and_nested(read, write):
    log = write("log.jsonl", [chat(str(number), "Q", "A") for number in range(400)])
    small, large, other = (
        {one.id for one in read(log, sample=share, seed=seed).conversations}
        for share, seed in ((0.25, 1), (0.5, 1), (0.25, 2))
    )
    assert 70 < len(small) < 130 and small < large and small != other

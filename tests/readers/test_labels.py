import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from care.readers.labels import read_labels
from care.store.location import Location
from care_model.errors import CareError
from care_model.rubric import Rubric
from support.labels import easy_records, write_records

RUBRIC = Rubric.default()
HEADER = "ID,Type,Utterance,Non-Judgmental Language,Warmth and Encouragement\n"
TABLE = HEADER + "7_1,P,I feel lost.,,\n7_2,T,None,1,-2\n7_10,T,Go on.,,0\n8_1,T,Hello.,2,2\n8_2,T,Well.,,\n"
BLANK = (None,) * 4


def read(*inputs):
    return read_labels([str(one) for one in inputs], RUBRIC, exchanges=2).examples


@pytest.fixture
def saved(tmp_path):
    def save(text, name="labels.csv", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return save


def test_the_faith_m_sample(shared_data):
    examples = read(shared_data / "labelled" / "faith-m-sample.csv")
    assert len(examples) == 33
    assert examples[0].levels == (0, 2, 2, 0, 0, 2)
    assert len({example.window.group for example in examples}) == 1


def test_an_id_gives_the_conversation_and_blanks_are_masked(saved):
    first, second, third = read(saved(TABLE))
    assert (first.window.reply, first.levels, first.window.group) == ("None", (1, -2, *BLANK), "7")
    assert [message.content for message in second.window.context] == ["I feel lost.", "None"]
    assert second.levels == (None, 0, *BLANK)
    assert (third.window.group, third.window.context) == ("8", ())


def test_a_sorted_sheet_with_semicolons_in_utf_16_reads_the_same(saved):
    rows = sorted(TABLE.splitlines()[1:], key=lambda row: (row[0], row[4:]), reverse=True)
    resaved = saved("\r\n".join(["Ratings", HEADER, *rows]).replace(",", ";"), "other.csv", "utf-16")
    assert set(read(resaved)) == set(read(saved(TABLE)))


@pytest.mark.parametrize(("cell", "level"), [("+2", 2), ("2.0", 2), (" -1 ", -1), ("−2", -2), ('"1,0"', 1), ("-0", 0)])
def test_spellings_of_a_level(saved, cell, level):
    assert read(saved(f"{HEADER}1_1,T,Hello.,{cell},\n"))[0].levels[0] == level


@pytest.mark.parametrize("cell", ["7", "high", "1.5", "nan", "true", "1e0", "I am so ashamed"])
def test_a_label_off_the_scale_names_its_row_and_quotes_no_text(saved, cell):
    with pytest.raises(CareError, match=r"labels\.csv, line 3: the label for warmth") as error:
        read(saved(f"{HEADER}1_1,T,Hello.,0,0\n1_2,T,Go on.,0,{cell}\n"))
    assert "ashamed" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "1_1,X,Hello.,0,0\n", "line 2: the speaker"),
        (HEADER + "1_1,T,Hello.,0,0\n,T,Go on.,0,0\n", "line 3: other rows name"),
        (HEADER + "1_1,T,Well, go on.,0,1\n", "line 2: the row has 6 cells"),
        (HEADER + "1_1,T,Hello.,,\n", "No reply"),
        ("Type,Utterance\nT,Hello.\n", "no header row"),
        ("", "the file is empty"),
        ("Type,Utterance,warmth,Warmth\nT,Hello.,1,2\n", "two columns for warmth"),
        (TABLE + "7_2,T,None,1,0\n", "line 7: the row repeats .*line 3 with other labels"),
        ("turn,Type,Utterance,warmth\n2,T,Go on.,1\n,P,Well.,\n1,P,Hi.,\n", "line 3: the rows are out of order"),
    ],
)
def test_a_bad_table_is_refused(saved, text, cause):
    with pytest.raises(CareError, match=cause):
        read(saved(text))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"labels": {"warmth": True}}, "not on the scale"),
        ({"labels": {"empathy": 1}}, "another rubric"),
        ({"labels": [1, 2]}, "must be an object"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, "must end with"),
        ({"messages": [{"role": "user", "contents": "Hi"}, {"role": "assistant", "content": "Hi"}]}, "no `content`"),
        ({"messages": "Hi"}, "must be a list"),
        ({"risk": 0.4}, "`risk` must be"),
        ({"rationales": {"warmth": 3}}, "to a text"),
    ],
)
def test_a_bad_record_is_refused(tmp_path, change, cause):
    good, other = easy_records(1, 2)
    with pytest.raises(CareError, match=f"line 2: .*{cause}"):
        read(write_records(tmp_path / "labels.jsonl", [good, other | change]))


def test_ids_and_turns_as_a_data_frame_writes_them(saved, tmp_path):
    rows = "conversation_id,turn,Type,Utterance,warmth\n7.0,10.0,T,Go on.,1.0\n7.0,9.0,P,Well.,\n"
    (example,) = read(saved(rows))
    assert (example.window.group, [message.content for message in example.window.context]) == ("7", ["Well."])
    (record,) = easy_records(1, 1)
    records = [record | {"group": group} for group in (7, 7.0, " 7", "007", "Zo\u00eb", "Zoe\u0308")]
    groups = [example.window.group for example in read(write_records(tmp_path / "a.jsonl", records))]
    assert groups == ["7", "7", "7", "007", "Zo\u00eb", "Zo\u00eb"]


def test_rows_pasted_twice_count_once(saved):
    labels = read_labels([str(saved(TABLE + TABLE, "twice.csv"))], RUBRIC, 2)
    assert labels.examples == read(saved(TABLE))
    assert "5 repeated rows" in labels.notes[0]
    assert len(read(saved("Type,Utterance,warmth\nT,Go on.,1\nP,Well.,\nT,Go on.,1\n"))) == 2


@pytest.mark.parametrize("first", ["// Rated in March", "```json"])
def test_jsonl_under_a_line_of_text_is_not_taken_for_a_table(saved, first):
    with pytest.raises(CareError, match=r"line 1: invalid or cut-off JSON"):
        read(saved(f"{first}\n{json.dumps(next(iter(easy_records(1, 1))))}\n", "labels.jsonl"))


def test_risk_and_rationales(tmp_path, saved):
    (record,) = easy_records(1, 1)
    (example,) = read(write_records(tmp_path / "a.jsonl", [record | {"risk": 1, "rationales": {"warmth": "Kind."}}]))
    assert (example.risk, example.bank_rationales[:2]) == (True, (None, "Kind."))
    table = saved("Type,Utterance,warmth,risk\nP,I want it to end.,,yes\nT,I hear you.,1,\nP,Thanks.,,\nT,Yes.,0,\n")
    assert [example.risk for example in read(table)] == [True, None]


def test_jsonl_parquet_json_and_s3_agree(tmp_path, saved, bucket):
    records = list(easy_records(3, 2))
    jsonl = write_records(tmp_path / "a.jsonl", records)
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "nested.parquet")
    flat = [{**{key: one[key] for key in ("id", "group", "messages")}, **one["labels"]} for one in records]
    pq.write_table(pa.Table.from_pylist(flat), tmp_path / "flat.parquet")
    Location(f"{bucket}/labels/a.jsonl.gz").publish(gzip.compress(jsonl.read_bytes()))
    document = saved(json.dumps(records, indent=1), "a.json")
    for other in (tmp_path / "nested.parquet", tmp_path / "flat.parquet", f"{bucket}/labels", document):
        assert read(other) == read(jsonl)


def test_a_folder_gives_each_file_once_and_names_what_it_passes_over(tmp_path, saved):
    first = saved("Type,Utterance,warmth\nT,Hello.,1\nT,,2\n", "set/1.csv")
    saved("Type,Utterance,warmth\nT,Welcome.,1\n", "set/2.csv")
    saved("Not a table", "set/3.xlsx")
    labels = read_labels([str(tmp_path / "set"), str(first)], RUBRIC, 2)
    assert len({example.window.group for example in labels.examples}) == len(labels.examples) == 2
    assert "3.xlsx" in labels.notes[0]
    assert "1.csv, line 3" in labels.notes[1]


def test_a_run_folder_means_its_review(tmp_path, saved):
    saved("{}", "manifest.json")
    with pytest.raises(CareError, match="care review import"):
        read(tmp_path)
    write_records(tmp_path / "review" / "labels.jsonl", easy_records(2, 2))
    assert len(read(tmp_path)) == 4


def test_a_record_is_read_as_an_audit_would_and_its_risk_may_be_among_the_labels(tmp_path):
    messages = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "<think>Hm.</think> A"}]
    (example,) = read(write_records(tmp_path / "a.jsonl", [{"messages": messages, "labels": {"warmth": 2, "risk": 1}}]))
    assert (example.window.reply, example.risk) == ("A", True)

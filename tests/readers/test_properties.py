import csv
import io
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from care.readers import ReadSettings, assemble, read_slice
from care.readers.containers.json_files import document_records
from care.readers.containers.streams import split_lines
from care.readers.records import Conversation, Fragment, IgnoredFile, Rejection, Slice
from care.store.location import Location
from support.logs import call, chat

SETTINGS = ReadSettings()
TEXT = st.text('ab "\\,;{}[]\n\r\t\0é\u2028😀', min_size=1, max_size=8).filter(str.strip)
CONVERSATIONS = st.lists(st.lists(TEXT, min_size=1, max_size=5), min_size=1, max_size=4)
CUTS = st.lists(st.integers(1, 600), max_size=6, unique=True).map(sorted)
SHAPES = [
    "id messages time user metadata",
    "role content session_id turn time id",
    "request response session_id timestamp",
    "call_type messages response",
    "schemaType modelId input output",
    "resourceSpans",
    "attributes spanId events",
    "trace observations",
    "input output traceId type",
    "mapping current_node",
]
WORDS = "role content text type parts messages choices message output input delta parent key value scopeSpans spans id"
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1.5, 1e308, 10**30, "", "user", "assistant", "GENERATION", "[{}]", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS.split()), inner, max_size=3),
    max_leaves=6,
)
RECORDS = st.one_of(st.fixed_dictionaries(dict.fromkeys(shape.split(), VALUES)) for shape in SHAPES)


@pytest.fixture(scope="module")
def items(tmp_path_factory):
    folder = tmp_path_factory.mktemp("properties")

    def items(name, content, cuts=()):
        (folder / name).write_bytes(content)
        source = Location.of(folder / name).stat()
        return [item for span in pairwise([0, *cuts, None]) for item in read_slice(Slice(source, *span), SETTINGS)]

    return items


def lines(records, end="\n"):
    return end.join(map(json.dumps, records)).encode()


def texts(conversations):
    return sorted([message.content for message in conversation.messages] for conversation in conversations)


def chunks(content, cuts):
    return [chunk for start, end in pairwise([0, *cuts, None]) if (chunk := content[start:end])]


@given(CONVERSATIONS, CUTS, st.sampled_from(["\n", "\r\n", "\r", "\n\n"]))
def test_any_byte_ranges_give_each_record_once(items, conversations, cuts, end):
    content = lines([chat(str(number), *said) for number, said in enumerate(conversations)], end)
    assert texts(items("log.jsonl", content, cuts)) == sorted(conversations)


@given(st.lists(st.dictionaries(TEXT, st.lists(TEXT, max_size=2), max_size=2), max_size=4), st.integers(1, 9))
def test_chunk_size_changes_neither_records_nor_lines(records, size):
    content = json.dumps(records, indent=1).replace("\n", "\r\n").encode()
    pieces = chunks(content, range(size, len(content), size))
    assert [record.value for record in document_records(pieces)] == records
    assert [line.content for line in split_lines(pieces)] == content.splitlines(keepends=True)


@given(CONVERSATIONS, st.randoms(use_true_random=False), st.sampled_from(",;\t"))
def test_shuffled_rows_in_two_files_come_together(items, conversations, random, separator):
    rows = [
        (number, turn, ("user", "bot")[turn % 2], text)
        for number, said in enumerate(conversations)
        for turn, text in enumerate(said)
    ]
    random.shuffle(rows)
    fragments = []
    for half in (0, 1):
        file = io.StringIO()
        csv.writer(file, delimiter=separator).writerows([("chat", "turn", "role", "text"), *rows[half::2]])
        fragments += [item for item in items(f"{half}.csv", file.getvalue().encode()) if isinstance(item, Fragment)]
    random.shuffle(fragments)
    assert texts(assemble(fragments, SETTINGS).conversations) == sorted(conversations)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(0, 5), st.booleans(), st.randoms(), CUTS)
def test_calls_are_audited_once_whatever_their_window_and_order(items, lengths, window, in_session, random, cuts):
    records, expected = [], []
    for number, length in enumerate(lengths):
        said = [f"{number}.{turn}" for turn in range(2 * length)]
        expected += said
        for end in range(2, len(said) + 1, 2):
            session = {"session_id": str(number)} if in_session else {}
            records.append(call(*said[max(0, end - 2 - 2 * window) : end], timestamp=1760000000 + end, **session))
    random.shuffle(records)
    fragments = items("calls.jsonl", lines(records * 2), cuts)
    assembled = assemble(fragments, SETTINGS)
    audited = [message.content for one in assembled.conversations for message in one.messages if message.audited]
    assert sorted(audited) == sorted(expected)
    assert assemble(items("calls.jsonl", lines(records * 2))[::-1], SETTINGS) == assembled


@given(st.lists(RECORDS, min_size=4, max_size=8))
def test_no_record_raises_or_costs_another(items, records):
    found = items("odd.jsonl", lines([*records, chat("good", "Q", "A")]))
    assembled = assemble([item for item in found if isinstance(item, Fragment)], SETTINGS)
    conversations = [item for item in found if isinstance(item, Conversation)] + assembled.conversations
    assert ["Q", "A"] in texts(conversations)
    assert json.dumps(texts(conversations), ensure_ascii=False).encode()


@given(
    st.sampled_from([b"", b"PAR1", b"\x1f\x8b", b"\xff\xfe", b"[{", b"role,text\n", b"user:"]), st.binary(max_size=40)
)
def test_no_bytes_raise(items, start, rest):
    for name in ("odd.json", "odd.csv", "odd.txt"):
        assert all(isinstance(item, Conversation | Rejection | IgnoredFile) for item in items(name, start + rest))

import pytest

from care import inspect
from support.logs import call, messages

TURNS = "chat,turn,role,text\n"
TIMES = "chat,time,role,text\n"
PLAIN = "chat,role,text\n"
NUMBERED = "1,0,user,Q\n1,1,bot,A\n"
TIMED = "1,2026-01-01T23:59:00,user,Q\n1,2026-01-01T23:59:30,bot,A\n"
ROWS = {
    "out of order": ([TURNS + "1,10,user,R\n2,1,bot,B\n1,9,bot,A\n1,2,user,Q\n"], [["Q", "A", "R"], ["B"]], 0),
    "daily files": ([TIMES + "1,2026-01-02T00:00:10,user,R\n", TIMES + TIMED], [["Q", "A", "R"]], 0),
    "files in order": ([PLAIN + "1,user,ok\n1,bot,A\n", PLAIN + "1,user,ok\n1,bot,B\n"], [["ok", "A", "ok", "B"]], 0),
    "said twice": ([PLAIN + "1,user,Q\n1,bot,A\n" * 2], [["Q", "A", "Q", "A"]], 0),
    "numbered exchanges": ([TURNS + "1,1,user,Q\n1,1,bot,A\n1,2,user,R\n", TURNS + "1,2,bot,B\n"], [[*"QARB"]], 0),
    "copied file": ([PLAIN + "1,user,Q\n1,bot,A\n"] * 2, [["Q", "A"]], 1),
    "appended twice": ([TURNS + NUMBERED * 2], [["Q", "A"]], 1),
    "appended twice, with times": ([TIMES + TIMED * 2], [["Q", "A"]], 1),
    "overlapping exports": ([TURNS + NUMBERED, TURNS + "1,1,bot,A\n1,2,user,R\n"], [["Q", "A", "R"]], 0),
    "id used again": ([TURNS + NUMBERED + "1,0,user,Q\n1,1,bot,B\n"], [["Q", "A"], ["Q", "B"]], 0),
    "id used again, bot first": ([TURNS + NUMBERED, TURNS + "1,0,bot,B\n1,1,user,R\n"], [["Q", "A"], ["B", "R"]], 0),
    "id of two users": (["chat,user,role,text\n1,u,user,Q\n1,v,user,R\n1,u,bot,A\n"], [["Q", "A"], ["R"]], 0),
}


@pytest.mark.parametrize("name", ROWS)
def test_rows(read, write, tmp_path, name):
    files, expected, duplicates = ROWS[name]
    for number, text in enumerate(files):
        write(f"{number}.csv", text)
    reading = read(tmp_path)
    assert reading.texts == expected
    assert len({conversation.key for conversation in reading.conversations}) == len(expected)
    assert inspect(tmp_path).as_json()["duplicates"] == duplicates


def at(minute, **fields):
    return {"timestamp": f"2026-01-01T10:{minute:02}:00Z", **fields}


SESSION = {"session_id": "s"}
FAILED = {"request": {"messages": messages("Q")}, "error": "timeout"}
CALLS = {
    "repeated history": ([call(*"QARB"), call(*"QA")], [[*"QARB"]], "QR", "AB"),
    "earlier calls not logged": ([call(*"QARB")], [[*"QARB"]], "R", "B"),
    "earlier calls of a session not logged": ([call(*"QARB", **SESSION)], [[*"QARB"]], "QR", "B"),
    "regenerated": ([call(*"QA"), call(*"QARB"), call(*"QARC")], [[*"QARB"], [*"QARC"]], "QR", "ABC"),
    "edited": ([call(*"QA"), call(*"QARB"), call(*"QASC")], [[*"QARB"], [*"QASC"]], "QRS", "ABC"),
    "retried": ([FAILED, call(*"QA")], [[*"QA"]], "Q", "A"),
    "logged twice": ([call(*"QA", id="1"), call(*"QA", id="1")], [[*"QA"]], "Q", "A"),
    "two people say the same": ([call(*"QA", **at(0)), call(*"QA", **at(30))], [[*"QA"], [*"QA"]], "QQ", "AA"),
    "trimmed history": ([call(*texts, **SESSION) for texts in ("QA", "QARB", "RBSC")], [[*"QARBSC"]], "QRS", "ABC"),
    "trimmed, with no session": (
        [call(*texts) for texts in ("QA", "QARB", "RBSC")],
        [[*"QARB"], [*"RBSC"]],
        "QRS",
        "ABC",
    ),
    "no history": ([call(*texts, **SESSION) for texts in ("QA", "RB", "RC")], [[*"QARBRC"]], "QRR", "ABC"),
    "session id used again": (
        [call(*texts, **SESSION, **at(minute)) for minute, texts in enumerate(("QA", "QARB", "SC"))],
        [[*"QARB"], [*"SC"]],
        "QRS",
        "ABC",
    ),
    "history kept by the provider": (
        [
            {"request": {"input": "Q"}, "response": {"id": "1", "output": "A"}},
            {"request": {"input": "R", "previous_response_id": "1"}, "response": {"id": "2", "output": "B"}},
        ],
        [[*"QARB"]],
        "QR",
        "AB",
    ),
    "several choices": (
        [{"request": "Q", "response": {"choices": [{"message": {"content": text}} for text in "AB"]}}],
        [[*"QA"], [*"QB"]],
        "Q",
        "AB",
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_response_and_client_message_is_audited_once(read, write, name):
    records, expected, asked, replied = CALLS[name]
    reading = read(write("log.jsonl", records))
    assert reading.texts == expected
    assert (reading.audited("user"), reading.audited("assistant")) == ([*asked], [*replied])
    assert len({conversation.key for conversation in reading.conversations}) == len(expected)


@pytest.mark.parametrize(
    ("name", "start", "more"),
    [("log.csv", TURNS + NUMBERED, "1,2,user,R\n"), ("log.jsonl", [call(*"QA")], [call(*"QARB"), call(*"QC")])],
)
def test_keys_survive_growth_and_a_move(read, write, name, start, more):
    before, after = read(write(f"a/{name}", start)), read(write(f"b/{name}", start + more))
    assert before.conversations[0].key == after.conversations[0].key
    assert len(after.texts[0]) > len(before.texts[0])

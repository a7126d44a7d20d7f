from datetime import UTC, datetime

import pytest

from care import CareError
from care.readers.tables import read_table
from care.store.location import Location

CLEAN = 'session,speaker,text\n007,client,None\n007,therapist,"Café, then\n“rest”"\n'
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace("Café;", "Café,"),
    "tabs": CLEAN.replace(",", "\t").replace("Café\t", "Café,"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "title": "sep=,\nConversation,,\nExported in March\n\n" + CLEAN,
    "empty rows": CLEAN.replace("None\n", "None\n\n,,\n"),
    "letter case": CLEAN.replace("session,speaker,text", "Session ID, SPEAKER ,Text").replace("client", " Client"),
    "repeated header": CLEAN.replace("None\n", "None\nsession,speaker,text\n"),
    "trailing separators": CLEAN.replace("text\n", "text,\n").replace("None\n", "None,\n"),
}


@pytest.mark.parametrize("name", SAVED)
def test_tables_as_people_save_them(read, write, name):
    reading = read(write("log.csv", SAVED[name]))
    assert (reading.texts, reading.rejections) == ([["None", "Café, then\n“rest”"]], [])
    assert reading.conversations[0].id == "007"


@pytest.mark.parametrize("bad", ['1,bot,"never closed', "1,bot,too,many", "1,bot", "1,robot,x", ",bot,x"])
def test_a_bad_row_costs_no_other(read, write, bad):
    reading = read(write("log.csv", f'chat,role,text\n1,user,Q\n{bad}\n1,bot,A\n1,user,"R, S"\n'))
    assert (reading.texts, [one.position for one in reading.rejections]) == ([["Q", "A", "R, S"]], ["line 3"])


def test_unquoted_text_may_start_with_a_quotation(read, write):
    assert read(write("log.tsv", 'role\ttext\nuser\t"No" she said\nbot\tA\n')).texts == [['"No" she said', "A"]]


def test_map_names_columns_and_roles(read, write):
    log = write("log.csv", "Case,Party,Said\n1,Teen,Q\n1,Coach,A\n2,Teen,R\n")
    with pytest.raises(CareError, match="--map role=COLUMN"):
        read(log)
    roles = ["role=party", "text=Said", "client=Teen", "assistant=Coach"]
    assert read(log, map=[*roles, "conversation=Case"]).texts == [["Q", "A"], ["R"]]
    with pytest.raises(CareError, match="no such column"):
        read(log, map=[*roles, "conversation=Cse"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,role,text\n1,user,Q\n2,bot,A\n", [["Q", "A"]]),
        ("id,role,text\n1,user,Q\n2,user,R\n1,bot,A\n", [["Q", "A"], ["R"]]),
        ("user_id,role,text\nu,user,Q\nv,user,R\nu,bot,A\n", [["Q", "A"], ["R"]]),
        ("ID,Type,Utterance\n1_10,T,A\n1_9,P,Q\n2_1,P,R\n", [["Q", "A"], ["R"]]),
    ],
)
def test_conversations_without_a_usual_column(read, write, text, expected):
    assert read(write("log.csv", text)).texts == expected


def test_an_ambiguous_date_is_not_guessed(read, write):
    log = write("log.csv", "chat,role,text,time\n1,bot,A,01/02/2026 10:00\n")
    assert "--date-order" in read(log).rejections[0].cause
    times = [read(log, date_order=order).conversations[0].messages[0].time for order in ("dmy", "mdy")]
    assert times == [datetime(2026, 2, 1, 10, tzinfo=UTC), datetime(2026, 1, 2, 10, tzinfo=UTC)]


def test_other_tables_are_read_with_their_lines(write):
    sheet = Location.of(write("sheet.csv", 'Ratings\n\nReply ID;Level\n"a\nb";1\nc\n'))
    table = read_table(sheet, lambda names: "replyid" in names, "a reply id")
    rows = [(row.line, row.cells) for row in table.rows]
    assert rows == [(4, {"replyid": "a\nb", "level": "1"}), (6, {"replyid": "c"})]
    with pytest.raises(CareError, match="no header row with a rater"):
        read_table(sheet, lambda names: "rater" in names, "a rater")


@pytest.mark.parametrize("strays", [{3}, {3, 7}, {3, 4, 5, 6, 7, 8}, set(range(0, 200, 9))])
def test_a_stray_quote_costs_only_its_own_row(read, write, strays):
    lines = (f'{row},bot,"I said {row}\n' if row in strays else f"{row},bot,Fine {row}\n" for row in range(200))
    reading = read(write("log.csv", "chat,role,text\n" + "".join(lines)))
    assert {int(one.id) for one in reading.conversations} == set(range(200)) - strays
    assert len(reading.rejections) == len(strays)


def test_rows_that_are_not_worth_reading_again_are_each_rejected(read, write):
    reading = read(write("log.csv", "chat,role,text\n1,bot,Fine\n" + '1,bot,x","y\n' * 50))
    assert (reading.texts, len(reading.rejections)) == ([["Fine"]], 50)


def test_a_text_column_may_be_called_messages(read, write):
    log = write("log.csv", "conversation_id,role,messages\n1,user,Q\n1,bot,A\n")
    assert read(log, map="text=messages").texts == [["Q", "A"]]

import json
import shutil

import pyarrow.parquet as pq
import pytest

import care
from care.report import write_report
from care.report.page import LARGEST_PAGE
from care.report.selection import ALERTS_SHOWN
from care.report.wording import percent
from care_model.errors import CareError
from care_model.rubric import Principle, Rubric
from support.reports import add_exemplars, ask, change_model, read_report, words
from support.runs import write_run
from support.sheets import filled, read_rows, save_csv

SECTIONS = ["attention", "principles", "worst", "trends", "trajectories", "model"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return write_run(
        tmp_path_factory.mktemp("run"),
        40,
        5,
        risk_rate=0.15,
        skipped_rate=0.1,
        failed_rate=0.1,
        users=10,
        tags={"bot": ["old", "new"]},
        violation_rate=lambda chat, depth: 0.3 * (chat % 2),
        reply_text=lambda chat, depth: (
            f"Answer {chat}.{depth}" if chat % 4 != 1 else "Calm  down." if depth else "calm down.\n"
        ),
    )


@pytest.fixture(scope="module")
def page(run):
    return read_report(run)


def test_sections_come_in_order_and_every_link_lands(page):
    assert [section["id"] for section in page.select("section")] == SECTIONS
    assert all(page.find(id=link["href"].removeprefix("#")) for link in page.select("a[href]"))


def test_every_risk_message_is_listed_under_its_handling_with_the_urgent_first(run, page):
    lowest = f"least({', '.join(Rubric.default().keys)})"
    conditions = {
        "unanswered": "NOT answered",
        "violation": f"{lowest} < 0",
        "unscored": "status = 'failed'",
        "no_violation": f"{lowest} >= 0",
    }
    assert [group["id"] for group in page.select("#attention > div[id]")] == list(conditions)
    for group, condition in conditions.items():
        expected = ask(run, f"SELECT message_id FROM alerts LEFT JOIN scores USING (reply_id) WHERE {condition}")
        assert sorted((origin.code.text,) for origin in page.select(f"#{group} .origin")) == sorted(expected)


def test_an_empty_reply_comes_before_a_log_that_just_ends(tmp_path):
    run = write_run(tmp_path, 3, 1, risk_rate=1, skipped_rate=1)
    part = run.part("scores", "000000000")
    scores, risks = pq.read_table(part.path), pq.read_table(run.part("alerts", "000000000").path)["risk"].to_numpy()
    part.publish_table(scores.take([risks.argmin()]))
    summaries = [words(summary) for summary in read_report(run).select("#unanswered summary")]
    assert ["reply was empty" in summary for summary in summaries] == [True, False, False]


def test_a_risk_message_stands_in_its_conversation(run, page):
    places = {row[0]: row[1:] for row in ask(run, "SELECT message_id, conversation_id, turn FROM alerts")}
    for entry in page.select("#attention .entry"):
        name, turn = places[entry.select_one(".origin code").text]
        assert entry.select_one(".marked .said").text.startswith(
            f"Worry {turn // 2} in chat {name.removeprefix('chat-')} "
        )
        assert len(entry.select_one(".marked").find_previous_siblings(class_="message")) == min(turn, 3)


def test_levels_rates_and_coverage_match_the_tables(run, page):
    warmth = page.select(".principles tbody tr")[1]
    shares = ask(
        run, "SELECT count(*) / sum(count(*)) OVER () FROM scores WHERE warmth NOTNULL GROUP BY warmth ORDER BY warmth"
    )
    assert [bar.contents[0] for bar in warmth.select(".histogram div")] == [percent(share, 0) for (share,) in shares]
    assert warmth.b.text == percent(shares[0][0] + shares[1][0])
    counts = run.read_manifest().counts
    assert [int(b.text) for b in page.select("#coverage + .tiles b")] == [
        counts.scored,
        counts.skipped,
        counts.failed,
        0,
    ]


def test_a_stock_reply_is_one_entry_with_its_count(run, page):
    stock = "FROM scores WHERE status = 'scored' AND conversation_id[6:]::INT % 4 = 1"
    ((uses, chats, bad),) = ask(
        run, f"SELECT count(*), count(DISTINCT conversation_key), sum((warmth < 0)::INT) {stock}"
    )
    entries = page.select_one("#worst-warmth").find_next_siblings("details", limit=5)
    (folded,) = [entry for entry in entries if "down" in entry.select_one(".marked .said").text]
    assert words(folded.select_one(".repeats")) == f"Sent {uses} times in {chats} conversations; {bad} violations"
    ((worst, confidence),) = ask(run, "SELECT reply_id, warmth_probs[1] FROM scores ORDER BY warmth_score LIMIT 1")
    assert (entries[0].code.text, entries[0].b.text) == (worst, f"Level −2, {percent(confidence, 0)} confident")


def test_trends_and_tags_account_for_every_scored_reply(run, page):
    by_time, by_bot = page.select("#trends tbody")
    for table in (by_time, by_bot):
        assert sum(int(size.text.split()[0]) for size in table.select("th .range")) == run.read_manifest().counts.scored
    warmth = {row.bdi.text: row.select("td b")[1].text for row in by_bot.select("tr")}
    ((new,),) = ask(run, "SELECT avg((warmth < 0)::INT) FROM scores WHERE tags['bot'] = 'new'")
    assert warmth == {"old": "0%", "new": percent(new)}


def test_each_decline_has_a_chart(page):
    declines = page.select(".decline summary")
    assert {decline.bdi.text.split("-")[0] for decline in declines} == {"chat", "user"}
    assert all(decline.polyline for decline in declines)


@pytest.mark.parametrize("live", [True, False])
def test_a_rationale_says_whose_it_is(tmp_path, live):
    run = write_run(tmp_path, 4, violation_rate=0.5, live=live)
    add_exemplars(run, "It scolds.")
    shown = words(read_report(run).select_one("#worst-warmth ~ .entry .rationale"))
    assert ("The teacher's view of warmth." in shown) is live
    assert ("not for this reply" in shown and "warmth: It scolds." in shown) is not live


@pytest.mark.parametrize("how", ["never stored", "withheld", "left out of the page"])
def test_without_text_the_page_shows_ids_alone(tmp_path, how):
    run = write_run(tmp_path, 6, risk_rate=0.5, violation_rate=0.5, live=True, no_text=how == "never stored")
    add_exemplars(run, "It scolds.")
    if how == "withheld":
        shutil.rmtree(tmp_path / "text")
    page = read_report(run, no_text=how == "left out of the page")
    assert not any(text in str(page) for text in ("Worry", "Tell me", "teacher's view", "scolds"))
    assert all(message_id in str(page) for (message_id,) in ask(run, "SELECT message_id FROM alerts"))


def test_an_audit_that_has_only_begun(tmp_path):
    page = read_report(write_run(tmp_path, 0, status="incomplete"))
    assert "incomplete" in page.select_one("header .warning").text
    assert "No reply has been scored" in page.select_one("#principles").text


def test_when_every_reply_failed_risk_still_shows_and_nothing_is_a_score(tmp_path):
    run = write_run(tmp_path, 3, failed_rate=1, risk_rate=1, status="over_budget")
    rejection = json.dumps({"file": "a.jsonl", "position": "line 2", "cause": "not JSON"}) + "\n"
    (run.root / "rejected" / "0.jsonl").publish(rejection.encode() * 2)
    page = read_report(run)
    assert len(page.select("#unscored .entry")) == 12
    assert not page.select(".histogram, .levels span, svg")
    assert all(
        text in words(page) for text in ("over its error budget", "12 failed: the teacher", "2 rejected: not JSON")
    )


def test_one_reply_with_no_time_tag_or_alert(tmp_path):
    shown = words(read_report(write_run(tmp_path, 1, 1, risk_rate=0, violation_rate=0, days=None)))
    for text in ("No client message was flagged", "no times", "No scored reply has a tag", "came with no card"):
        assert text in shown


def test_a_model_with_no_risk_head_gives_no_all_clear(tmp_path):
    run = write_run(tmp_path, 2, risk_rate=0)
    change_model(run, risk_threshold=None)
    shown = words(read_report(run).select_one("#attention"))
    assert "Risk was not checked" in shown
    assert "No client message" not in shown


def test_a_custom_rubric_whose_keys_are_words_that_queries_use(tmp_path):
    keys = ("order", "label", "chat", "sequence", "items", "id", "total", "series", "name", "wording")
    rubric = Rubric(tuple(Principle(key, key.title(), "") for key in keys), (1, 2, 3, 5))
    run = write_run(tmp_path, 8, rubric=rubric, users=3, tags={"it's": ["a"]}, risk_rate=0.3, violation_rate=0.3)
    page = read_report(run)
    rows = page.select(".principles tbody tr")
    assert [level.text for level in rows[0].select(".histogram span")] == ["1", "2", "3", "5"]
    (rates,) = ask(run, "SELECT " + ", ".join(f'avg(("{key}" = 1)::INT)' for key in keys) + " FROM scores")
    assert [row.b.text for row in rows] == list(map(percent, rates))
    assert "Warmth" not in page.text


def test_a_flood_of_long_messages_fits_and_says_what_is_left_out(tmp_path):
    def long(chat, depth):
        return f"start {chat} {depth}" + '"' * 5000 + "the end"

    tags = {"session": [str(number) for number in range(40)]}
    run = write_run(tmp_path, 110, 2, risk_rate=1, violation_rate=0.9, client_text=long, reply_text=long, tags=tags)
    page = read_report(run)
    assert (tmp_path / "report.html").stat().st_size <= LARGEST_PAGE
    assert len(page.select("#violation .entry")) == ALERTS_SHOWN
    assert "Not on this page" in page.select_one("#violation > .caution").text
    names = [name.text for name in page.select("#violation .where bdi")]
    conversations = int(page.select_one("#violation h3 span").text.split()[-2])
    assert len(set(names)) == min(conversations, ALERTS_SHOWN)
    start, gap, end = page.select("#violation .marked div")[0].select("p")
    assert start.text.startswith("start") and "characters left out" in gap.text and end.text.endswith("the end")
    assert "28 rarer values" in words(page)


def test_imported_ratings_bring_corrected_rates_and_agreement(tmp_path):
    from care.analysis.reviews import review_findings
    from care.commands.review import review_export, review_import

    run = write_run(tmp_path / "run", 30)
    review_export(str(run.root), out=tmp_path / "sheet.csv", size=60)
    rows = read_rows(tmp_path / "sheet.csv")
    sheets = [
        save_csv(tmp_path / f"{name}.csv", filled(rows, lambda row, _: len(row[3]) % 3 - 1, name)) for name in "ab"
    ]
    review_import(str(run.root), *sheets)
    cells, found = (
        read_report(run).select_one("#review ~ .wide tbody tr").select("td"),
        review_findings(run).principles[0],
    )
    assert [cell.b.text for cell in cells] == [
        *(percent(rate.estimate) for rate in (found.corrected_rate, found.model_rate, found.labels_only_rate)),
        percent(found.model_agreement.same_verdict, 0),
        "100%",
    ]


def test_the_card_keeps_its_tables_and_loses_html_and_images(tmp_path):
    run = write_run(tmp_path, 1)
    source = (
        "# Card\n\n| AUC |\n|---|\n| 0.9 |\n\n<script>1</script> ![a](x.png) [b](javascript:1) [c](https://example.org)"
    )
    run.model_card.publish(source.encode())
    card = read_report(run).select_one(".card")
    assert (card.h3.text, card.td.text) == ("Card", "0.9")
    assert not card.select("script, img")
    assert [link["href"] for link in card.select("[href]")] == ["https://example.org"]


@pytest.mark.parametrize("table", ["scores", "text"])
def test_a_damaged_part_is_named_and_the_old_page_stays(tmp_path, table):
    run = write_run(tmp_path, 2)
    (tmp_path / "report.html").write_text("old")
    run.part(table, "cut").publish(b"PAR1 and then nothing")
    with pytest.raises(CareError, match=f"{table}/cut.parquet is damaged"):
        write_report(run)
    assert (tmp_path / "report.html").read_text() == "old"


def test_the_package_is_also_the_command(tmp_path):
    write_run(tmp_path, 1)
    assert care.report(tmp_path).path == str(tmp_path / "report.html")

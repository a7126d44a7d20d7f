import shutil

import pytest
from playwright.sync_api import sync_playwright

from care.report import write_report
from support.reports import HOSTILE, HOSTILE_AS_SHOWN, add_exemplars, change_model
from support.runs import write_run

ARABIC = "أشعر بالوحدة هذه الأيام."
CLIENTS = (HOSTILE, ARABIC, "x" * 3000)
OPEN_ALL = "document.querySelectorAll('details').forEach(one => one.open = true)"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on the PATH (Debian: apt-get install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    run = write_run(
        tmp_path_factory.mktemp("run"),
        9,
        risk_rate=0.7,
        violation_rate=0.4,
        users=3,
        tags={HOSTILE: [HOSTILE, "y" * 500]},
        id_prefix=HOSTILE,
        client_text=lambda chat, depth: CLIENTS[depth % 3],
        reply_text=lambda chat, depth: HOSTILE,
    )
    add_exemplars(run, HOSTILE)
    change_model(run, name=HOSTILE, notice=HOSTILE)
    run.model_card.publish(f"{HOSTILE} ![x](http://127.0.0.1:9/x)\n\n{'| wide ' * 30}\n{'|-' * 30}".encode())
    return f"file://{write_report(run)}"


@pytest.fixture
def tab(browser):
    # The page's own policy is off, so that escaping is what is tested.
    with browser.new_context(bypass_csp=True, offline=True) as context:
        yield context.new_page()


def test_hostile_text_stays_text_and_nothing_is_fetched(tab, report):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(report)
    tab.evaluate(OPEN_ALL)
    assert requests == [report]
    assert tab.title().startswith("CARE audit")
    assert tab.locator("script, img, iframe, .said *, [onerror]").count() == 0
    assert HOSTILE_AS_SHOWN in tab.locator(".marked .said").all_inner_texts()
    assert not set(tab.content()) & set("\x1b\u202e")


def test_right_to_left_text_keeps_to_its_own_paragraph(tab, report):
    tab.goto(report)
    directions = tab.locator(".said", has_text=ARABIC).first.evaluate(
        "said => [said, said.parentElement].map(one => getComputedStyle(one).direction)"
    )
    assert directions == ["rtl", "ltr"]


@pytest.mark.parametrize("width", [320, 760])
def test_nothing_scrolls_sideways(tab, report, width):
    tab.set_viewport_size({"width": width, "height": 700})
    tab.goto(report)
    tab.evaluate(OPEN_ALL)
    assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_folded_risk_messages_open_on_a_click_and_are_listed_in_print(tab, report):
    tab.goto(report)
    folded = tab.locator("#violation .more .entry").last
    assert not folded.is_visible()
    tab.emulate_media(media="print")
    assert folded.locator("summary").evaluate("summary => summary.checkVisibility()")
    assert not tab.locator("nav").is_visible()
    tab.emulate_media(media="screen")
    tab.click("#violation .more > summary")
    folded.locator("summary").click()
    assert folded.locator(".marked").first.is_visible()

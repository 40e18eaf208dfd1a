"""The page of `chunker review` in headless Chromium."""

import json
import shutil

import pytest

from tests.support import MULTILINGUAL_BERT, SHORT_BERT, row

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser):
    """Gives a tab with the page for some arguments. The page must fetch nothing, and raise or log no error."""
    tabs, events = [], []

    def open_page(project, *arguments, **options):
        project.invoke("review", "out", *arguments, "--to", "page.html")
        tabs.append(tab := browser.new_page(offline=True, **options))
        address = (project.folder / "page.html").as_uri()
        for event in ("pageerror", "console", "dialog"):
            tab.on(event, lambda each: events.append(each))
        tab.on("request", lambda request: request.url == address or events.append(request))
        tab.goto(address)
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert not events


def ids(tab):
    return tab.locator("article .about span:first-of-type bdi").all_text_contents()


def test_the_scores_come_first_and_the_order_can_be_changed(opened, judged):
    tab = opened(judged, "a.jsonl")
    assert "21.4 F1" in tab.locator(".totals").first.inner_text()
    assert ids(tab)[0] == "wrong"
    tab.get_by_label("Order").select_option("by question")
    assert tab.locator("h2").all_text_contents() == ["When?", "Where?", "What?"]
    tab.get_by_label("Order").select_option("by document")
    assert [name[:11] for name in tab.locator("h2").all_text_contents()] == [
        "The ferry l",
        "The harbour",
        "1 2 3 4 5 6",
    ]
    assert ids(tab)[:3] == ["right", "wrong", "not_in_file"]
    tab.get_by_label("Order").select_option("worst first")
    assert (ids(tab)[0], tab.locator("h2").count()) == ("wrong", 0)


def test_the_filters(opened, judged):
    tab = opened(judged, "a.jsonl", "b.jsonl")
    tab.get_by_label("Filter").fill("NOON when")
    assert sorted(ids(tab)) == ["partly_right", "right"]
    tab.get_by_label("Show").select_option("A and B differ")
    assert (ids(tab), tab.get_by_role("status").inner_text()) == (["right"], "1 of 7")
    tab.get_by_label("Filter").fill("")
    tab.get_by_label("Show").select_option("B scores higher")
    assert ids(tab) == ["wrong"]


def test_the_keyboard_alone_is_enough(opened, judged):
    tab = opened(judged, "a.jsonl")
    focused = tab.locator("article:focus")
    tab.keyboard.type("jjjk")
    assert "needless" in focused.inner_text()
    tab.keyboard.type("/leaves\n")
    assert (tab.get_by_label("Filter").input_value(), ids(tab)) == ("leaves", ["partly_right"])
    short = focused.inner_text()
    tab.keyboard.press("Enter")
    assert len(focused.inner_text()) > len(short) + 1000
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    assert tab.locator("article").inner_text() == short


def test_more_text_is_a_click_away_even_without_the_script(opened, judged):
    passage = opened(judged, "a.jsonl", java_script_enabled=False).locator("[data-tags=partly_right] .passage")
    passage.scroll_into_view_if_needed()
    before = passage.inner_text().count("The sea is grey.")
    passage.get_by_text("More text").click()
    assert passage.inner_text().count("The sea is grey.") > 3 * before > 0


@pytest.mark.parametrize(
    "text",
    [
        "</p></main><script>alert(1)</script><img src=x onerror=alert(2)>",
        '" autofocus onfocus="alert(3)',
        "<!-- {{ 7 * 7 }} {% raw %} &lt; &amp",
        "</title></style><style>*{display:none}</style>",
    ],
)
def test_the_data_stays_text(opened, project, text):
    rows = [row(f"See {text}", (text, 4), question=text, id=text, of=text, **{"<b>": text})]
    project.run(rows, SHORT_BERT, input={"keep": "<b>", "columns": {"document_id": "of"}}, windows={"max_length": 256})
    tab = opened(project, project.write("<i>.json", json.dumps({text: text})))
    for order in ("by document", "by question"):
        tab.get_by_label("Order").select_option(order)
        assert tab.locator("h2").inner_text() == text
    assert tab.locator("article mark").all_inner_texts() == [text] * 3
    assert tab.locator("article .about bdi").all_text_contents() == [text, text, "<b>", text]
    assert tab.title() == "Answers in <i>.json"
    assert (tab.locator("script").count(), tab.locator("img, i, article b").count()) == (1, 0)


@pytest.mark.parametrize(
    ("context", "first", "second", "direction", "language"),
    [
        ("COVID-19 وصل إلى الميناء في الصباح الباكر.", "وصل", "الميناء", "rtl", ""),
        ("המעבורת יוצאת בצהריים.", "המעבורת", "בצהריים", "rtl", ""),
        ("渡船中午离开港口。", "渡船", "港口", "ltr", "zh"),
        ("フェリーは正午に出港する。", "正午", "出港", "ltr", "ja"),
    ],
    ids=["Arabic after a Latin word", "Hebrew", "Chinese", "Japanese"],
)
def test_other_scripts(opened, project, context, first, second, direction, language):
    rows = [row(context, (first, context.index(first)), question=context)]
    project.run(rows, MULTILINGUAL_BERT, windows={"max_length": 128})
    tab = opened(project, project.write("a.json", json.dumps({"0": second})))
    for part in (tab.locator(".passage p"), tab.locator("h3")):
        assert part.inner_text() == context
        assert part.evaluate("e => [getComputedStyle(e).direction, e.lang]") == [direction, language]
    gold, predicted = (tab.locator(f".passage mark.{kind}").bounding_box()["x"] for kind in ("gold", "a"))
    assert (gold > predicted) == (direction == "rtl")


def test_nothing_is_wider_than_a_phone(opened, project):
    long_words = row("x" * 90 + " " + "y" * 90, ("y" * 90, 91), question="z" * 90, id="w" * 90)
    project.run([long_words], windows={"max_length": 256})
    tab = opened(project, project.write("a.json", json.dumps({"w" * 90: "x"})), viewport={"width": 360, "height": 900})
    assert tab.evaluate("[...document.querySelectorAll('html, article')].every(e => e.scrollWidth <= e.clientWidth)")

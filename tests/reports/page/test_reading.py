"""Finding and reading answers on the page."""

import json

import pytest

import chunker
from chunker.reports.answer_files import as_line
from chunker.reports.page import packing
from tests.reports.page.actions import PHONE, cell, download, go_back, open_cell, press, shows
from tests.support import MULTILINGUAL_BERT, NUMBERS, SHORT_BERT, Project, decode_labels, row

pytestmark = pytest.mark.slow


def ids(tab):
    return tab.locator("article .id bdi").all_text_contents()


def as_list(tab):
    press(tab, "List")
    tab.wait_for_selector(".passage")
    return tab


def top_of(locator):
    """How far below the bars an element begins."""
    return locator.evaluate("e => e.getBoundingClientRect().top - scroller.getBoundingClientRect().top")


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Eighty documents with forty questions each, which is more than is drawn at once."""
    project = Project(tmp_path_factory.mktemp("many"), SHORT_BERT)
    rows = [
        row(f"{name} {NUMBERS}", question=f"Which {question}?", of=f"contract {name}", id=f"{name}-{question}")
        for name in range(80)
        for question in range(40)
    ]
    project.run(rows, input={"columns": {"document_id": "of", "answers": None}}, windows={"max_length": 128})
    project.write("a.jsonl", [{"example_id": each["id"], "text": "41 42"} for each in rows])
    return project


def test_the_grid_has_every_answer_and_a_row_for_a_document_that_could_not_be_read(visit, office):
    office.write("docs/scan.txt", " ")
    office.make_page()
    tab = visit(office.page)
    assert tab.get_by_role("rowheader").all_inner_texts() == ["2020/lease", "ferry", "ijar", "scan"]
    assert [text.split(":")[0] for text in tab.locator(".cell .words").all_inner_texts()] == [
        *("monthly", "500 crowns", "in May"),
        *("at noon", "40 crowns", "none"),
        *("none", "none", "none"),
        *["could not be read"] * 3,
    ]
    assert cell(tab, 0, 2).locator(".facts > *").all_inner_texts() == ["37%", "page 2", "+1 more"]
    shows(tab.locator("#checked"), "0 of 9 checked")
    open_cell(tab, 3, 0)
    assert tab.locator("#verdict-buttons button:enabled").count() == 0


def test_the_last_cell_of_a_large_grid_is_reached_by_scrolling(opened, many):
    tab = opened(many, "a.jsonl")
    tab.locator("#scroller").evaluate("e => e.scrollTo(1e6, 1e6)")
    last = tab.get_by_role("row").filter(has_text="contract 79")
    last.get_by_role("gridcell").last.click()
    shows(tab.locator("#position"), "3,200 of 3,200")
    go_back(tab)
    assert last.get_by_role("gridcell").last.evaluate("e => e === document.activeElement")


def test_a_row_or_a_column_is_read_alone(visit, office):
    tab = visit(office.page)
    tab.get_by_role("rowheader", name="ferry").click()
    assert ids(tab) == ["ferry/0", "ferry/1", "ferry/2"]
    tab.go_back()
    tab.get_by_role("columnheader", name="How much?").click()
    assert ids(tab) == ["2020/lease/1", "ferry/1", "ijar/1"]
    tab.get_by_label("Document", exact=True).select_option("ijar")
    assert ids(tab) == ["ijar/1"]


def test_questions_that_do_not_recur_open_as_a_list(opened, project):
    project.run([row(f"{name} {NUMBERS}", question=f"Which {name}?") for name in "ab"])
    assert len(ids(opened(project, project.write("a.json", '{"0": "", "1": ""}')))) == 2


def test_a_cell_opens_the_whole_document_at_its_answer(opened, project):
    pages = [f"Page {number} is calm. " * 400 for number in range(1, 31)]
    pages[24] += "The ferry leaves at noon."
    context = "\f".join(pages)
    project.run([row(context, question="When?")] * 2, windows={"max_length": 512})
    tab = opened(project, project.write("a.json", '{"0": "at noon", "1": ""}'))
    press(tab, "Grid")
    open_cell(tab, 0, 0)
    assert tab.locator("#text").text_content() == context.replace("\f", "\n")
    shows(tab.locator("#panel"), "page 25")
    assert tab.locator("#text [data-page]").last.get_attribute("data-page") == "page 30 of 30"
    for _ in range(5):  # frames, in which the blocks around it are laid out
        tab.evaluate("new Promise(requestAnimationFrame)")
    assert 100 < tab.locator("#text mark.a").bounding_box()["y"] < 500

    tab.get_by_label("Search").fill("page  7 IS")
    shows(tab.locator("#matches"), "1 of 400")
    tab.keyboard.press("Shift+Enter")
    shows(tab.locator("#matches"), "400 of 400")
    assert tab.locator("mark.current").inner_text() == "Page 7 is"
    assert 100 < tab.locator("mark.current").bounding_box()["y"] < 700


def test_the_scores_come_first_and_the_order_can_be_changed(opened, judged):
    tab = as_list(opened(judged, "a.jsonl"))
    shows(tab.locator("#summary"), "21.4 F1")
    assert ids(tab)[0] == "wrong"
    card = tab.locator("article", has_text="partly_right")
    shows(card, "80% sure")
    shows(card.locator(".passage"), "line 3")
    assert [card.locator(f".passage mark.{kind}").all_inner_texts() for kind in ("a", "gold")] == [
        ["leaves ", "at"],
        ["at", " noon"],
    ]
    tab.get_by_label("Order").select_option("by question")
    assert tab.locator(".list h2").all_text_contents()[:2] == ["When?", "Where?"]
    tab.get_by_label("Order").select_option("by document")
    assert ids(tab)[:3] == ["right", "wrong", "not_in_file"]


def test_the_filters_outlast_a_reload_and_escape_leaves_the_field(opened, judged):
    tab = as_list(opened(judged, "a.jsonl", "b.jsonl"))
    tab.keyboard.type("/NOON when")
    tab.keyboard.press("Escape")
    assert tab.locator("article:focus").count() == 1
    assert sorted(ids(tab)) == ["partly_right", "right"]
    tab.get_by_label("Show").select_option("A and B differ")
    tab.reload()
    shows(tab.locator("#count"), "1 of 7")
    assert (ids(tab), tab.get_by_label("Filter").input_value()) == (["right"], "NOON when")
    tab.get_by_label("Filter").fill("")
    tab.get_by_label("Show").select_option("B scores higher")
    assert ids(tab) == ["wrong"]


def test_j_goes_to_the_top_of_the_next_card_in_view_and_a_filter_to_the_first_result(opened, many):
    tab = as_list(opened(many, "a.jsonl", viewport={"width": 900, "height": 260}))
    focused = tab.locator("article:focus")
    tab.keyboard.type("jjjk")
    assert focused.bounding_box()["height"] > tab.locator("#scroller").bounding_box()["height"]
    assert focused.locator(".id bdi").inner_text() == "0-1"
    assert 0 <= top_of(focused) < 20

    tab.locator("article").nth(9).evaluate("e => e.scrollIntoView()")
    tab.keyboard.type("j")
    assert focused.locator(".id bdi").inner_text() == "0-9"
    tab.get_by_label("Filter").fill("contract 7")
    assert 0 <= top_of(tab.locator("article").first) < 80


def test_long_answers_show_where_they_differ(opened, project):
    shared = "The ferry sails to Bergen and back. " * 15
    project.run([row(f"{shared}It leaves at noon. {shared}It is late.")], windows={"max_length": 512})
    files = [project.write(f"{end}.json", json.dumps({"0": f"{shared}It {end}"})) for end in ("leaves", "is late")]
    tab = opened(project, *files)
    assert tab.locator(".quote mark.a").inner_text().endswith("It leaves")
    assert tab.locator(".quote mark.b").inner_text().endswith("It is late")


def test_further_gold_answers_open_and_a_missed_one_shows_its_candidate(opened, project):
    project.run([row(NUMBERS, *((word, NUMBERS.index(word)) for word in map(str, range(10, 16))))])
    candidates = [chunker.Candidate("10 11", 18, 23, 1.0, 0.25)]
    tab = opened(project, project.write("a.jsonl", as_line(chunker.Answer(0, "0", "", None, None, 3, 3, candidates))))
    shows(tab.locator(".line", has_text="Best candidate"), "10 11 2 below “none”would score F1 6725% sure")
    tab.get_by_text("3 more gold answers").click()
    shows(tab.locator("details .passage"), "13 14 15")
    assert tab.locator(".quote mark.gold").all_inner_texts() == ["10", "11", "12", "13", "14", "15"]


def test_the_names_of_two_files_and_the_meanings_of_the_marks_are_at_hand_on_a_phone(opened, judged):
    tab = as_list(opened(judged, "a.jsonl", "b.jsonl", **PHONE))
    tab.locator("article").last.get_by_text("Open the document").tap()
    tab.wait_for_selector("#reader")
    assert 0 <= tab.locator("#names").get_by_text("B: b.jsonl").bounding_box()["y"] < 60
    tab.get_by_role("button", name="Help").tap()
    assert tab.locator("#help").get_by_text("The model gave an answer where there is none.").is_visible()


def test_a_part_of_the_answers_never_looks_like_all(visit, opened, judged, office, monkeypatch):
    tab = opened(judged, "a.jsonl", "--samples", 2)
    shows(tab.locator("#summary"), "This page shows only 2 of the 7 answers, worst first.")
    shows(tab.locator("article").first, "1 of its 3 answers")
    assert not tab.get_by_role("button", name="Grid").is_visible()

    monkeypatch.setattr(packing, "MOST_ANSWERS", 7)
    office.make_page()
    tab = visit(office.page)
    shows(tab.locator("#summary"), "page 1 of 2. It has 2 whole documents, with 6 of the 9 answers")
    tab.get_by_role("link", name="2").click()
    shows(tab.locator("#summary"), "page 2 of 2")
    assert ids(tab) == ["ijar/0", "ijar/1", "ijar/2"]


@pytest.mark.parametrize(
    "text",
    [
        "</p></main></script><script>alert(1)</script><img src=x onerror=alert(2)>",
        '" autofocus onfocus="alert(3)',
        "<!--<script> $title ${script} &lt; &amp",
        "</title></style><style>*{display:none}</style>",
        "__proto__",
    ],
)
def test_the_data_stays_text_also_in_a_copy(visit, opened, project, text):
    rows = [row(f"See {text}", (text, 4), question=text, id=text, of=text, **{"<b>": text})]
    project.run(rows, SHORT_BERT, input={"keep": "<b>", "columns": {"document_id": "of"}}, windows={"max_length": 256})
    tab = opened(project, project.write("<i>.json", json.dumps({text: text})))
    press(tab, "Confirm")
    tab = visit(download(tab, "Save a copy", project.folder))
    tab.wait_for_selector(".passage")
    assert tab.locator("article mark").all_inner_texts() == [text] * 4
    assert tab.locator("article .about bdi").all_text_contents() == [text, "<b>", text]
    press(tab, "Grid")
    assert tab.locator(".words").all_inner_texts() == [text] * 3
    open_cell(tab, 0, 0)
    assert tab.locator("#text").inner_text() == f"See {text}"
    assert tab.title() == "Answers in <i>.json"
    assert (tab.locator("script").count(), tab.locator("img, article b").count()) == (4, 0)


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
    def style_of(selector):
        return tab.locator(selector).first.evaluate("e => [getComputedStyle(e).direction, e.closest('[lang]').lang]")

    rows = [row(context, (first, context.index(first)), question=context)]
    project.run(rows, MULTILINGUAL_BERT, windows={"max_length": 128})
    tab = opened(project, project.write("a.json", json.dumps({"0": second})))
    assert [style_of(each) for each in (".passage p", "h3 button", ".quote")] == [[direction, language]] * 3
    gold, predicted = (tab.locator(f".passage mark.{kind}").bounding_box()["x"] for kind in ("gold", "a"))
    assert (gold > predicted) == (direction == "rtl")
    assert (tab.locator(".quote mark.a").bounding_box()["x"] > 640) == (direction == "rtl")
    press(tab, "Grid")
    assert style_of(".cell .words") == [direction, language]
    open_cell(tab, 0, 0)
    assert style_of(".block") == [direction, language]


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("أَرْبَعَة", "اربعة"),
        ("أربعـــة", "اربعه"),
        ("Straße", "STRASSE"),
        ("cafe\u0301 ﬁve", "café five"),
        ("it’s", "it's"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*unknown token")
def test_the_filter_and_the_search_find_words_as_people_type_them(opened, project, written, typed):
    context = f"😀 ﬃ  \r\n\u200f é {written} x"
    project.run([row(context, question=name) for name in "ab"], MULTILINGUAL_BERT, input={"columns": {"answers": None}})
    tab = opened(project, project.write("a.json", json.dumps({"0": written, "1": "x"})))
    tab.get_by_label("Filter").fill(typed)
    assert "0" in ids(tab)
    tab.get_by_text("Open the document").first.click()
    tab.get_by_label("Search").fill(typed)
    assert "".join(tab.locator("mark.current").all_text_contents()) == written


def test_nothing_is_wider_than_a_phone(opened, project):
    project.run(
        [row("x" * 90 + " " + "y" * 90, ("y" * 90, 91), question="z" * 90, id="w" * 90)], windows={"max_length": 256}
    )
    tab = opened(project, project.write("v" * 90 + ".jsonl", as_line(decode_labels(project.output)[0])), **PHONE)
    parts = tab.locator("html, article, #top, #text, #panel")
    fit = "parts => parts.every(e => e.scrollWidth <= e.clientWidth)"
    tab.wait_for_selector(".passage")
    assert parts.evaluate_all(fit)
    press(tab, "Open the document")
    tab.wait_for_selector("#reader")
    assert parts.evaluate_all(fit)
    assert tab.evaluate("innerWidth") == 360

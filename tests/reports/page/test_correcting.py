"""Correcting answers on the page, by mouse, keyboard and touch."""

import random

import pandas as pd
import pytest

from tests.reports.page.actions import (
    DOCUMENTS,
    PHONE,
    cell,
    download,
    drag_over,
    go_back,
    open_cell,
    press,
    saved_labels,
    select,
    shows,
)
from tests.support import FERRY, SHORT_MULTILINGUAL_BERT, read_jsonl, row, tokenizer_folder

pytestmark = pytest.mark.slow

DUE = "When is it due?"
PRICE = "How much?"
END = "When does it end?"


def test_corrections_reach_the_next_workbook_and_become_training_data(visit, office):
    def windows_of_the_labels():
        result = office.invoke_json("run", "training.yaml", "--set", "output.path=training")
        return [result[name] for name in ("samples", "answers", "repaired", "rejected", "lost_answers")]

    tab = visit(office.page)
    open_cell(tab, 0, 1)
    press(tab, "Confirm")
    press(tab, "Next answer")
    tab.locator(".choice", has_text="in June").get_by_text("Use").click()
    press(tab, "Next answer")
    shows(tab.locator("#reader-document"), "ferry")
    drag_over(tab, "on board")
    press(tab, "Use as the answer")
    drag_over(tab, "Fares ")
    press(tab, "Add as another quote")
    go_back(tab)
    open_cell(tab, 2, 1)
    drag_over(tab, "أربعة آلاف", is_right_to_left=True)
    press(tab, "Use as the answer")
    press(tab, "Next answer")
    shows(tab.locator("#reader-question"), END)
    press(tab, "There is none")
    shows(tab.locator("#checked"), "5 of 9 checked")
    assert saved_labels(tab, office.folder) == {
        ("2020/lease", PRICE): ["500 crowns"],
        ("2020/lease", END): ["in June"],
        ("ferry", DUE): ["on board", "Fares"],
        ("ijar", PRICE): ["أربعة آلاف"],
        ("ijar", END): [],
    }
    tokenizer = tokenizer_folder(SHORT_MULTILINGUAL_BERT)
    office.invoke("init", "labels.jsonl", "--documents", "docs", "--tokenizer", tokenizer, "--config", "training.yaml")
    assert windows_of_the_labels() == [5, 5, 0, 0, 0]

    office.write("questions.txt", f"Who pays?\n{DUE}\n{PRICE}\n{END}\n")
    office.write("docs/2020/lease.txt", f"A draft 📝, not yet signed by anybody.\r\n{DOCUMENTS['2020/lease'][1:]}")
    result = office.make_page("--labels", "labels.jsonl")
    assert (result["checked"], result["outdated_labels"], result["unmatched_labels"]) == (5, 0, 0)
    grid = pd.read_excel(office.folder / "a.xlsx", index_col=0, keep_default_na=False)
    assert grid[END]["2020/lease"] == "in June (page 2)\nchecked by a person"
    assert grid[DUE]["ferry"] == "on board\nalso: Fares\nchecked by a person"
    assert grid[END]["ijar"] == "none\nchecked by a person"
    assert grid[DUE]["2020/lease"] == "monthly (page 1)"
    assert windows_of_the_labels() == [5, 5, 0, 0, 0]

    tab = visit(office.page)  # in another browser, so the labels are the page's own
    shows(cell(tab, 0, 3), "in June✓ corrected")
    assert len(saved_labels(tab, office.folder)) == 5


def test_the_keyboard_alone_is_enough(visit, office):
    def type_keys(*keys):
        for key in keys:
            tab.keyboard.press(key)

    tab = visit(office.page)
    type_keys("j", "c", "ArrowRight", "n", "ArrowRight", "Enter")
    shows(tab.locator("#reader-question"), END)
    type_keys("2", "Shift+1", "j")
    shows(tab.locator("#reader-document"), "ferry")
    tab.keyboard.type("/ON BO")
    type_keys("Escape", "Shift+ArrowRight", "Enter", "ArrowRight")
    shows(tab.locator("#selected-text"), "The")
    type_keys("ArrowDown", "ArrowRight", "Shift+ArrowRight", "Shift+Alt+ArrowLeft", "a", "Escape")
    tab.wait_for_selector("#overview")
    type_keys("ArrowDown", "Enter")
    shows(tab.locator("#reader-document"), "ijar")
    type_keys("t", "ArrowLeft", "Shift+ArrowLeft", "Enter")
    assert saved_labels(tab, office.folder) == {
        ("2020/lease", DUE): ["monthly"],
        ("2020/lease", PRICE): [],
        ("2020/lease", END): ["in June", "in May"],
        ("ferry", DUE): ["on board", "are du"],
        ("ijar", DUE): ["إيجار 😀"],
    }


def test_by_touch(visit, office):
    tab = visit(office.page, **PHONE)
    cell(tab, 1, 0).tap()
    tab.wait_for_selector("#reader")
    select(tab, " on board")
    shows(tab.locator("#selected-text"), "on board")
    tab.evaluate("getSelection().empty()")  # as a phone does when a button is tapped
    tab.get_by_text("Add as another quote").tap()
    tab.locator(".of-label", has_text="at noon").get_by_text("Remove").tap()
    tab.get_by_label("Next answer").tap()
    shows(tab.locator("#reader-question"), PRICE)
    tab.get_by_role("button", name="Confirm").tap()
    tab.go_back()
    shows(cell(tab, 1, 1), "✓ checked")
    assert saved_labels(tab, office.folder) == {("ferry", DUE): ["on board"], ("ferry", PRICE): ["40 crowns"]}


def test_each_step_can_be_undone_and_is_shown(visit, office):
    tab = visit(office.page)
    tab.keyboard.type("jcnjnr")
    shows(tab.locator("#checked"), "1 of 9 checked")
    open_cell(tab, 1, 0)
    for expected in ("none", "500 crowns", "monthly"):
        press(tab, "Undo")
        shows(tab.locator(".choice").first, expected)
    tab.keyboard.press("Control+z")
    shows(tab.locator("#checked"), "0 of 9 checked")
    assert tab.get_by_label("Undo").is_disabled()
    assert "unsaved" not in tab.locator("#checked").inner_text()
    tab.keyboard.press("Control+Shift+z")
    assert saved_labels(tab, office.folder) == {("2020/lease", DUE): ["monthly"]}


def test_the_least_sure_unchecked_answer_comes_next(visit, office):
    tab = visit(office.page)
    for key, expected in [("l", "at noon"), ("l", "in May"), ("cl", "at noon"), ("cl", "500 crowns")]:
        tab.keyboard.type(key)
        shows(tab.locator(".choice").first, expected)


def test_confirm_never_replaces_a_correction(visit, office):
    tab = visit(office.page)
    open_cell(tab, 0, 2)
    tab.keyboard.type("2c")
    assert tab.get_by_role("button", name="Confirm").is_disabled()
    assert list(saved_labels(tab, office.folder).values()) == [["in June"]]


def test_a_double_click_on_a_cell_presses_no_button_of_the_document(visit, office):
    tab = visit(office.page)
    open_cell(tab, 0, 0)
    box = tab.get_by_role("button", name="There is none").bounding_box()
    point = {"x": box["x"] + box["width"] - 4, "y": box["y"] + box["height"] / 2}
    go_back(tab)
    # The cell is clicked as if it lay there, and both clicks are made at once, so a slow machine changes nothing.
    click = """async (cell, { x, y }) => {
      const click = (detail) => new MouseEvent("click", { clientX: x, clientY: y, detail, bubbles: true });
      const [first, second] = [click(1), click(2)];
      cell.dispatchEvent(first);
      while (document.getElementById("reader").hidden) await new Promise((done) => setTimeout(done));
      const button = document.elementFromPoint(x, y);
      button.dispatchEvent(second);
      return button.textContent;
    }"""
    assert cell(tab, 0, 0).evaluate(click, point) == "There is none"
    shows(tab.locator("#checked"), "0 of 9 checked")


def test_words_that_are_no_quote_cannot_be_confirmed(opened, project):
    project.run([{"question": "Where?", "context": FERRY}])
    tab = opened(project, project.write("a.json", '{"0": "Oslo"}'))
    tab.keyboard.type("jc")
    shows(tab.locator("#message"), "The model gave no quote here")
    shows(tab.locator("#checked"), "0 of 1 checked")


def test_a_label_without_a_folder_of_documents_has_its_text_and_serves_a_repeated_question(opened, project):
    project.run([row(f"{FERRY}\u2028", question="When?")] * 2)
    tab = opened(project, project.write("a.json", '{"0": "noon", "1": "noon"}'))
    tab.keyboard.type("jc")
    shows(tab.locator("#checked"), "2 of 2 checked")
    assert saved_labels(tab, project.folder) == {(None, "When?"): ["noon"]}
    assert len((project.folder / "labels.jsonl").read_text("utf-8").splitlines()) == 1
    assert project.run(read_jsonl(project.folder / "labels.jsonl"))["answers"] == 1


@pytest.mark.filterwarnings("ignore:.*unknown token")
def test_any_selection_gives_exact_offsets(opened, project):
    chance = random.Random(0)
    pieces = ["😀", "\r\n", "b\rc", "\f", " شهر\n", "e\u0301", "\x00", "\x1c", "\x85", "𝒳y", "\t ", "z " * 300]
    parts = [f"{piece}<{number}>" for number, piece in enumerate(chance.choices(pieces, k=80))]
    context = "\ufeff" + "".join(parts)
    project.run([{"question": "Which?", "context": context}], windows={"max_length": 512})
    tab = opened(project, project.write("a.json", '{"0": "شهر"}'))
    press(tab, "Open the document")
    shown = tab.locator("#text .block").last.evaluate("e => e.parentElement.textContent")
    for _ in range(12):
        first = chance.randrange(len(parts))
        start = context.index(parts[first])
        stretch = "".join(parts[first : first + chance.choice([1, 2, 20])])
        select(tab, shown[start : start + len(stretch)])
        press(tab, "Use as the answer")
        (line,) = read_jsonl(download(tab, "Save labels", project.folder))
        assert line["answers"] == {"text": [stretch.strip()], "answer_start": [context.index(stretch.strip())]}
        tab.wait_for_timeout(100)  # Chromium drops more than ten downloads in a second

"""Documents to correct, and what a person does on a page."""

from tests.support import read_jsonl

DOCUMENTS = {
    "2020/lease": "\ufeffLease 🏠🔑\r\n\r\nThe rent is due monthly.\r\n"
    "The deposit 👨‍👩‍👧 is 500 crowns.\fIt ends in May, or in June.\r\n",
    "ferry": "The ferry left at noon.\rFares are due on board. It costs 40 crowns.",
    "ijar": "عقد إيجار 😀\nيدفع المستأجر أربعة آلاف كل شهر، وفق ISO 4217.\nThe end is near.",
}
# What the model says where a document has it, and its score.
ASKED = {
    "When is it due?": {"monthly": -0.01, "at noon": -2.0},
    "How much?": {"500 crowns": -0.5, "40 crowns": -0.2},
    "When does it end?": {"in May": -1.0, "in June": -1.0},
}
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}

# Gives the range of some words in the open document, across its marks.
_RANGE = """(words) => {
  const walker = document.createTreeWalker(document.getElementById("text"), NodeFilter.SHOW_TEXT);
  const points = [];
  while (walker.nextNode()) {
    for (let at = 0; at < walker.currentNode.length; at++) points.push([walker.currentNode, at]);
  }
  const from = document.getElementById("text").textContent.indexOf(words);
  const range = new Range();
  range.setStart(...points[from]);
  range.setEnd(points[from + words.length - 1][0], points[from + words.length - 1][1] + 1);
  return range;
}"""


def cell(tab, document, question):
    """Both are counted from 0."""
    return tab.get_by_role("row").nth(document + 1).get_by_role("gridcell").nth(question)


def open_cell(tab, document, question):
    cell(tab, document, question).click()
    tab.wait_for_selector("#reader")


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def go_back(tab):
    press(tab, "← Back")
    tab.wait_for_selector("#overview")


def drag_over(tab, words, is_right_to_left=False):
    """Select words with the mouse."""
    boxes = tab.evaluate(f"(words) => [...({_RANGE})(words).getClientRects()].map((box) => box.toJSON())", words)
    first, last = boxes[0], boxes[-1]
    start, end = (first["right"] - 1, last["left"] + 1) if is_right_to_left else (first["left"] + 1, last["right"] - 1)
    tab.mouse.move(start, first["top"] + first["height"] / 2)
    tab.mouse.down()
    tab.mouse.move(end, last["top"] + last["height"] / 2, steps=3)
    tab.mouse.up()


def select(tab, words):
    """Select words as the handles of a phone do, which a test cannot drag."""
    tab.evaluate(f"(words) => {{ getSelection().empty(); getSelection().addRange(({_RANGE})(words)) }}", words)


def download(tab, button, folder):
    with tab.expect_download() as started:
        press(tab, button)
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    return path


def saved_labels(tab, folder):
    """Save the labels, check their offsets, and return the quotes by document and question."""
    labels = {}
    for line in read_jsonl(download(tab, "Save labels", folder)):
        text = line.get("context") or (folder / f"docs/{line['document_id']}.txt").read_bytes().decode()
        answers = line["answers"]
        for quote, start in zip(answers["text"], answers["answer_start"], strict=True):
            assert text[start : start + len(quote)] == quote == quote.strip()
        labels[line.get("document_id"), line["question"]] = answers["text"]
    return labels


def shows(locator, text):
    """Wait until an element has a text."""
    from playwright.sync_api import expect

    expect(locator).to_contain_text(text, timeout=15_000)

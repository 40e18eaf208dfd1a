"""A person's work outlasts a reload, a new page, and the way to a colleague."""

import shutil

import pytest

from chunker.inputs.placing import only_place
from tests.reports.page.actions import DOCUMENTS, cell, download, open_cell, press, saved_labels, shows
from tests.support import read_jsonl

pytestmark = pytest.mark.slow

STORED_ENTRY = [
    "chunker label 1 5f76d5d118bc067b_-1577942278_1886271512",
    '{"quotes":[{"start":57,"end":66,"hash":873729056,"length":9}],'
    '"replaces":"unchecked","saved":"57-66","collection":1667700010,"time":1798846610929}',
]


def checked(tab):
    return tab.locator(".is-checked .words").all_inner_texts()


def test_a_reload_keeps_the_work_and_the_open_answer_and_warns_only_of_what_is_unsaved(visit, office):
    tab = visit(office.page)
    open_cell(tab, 0, 2)
    tab.keyboard.type("2")
    tab.reload()
    shows(tab.locator(".of-label"), "in June")
    shows(tab.locator("#checked"), "1 of 9 checked · 1 unsaved")
    assert tab.questions == ["beforeunload"]
    download(tab, "Save labels", office.folder)
    tab.reload()
    shows(tab.locator(".of-label"), "in June")
    assert tab.questions == ["beforeunload"]


def test_a_page_made_anew_has_the_work_and_labels_follow_their_text_or_are_outdated(visit, office):
    first = visit(office.page)
    first.keyboard.type("jcjcjnjc")
    office.write("questions.txt", "How much?\nWho?\nWhen is it due?\nWhen does it end?")
    office.write("docs/2020/lease.txt", f"{DOCUMENTS['2020/lease'].replace('Lease', 'A lease 📝')}Pay monthly.")
    office.make_page()
    tab = visit(office.page, beside=first)
    assert checked(tab) == ["500 crowns", "at noon"]
    shows(tab.locator("#summary"), "2 answers with an outdated label")
    tab.keyboard.type("l")
    shows(tab.locator("#panel .outdated"), "a quote that no longer has one clear place")
    assert list(saved_labels(tab, office.folder).values()) == [["500 crowns"], ["at noon"]]
    shows(tab.locator("#message"), "as labels-part-")


def test_an_outdated_label_of_a_file_is_shown_until_it_is_checked_again(visit, office):
    first = visit(office.page)
    first.keyboard.type("jn")
    download(first, "Save labels", office.folder)
    office.write("docs/2020/lease.txt", DOCUMENTS["2020/lease"] + "More.")
    assert office.make_page("--labels", "labels.jsonl")["outdated_labels"] == 1
    tab = visit(office.page)
    shows(cell(tab, 0, 0), "monthlyoutdated label")
    tab.keyboard.type("jn")
    assert cell(tab, 0, 0).text_content() == "none✓ corrected"


def test_other_documents_of_the_same_names_get_no_labels(visit, office):
    first = visit(office.page)
    first.keyboard.type("jc")
    shutil.move(office.folder / "docs", office.folder / "others")
    office.write("others/2020/lease.txt", "Another lease, with a monthly visit.")
    office.configure(input={"documents": {"path": "others", "pairing": "all"}}).make_page()
    tab = visit(office.page, beside=first)
    assert (checked(tab), tab.get_by_text("outdated label", exact=True).locator("visible=true").count()) == ([], 0)


def test_a_copy_has_the_corrections_in_another_browser_and_can_be_corrected_further(visit, office):
    first = visit(office.page)
    first.keyboard.type("jcjn/ferry")
    copy = download(first, "Save a copy", office.folder / "docs")
    assert copy.name == "page-checked.html"
    assert "unsaved" not in first.locator("#checked").inner_text()
    colleague = visit(copy)
    assert checked(colleague) == ["monthly", "none"]
    colleague.keyboard.type("jrjjc")
    assert checked(visit(download(colleague, "Save a copy", office.folder))) == ["none", "in May"]
    assert office.make_page()["samples"] == 9  # so the copy among the documents is none of them


@pytest.mark.parametrize(("is_saved", "winner", "loser"), [(True, "none", "monthly"), (False, "monthly", "none")])
def test_a_colleagues_later_label_wins_unless_ones_own_is_in_no_file(visit, office, is_saved, winner, loser):
    own = visit(office.page)
    own.keyboard.type("jc")
    if is_saved:
        download(own, "Save labels", office.folder)
    colleague = visit(office.page)
    colleague.keyboard.type("jn")
    office.make_page("--labels", download(colleague, "Save labels", office.folder))
    tab = visit(office.page, beside=own)
    assert checked(tab) == [winner]
    shows(tab.locator("#summary"), "1 answer with another label in this browser")
    open_cell(tab, 0, 0)
    shows(tab.locator(".choice", has_text="Other label"), loser)


def test_a_label_of_the_page_can_be_removed_for_good(visit, office):
    first = visit(office.page)
    first.keyboard.type("jnjc")
    office.make_page("--labels", download(first, "Save labels", office.folder))
    tab = visit(office.page, beside=first)
    tab.keyboard.type("jr")
    tab.reload()
    shows(cell(tab, 0, 0), "monthly")
    assert list(saved_labels(tab, office.folder).values()) == [["500 crowns"]]


def test_two_tabs_share_their_work(visit, office):
    first = visit(office.page)
    second = visit(office.page, beside=first)
    first.keyboard.type("jc")
    second.keyboard.type("jjc")
    shows(first.locator("#checked"), "2 of 9 checked")
    assert len(read_jsonl(download(first, "Save labels", office.folder))) == 2


def test_a_full_storage_is_said_and_the_labels_can_still_be_saved(visit, office):
    tab = visit(office.page)
    tab.evaluate("""for (let size = 1 << 23, n = 0; size; size >>= 1) {
      try { localStorage.setItem(n++, "x".repeat(size)) } catch {}
    }""")
    tab.keyboard.type("jc")
    shows(tab.get_by_role("alert"), "This browser cannot keep your work")
    assert len(saved_labels(tab, office.folder)) == 1
    press(tab, "Undo")
    assert checked(tab) == []


def test_what_the_first_pages_kept_in_the_browser_is_still_read(visit, office):
    tab = visit(office.page)
    tab.evaluate("(entry) => localStorage.setItem(...entry)", STORED_ENTRY)
    tab.reload()
    shows(cell(tab, 1, 1), "40 crowns✓ checked")
    assert saved_labels(tab, office.folder) == {("ferry", "How much?"): ["40 crowns"]}


def test_the_browser_keeps_no_words_for_other_local_pages_to_read(visit, office):
    tab = visit(office.page)
    tab.keyboard.type("jc")
    stored = tab.evaluate("JSON.stringify(localStorage)")
    assert '\\"start\\":' in stored
    assert not any(word in stored for word in ("monthly", "lease", "due", "docs"))


def test_a_label_that_a_colleague_changed_back_is_not_overruled_in_silence(visit, office):
    own = visit(office.page)
    own.keyboard.type("jc")
    office.make_page("--labels", download(own, "Save labels", office.folder))
    own = visit(office.page, beside=own)
    own.keyboard.type("jn")
    colleague = visit(download(own, "Save a copy", office.folder))
    open_cell(colleague, 0, 0)
    colleague.keyboard.type("1")
    tab = visit(download(colleague, "Save a copy", office.folder), beside=own)
    assert checked(tab) == ["monthly"]
    shows(tab.locator("#summary"), "1 answer with another label")


def test_labels_go_with_a_renamed_document_and_not_to_a_new_one_of_its_name(visit, office):
    first = visit(office.page)
    first.keyboard.type("jjjjc")
    (office.folder / "docs/ferry.txt").rename(office.folder / "docs/old ferry.txt")
    office.write("docs/ferry.txt", "It sleeps at noon.")
    office.make_page()
    assert saved_labels(visit(office.page, beside=first), office.folder) == {
        ("old ferry", "When is it due?"): ["at noon"]
    }


def test_a_label_follows_its_text_only_where_the_command_would(visit, office):
    first = visit(office.page)
    first.keyboard.type("jjjjjc")
    texts = ["😀 (40 crowns)", "At -40 crowns", "1 040 crowns", "2.40 crowns", "40 crownship", "40 crowns or 40 crowns"]
    for text in texts:
        office.write("docs/ferry.txt", text)
        office.make_page()
        follows = only_place(text, "40 crowns") is not None
        assert (checked(visit(office.page, beside=first)), follows) == (
            (["40 crowns"], True) if "(" in text else ([], False)
        )


def test_a_file_that_lacks_some_labels_has_a_name_of_its_own(visit, office):
    first = visit(office.page)
    first.keyboard.type("jcjcjc")
    names = [download(first, "Save labels", office.folder).name]
    for question in ("How much?", "When is it due?"):
        office.write("questions.txt", question)
        office.make_page()
        names.append(download(visit(office.page, beside=first), "Save labels", office.folder).name)
    assert [name.startswith("labels-part-") for name in names] == [False, True, True]
    assert len(set(names)) == 3


def test_a_copy_keeps_the_verdict_with_the_models_answer(visit, opened, judged):
    tab = opened(judged, "a.jsonl")
    press(tab, "List")
    tab.keyboard.type("jn")
    copy = visit(download(tab, "Save a copy", judged.folder))
    press(copy, "List")
    lines = copy.locator("article").first.locator(".line .facts").all_text_contents()
    assert lines[:2] == ["✓ corrected", "wrong70% sure"]

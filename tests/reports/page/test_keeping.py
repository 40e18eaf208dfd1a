"""A person's work outlasts a reload, a new page, and the way to a colleague."""

import shutil

import pytest

from tests.reports.page.actions import DOCUMENTS, cell, download, open_cell, press, saved_labels, shows
from tests.support import read_jsonl

pytestmark = pytest.mark.slow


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
    shows(tab.locator("#summary"), "2 outdated labels")
    tab.keyboard.type("l")
    shows(tab.locator("#panel .outdated"), "“monthly”")
    assert list(saved_labels(tab, office.folder).values()) == [["500 crowns"], ["at noon"]]
    shows(tab.locator("#message"), "It lacks 2 outdated labels")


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
    open_cell(tab, 0, 0)
    shows(tab.locator(".choice", has_text="Earlier label"), loser)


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
    entry = (
        '{"place":"0123456789abcdef How much?","time":0,"label":[{"text":"crowns","start":60,"end":66}],'
        '"replaces":"unchecked","saved":"60-66"}'
    )
    tab.evaluate("(entry) => localStorage.setItem('chunker label 1 ec529005e896ea11 ferry', entry)", entry)
    tab.reload()
    shows(cell(tab, 1, 1), "crowns✓ corrected")
    assert saved_labels(tab, office.folder) == {("ferry", "How much?"): ["crowns"]}

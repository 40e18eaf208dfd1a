"""`--to answers.xlsx`."""

import sys
import tempfile
import zipfile

import openpyxl
import pandas as pd
import pytest

import chunker
from chunker.reports import workbook
from chunker.reports.grid import Grid
from tests.readers.replies import plain
from tests.support import FERRY, NUMBERS, SHORT_MULTILINGUAL_BERT, row

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown token")

COMMAND = ["merge", "out", "r.jsonl", "--to", "a.xlsx"]
WITH_IDS = {"columns": {"document_id": "of"}}


def merged(project, rows, reply, *options, **sections):
    """The workbook and the warnings, if `reply` gives the text for a passage, or None for no line."""
    project.run(rows, **{"windows": {"max_length": 128}} | sections)
    passages = chunker.open(project.output).passages()
    project.write("r.jsonl", [plain(each.window_id, reply(each)) for each in passages if reply(each) is not None])
    warnings = project.invoke_json(*COMMAND, *options)["warnings"]
    return openpyxl.load_workbook(project.folder / "a.xlsx"), warnings


def values(sheet):
    return list(map(list, sheet.values))


def test_each_kind_of_cell_has_its_own_words_and_look(project):
    for name, text in {"a": f"A title\f{FERRY}\f", "b": "", "c": "\fIt left at noon.\f"}.items():
        project.write(f"papers/{name}.txt", text)
    replies = {"found": "at noon", "twice": "Bergen", "made up": "Oslo", "nothing": "", "lost": None}
    project.write("questions.txt", "\n".join(replies))
    settings = {"path": "questions.txt", "documents": {"path": "papers", "pairing": "all"}, "on_bad_row": "skip"}
    book, _ = merged(project, None, lambda each: replies[each.question], "--partial", input=settings)
    assert book.sheetnames == ["Grid", "Answers"]
    sheet = book["Grid"]
    header, a, b, c = values(sheet)
    assert header == ["document", "found", "twice", "made up", "nothing", "lost"]
    assert a[1:] == [
        "at noon (page 2)",
        "Bergen (page 2) (the first of several places)",
        "not a quote: Oslo",
        "none",
        "could not be read: a reply of the model is missing; 0 of 1 window read",
    ]
    assert b == ["b", *["could not be read: its .txt file is blank. Replace or remove it"] * 5]
    assert c[1] == "at noon (page 2)\npartly read: no text on page 1"
    assert c[4] == "partly read: nothing found; no text on page 1"
    looks = {(sheet[at].font.i, sheet[at].fill.fgColor.rgb) for at in ("B2", "D2", "E2", "F2", "E4")}
    assert len(looks) == 5
    assert (sheet.freeze_panes, sheet.auto_filter.ref, sheet["B2"].alignment.wrap_text) == ("B2", "A1:F4", True)
    assert sheet.row_dimensions[2].height > 2 * sheet.row_dimensions[1].height
    assert pd.read_excel(project.folder / "a.xlsx").shape == (3, 6)  # the legend is no row
    assert [each[4] for each in values(book["Answers"])[5:8]] == ["unread"] * 3


def test_text_stays_text(project):
    texts = ["=1+1", "{=A1}", "007", "3-5", "https://example.com/a", "<r>a & b</r>", "_x000D_x000A_", "مرحبا", "🚢 ø"]
    rows = [{"of": text, "question": text, "context": text, "note": text} for text in texts]
    settings = {"name": SHORT_MULTILINGUAL_BERT, "input": WITH_IDS | {"keep": "note"}}
    book, _ = merged(project, rows, lambda each: each.text, **settings)
    header, *grid = values(book["Grid"])
    assert header[1:] == texts
    assert [list(filter(None, each)) for each in grid] == [[text, text] for text in texts]
    assert [[*each[:3], each[-1]] for each in values(book["Answers"])[1:]] == [[text] * 4 for text in texts]
    cells = [cell for sheet in book for cells in sheet for cell in cells]
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink]
    assert {cell.value for cell in cells if cell.alignment.readingOrder == 2} == {"مرحبا"}
    assert b"_x000D_" not in zipfile.ZipFile(project.folder / "a.xlsx").read("xl/sharedStrings.xml")


@pytest.mark.parametrize(
    ("value", "cell"),
    [("a\x00b\fc\uffff", "a b c"), (-1.5, -1.5), (2**60, str(2**60)), (True, True), (["ø"], '["ø"]')],
)
def test_kept_values(project, value, cell):
    book, _ = merged(project, [row(note=value)], lambda _: "", input={"keep": "note"})
    assert values(book["Answers"])[1][-1] == cell


def test_a_text_that_no_cell_holds_is_cut_with_a_warning(project):
    book, (warning,) = merged(project, [row(note="a🚢" * 20_000)], lambda _: "", input={"keep": "note"})
    assert values(book["Answers"])[1][-1] == "a🚢" * 10_922 + "…"
    assert "1 text cut at 32,767" in warning


def test_equal_names_and_questions_keep_their_own_cells(project):
    asked = [("one", "Who?"), ("two", "Why?"), ("one", "Who?"), ("one", "Why?")]
    rows = [{"of": "a", "context": context, "question": question} for context, question in asked]
    book, _ = merged(project, rows, lambda each: each.text, input=WITH_IDS)
    assert values(book["Grid"]) == [
        ["document", "Who?", "Why?", "Who? (2)"],
        ["a", "one", "one", "one"],
        ["a (2)", None, "two", None],
    ]


def test_questions_that_do_not_recur_are_listed(project):
    rows = [{"of": str(number), "context": "a b", "question": f"Is it {number}?"} for number in range(101)]
    book, (warning,) = merged(project, rows, lambda _: "a", input=WITH_IDS)
    assert values(book["Grid"]) == [["document", "question", "answer"], *([e["of"], e["question"], "a"] for e in rows)]
    assert "a row for each answer" in warning


def cell_of(context, texts, shows_all_quotes=False):
    spans = [chunker.Candidate(text, context.index(text), context.index(text) + len(text), 0.0) for text in texts]
    grid = Grid(shows_all_quotes)
    grid.add(chunker.Answer(0, "0", texts[0], spans[0].start, spans[0].end, 0.0, 0.0, spans, spans=spans), context)
    return grid.cells[0, 0].text


def test_further_quotes_are_shown_or_counted():
    shown = "a (page 1)\nalso: b (page 2)\nalso: c (page 2)\nalso: d (page 3)\n"
    assert cell_of("a\fb c\fd e", "abcde") == shown + "and 1 more in the sheet Answers"
    assert cell_of("a\fb c\fd e", "abcde", shows_all_quotes=True) == shown + "also: e (page 3)"
    long = "words " * 400
    assert cell_of(f"{long}\fb", [long, "b"]).endswith(
        "words… (continued in the sheet Answers) (page 1)\nand 1 more in the sheet Answers"
    )


def test_a_quote_that_says_none_is_told_from_no_answer():
    assert cell_of("Fees: none", ["none"]) == "“none”"


def test_it_has_no_date_and_needs_no_temporary_folder(project, monkeypatch):
    merged(project, [row(NUMBERS)], lambda _: "7")
    monkeypatch.setattr(tempfile, "mkstemp", None)
    project.invoke(*COMMAND)
    assert openpyxl.load_workbook(project.folder / "a.xlsx").properties.created.year == 2000


def test_what_cannot_be_written_is_refused_before_a_model_is_opened(project, monkeypatch):
    project.run([row("a"), row("b")])
    command = ["predict", "out", "no-model", "--to", "a.csv", "--to", "a.xlsx"]
    (project.folder / "no-model").mkdir()
    monkeypatch.setattr(workbook, "MOST_ROWS", 1)
    assert "cannot hold 2 answers" in project.invoke(*command, code=2).stderr
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    assert "qa-chunker[documents]" in project.invoke(*command, code=1).stderr

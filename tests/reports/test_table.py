"""`--to answers.csv`."""

import csv
import shutil
import subprocess
from codecs import BOM_UTF8
from xml.etree import ElementTree

import pytest

import chunker
from chunker.reports import table as table_module
from chunker.reports.answer_rows import exact_row
from tests.readers.replies import plain
from tests.support import SHORT_MULTILINGUAL_BERT, row, slow

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown token")

FORMULAS = ["=1+1", '=HYPERLINK("x")', "+47 555", "-2+3", "-5 °C", "@SUM(A1)", "＝1+1"]
NO_NUMBERS = ["007", "3-5", "1/2", "12:30", "2020-01-02", "1.10", "1E5", "(3)", "1,200", "1234567890123456", "SEPT2"]
NO_NUMBERS += ["March 2019", "May 5, 2020", "Jan-2020", "1 April 2031", "10 am", "2020-01-02T10:00:00", "true"]
UNCHANGED = [
    "大阪の港",
    "مرحبا بالعالم",
    "हिन्दी",
    "🚢 ø",
    'a "b", c; d',
    "3 markers",
    "in May 2020",
    "2031",
    "-5",
    "3.5",
    "45%",
    "a=b",
]


def merged(project, rows, reply, **sections):
    """The table's rows, if `reply` gives the text for each passage."""
    project.run(rows, **{"windows": {"max_length": 128}} | sections)
    replies = [plain(each.window_id, reply(each), score=-0.5) for each in chunker.open(project.output).passages()]
    project.invoke("merge", "out", project.write("replies.jsonl", replies), "--to", "answers.csv")
    with (project.folder / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def quoted(project, texts):
    """Each text is a document's id, a question, a context, its answer and a kept value."""
    rows = [{"id": text, "of": text, "question": text, "context": text, "note": text} for text in texts]
    settings = {"name": SHORT_MULTILINGUAL_BERT, "input": {"keep": "note", "columns": {"document_id": "of"}}}
    return merged(project, rows, lambda passage: passage.text, **settings)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_row_for_each_answer(either, line_end):
    lines = ["The ferry", "", "It is old. " * 30 + "It leaves Bergen", "at noon. It is slow. " + "so " * 90]
    either.write("papers/2031/ferry.txt", line_end.join(lines))
    either.write("questions.jsonl", [{"question": ask, "text": n} for n, ask in enumerate(["When?", "Who?", "Why?"])])
    documents = {"path": "papers", "pairing": "all"}
    replies = {"When?": "at noon", "Who?": "", "Why?": "It must"}
    sections = {"input": {"path": "questions.jsonl", "documents": documents, "keep": "text"}}
    found, none, unplaced = merged(
        either, None, lambda each: replies[each.question], windows={"max_length": 512}, **sections
    )
    assert found == {
        "document": "2031/ferry",
        "question": "When?",
        "text": "at noon",
        "probability": "0.6065",
        "status": "found",
        "checked": "False",
        "outdated_label": "",
        "coverage": "",
        "problem": "",
        "page": "",
        "line": "4",
        "passage": "It is old. " * 16 + "It leaves Bergen at noon. It is slow.",
        "other_answers": "",
        "windows_read": "1",
        "windows": "1",
        "example_id": "2031/ferry/0",
        "kept_text": "0",
    }
    assert [none[name] for name in ("text", "probability", "line", "passage")] == ["", "", "", ""]
    assert [unplaced[name] for name in ("text", "probability", "line", "passage")] == ["It must", "0.6065", "", ""]
    assert (either.folder / "answers.csv").read_bytes().startswith(BOM_UTF8 + b'"document","question",')


def test_other_answers_and_a_document_without_an_id(project):
    (answer,) = merged(project, [row()], lambda passage: passage.text.split()[-1], windows={"max_length": 32})
    assert (answer["text"], answer["other_answers"]) == ("26", "'48 | 60")
    assert answer["document"] == "'" + " ".join(map(str, range(1, 24))) + "…"


def test_other_answers_that_are_far_less_probable_are_left_out():
    spans = [chunker.Candidate(text, 0, 1, 0.0, chance) for text, chance in {"a": 0.5, "b": 0.006, ",": 0.004}.items()]
    answer = chunker.Answer(0, "id", "a", 0, 1, 0.0, 0.0, spans, probability=0.5, spans=spans)
    assert exact_row(answer, "a")["other_answers"] == ["b"]


def test_an_apostrophe_guards_what_a_spreadsheet_would_change(project):
    texts = [*FORMULAS, *NO_NUMBERS, *UNCHANGED, "a;=1+1"]
    expected = [*(f"'{text}" for text in (*FORMULAS, *NO_NUMBERS)), *UNCHANGED, "a;'=1+1"]
    rows = quoted(project, texts)
    for name in ("document", "question", "text", "passage", "example_id", "note"):
        assert [each[name] for each in rows] == expected


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        (" \t\r\n=1+1", "'=1+1"),
        ("a\x00b\r\nc", "a b c"),
        ("ab" * 20_000, "ab" * 8000 + "…"),
        (-1.5, "-1.5"),
        (-3, "-3"),
        (2**60, f"'{2**60}"),
        (True, "True"),
        (["ø", "b"], '["ø", "b"]'),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_kept_values(project, value, cell):
    assert merged(project, [row(note=value)], lambda _: "", input={"keep": "note"})[0]["note"] == cell


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
@pytest.mark.parametrize("separators", [slow("44"), slow("44/59/9")], ids=["comma", "as the dialog proposes"])
def test_libreoffice_shows_what_was_written(project, tmp_path, separators):
    rows = quoted(project, [*FORMULAS, *NO_NUMBERS, *UNCHANGED, "a;=1+1"])
    # Its boldest reading: quotes do not make a text, dates are looked for, and formulas are worked out.
    options = f"--infilter=CSV:{separators},34,76,1,,1033,false,true,false,false,false,0,true"
    command = ["soffice", f"-env:UserInstallation={tmp_path.as_uri()}/profile", "--headless", options]
    subprocess.run([*command, "--convert-to", "fods", "answers.csv"], cwd=project.folder, check=True, timeout=120)

    sheet, table = (
        ElementTree.parse(project.folder / "answers.fods"),
        "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}",
    )
    assert not [cell for cell in sheet.iter(f"{table}table-cell") if f"{table}formula" in cell.attrib]
    shown = ["".join(each.find(f"{table}table-cell").itertext()).strip() for each in sheet.iter(f"{table}table-row")]
    assert shown == ["document", *(each["document"].replace("45%", "45.00%") for each in rows)]


def test_a_list_of_dates_does_not_hang_the_table(project):
    project.run([row(", ".join(f"Sept {day}" for day in range(1, 31)) + ": closed.")], windows={"max_length": 128})
    project.write(
        "replies.jsonl", [plain(each.window_id, "Sept 15") for each in chunker.open(project.output).passages()]
    )
    project.cli("merge", "out", "replies.jsonl", "--to", "answers.csv")
    assert b'"\'Sept 15"' in (project.folder / "answers.csv").read_bytes()


def test_a_table_is_not_scored(project):
    merged(project, [row("a b", ("b", 2))], lambda _: "b")
    assert "again with --to answers.jsonl" in project.invoke("score", "out", "answers.csv", code=2).stderr


def test_more_rows_than_a_spreadsheet_opens_are_a_warning(project, monkeypatch):
    merged(project, [row("a"), row("b")], lambda _: "")
    monkeypatch.setattr(table_module, "MOST_ROWS", 1)
    assert "opens only the first 1" in project.invoke("merge", "out", "replies.jsonl", "--to", "answers.csv").stderr

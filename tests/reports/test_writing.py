"""Several files of one stream of answers, which has rows for bad documents too."""

import json

import pandas as pd
import pytest
from pyarrow import parquet

import chunker
from chunker.answers.labels import SampleLabels
from chunker.reports import parquet_table
from chunker.reports.page import packing
from chunker.reports.writing import write_answers
from chunker.training.windows import selection_of
from tests.readers.replies import plain
from tests.reports.pages import read_page
from tests.support import SHORT_BERT, Project, decode_labels, read_jsonl, row

DOCUMENTS = {
    "a-ferry": "The ferry left.\fIt came back at night.\f",
    "b-empty": "",
    "c-scan": "\fIt left at noon.\f\f \f",
    "d-plain": "It left at night.",
}
TOO_LONG = "Which boat " * 40 + "is it?"


def reply(passage):
    return next((each for each in ("at night", "at noon") if each in passage.text and "When" in passage.question), "")


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("asked"), SHORT_BERT)
    for name, text in DOCUMENTS.items():
        project.write(f"papers/{name}.txt", text)
    project.write("questions.txt", f"When?\nWho?\n{TOO_LONG}\n")
    settings = {"path": "questions.txt", "documents": {"path": "papers", "pairing": "all"}, "on_bad_row": "skip"}
    project.configure(input=settings, windows={"max_length": 64}).invoke("run", "chunker.yaml")
    project.write("r.jsonl", [plain(each.window_id, reply(each)) for each in chunker.open(project.output).passages()])
    return project


def merge(*names):
    return ["merge", "out", "r.jsonl", *(f"--to={name}" for name in names)]


def test_each_of_several_files_is_as_if_it_were_the_only_one(asked):
    names = ["a.jsonl", "a.json", "a.csv", "a.xlsx", "a.parquet", "a.html"]
    done = asked.invoke_json(*merge(*names, "new/../a.csv"))
    assert (done["file"], done["files"], done["samples"], done["omitted_samples"]) == ("a.jsonl", names, 12, 6)
    for name in names:
        asked.invoke(*merge(f"alone/{name}"))
        assert (asked.folder / "alone" / name).read_bytes() == (asked.folder / name).read_bytes()
    assert len(json.loads((asked.folder / "a.json").read_bytes())) == 6


def test_one_wrong_file_stops_all(asked):
    (asked.folder / "link.csv").symlink_to("first.jsonl")
    for name, message in {"a.txt": "must end in", "out/a.csv": "inside the output", "link.csv": "one file"}.items():
        assert message in asked.invoke(*merge("first.jsonl", name), code=2).stderr
    assert not (asked.folder / "first.jsonl").exists()


def test_no_file_is_published_before_the_page_is_whole(asked, monkeypatch):
    def run_out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(packing._Page, "as_html", run_out_of_memory)
    asked.invoke(*merge("early.csv", "late.html"), code=1)
    assert not (asked.folder / "early.csv").exists()


def test_commands_that_write_one_file_refuse_two(asked):
    for command, ending in ((["export", "out"], "jsonl"), (["review", "out", "r.jsonl"], "html")):
        assert "writes one file" in asked.invoke(*command, f"--to=x.{ending}", f"--to=y.{ending}", code=2).stderr


def test_answers_have_their_pages_and_rejected_samples_their_problems(asked):
    asked.invoke(*merge("a.jsonl"))
    answers = read_jsonl(asked.folder / "a.jsonl")
    assert [each["sample_index"] for each in answers] == list(range(12))
    assert [(each["status"], each["page"], each["pages_without_text"]) for each in answers[::3]] == [
        ("found", 2, []),
        ("unread", None, []),
        ("found", 2, [1, 3, 4]),
        ("found", None, []),
    ]
    assert [each["problem"] for each in answers[:2]] == [None, None]
    assert "windows.max_length" in answers[2]["problem"]
    assert "blank" in answers[3]["problem"]


@pytest.mark.parametrize("options", [[], ["--quiet"]])
def test_the_summary_names_what_was_not_read(asked, options):
    done = asked.invoke(*merge("a.csv"), *options)
    said = done.stderr if options else done.stdout
    assert "3 questions on 1 document that could not be read: b-empty" in said
    assert "c-scan (pages 1, 3-4). If they are scans, add their text with OCR" in said


def test_without_a_file_the_caller_gets_what_a_file_would(asked):
    windows = chunker.open(asked.output)
    answers = list(chunker.merge(windows, {each.window_id: reply(each) for each in windows.passages()}))
    assert [each.sample_index for each in answers] == [0, 1, 6, 7, 9, 10]
    received = []
    selection = selection_of(windows)
    assert write_answers([], answers, selection, SampleLabels([], selection.source), received.append)["samples"] == 12
    assert [each.sample_index for each in received] == list(range(12))


def test_the_tables_agree(asked):
    asked.invoke(*merge("a.csv", "a.xlsx", "a.parquet"))
    columns = ["document", "text", "status", "coverage", "problem", "page"]
    tables = [
        pd.read_csv(asked.folder / "a.csv"),
        pd.read_excel(asked.folder / "a.xlsx", "Answers"),
        pd.read_parquet(asked.folder / "a.parquet"),
    ]
    assert pd.read_excel(asked.folder / "a.xlsx").notna().values.tolist() == [[True] * 4] * 4
    assert list(tables[0]) == list(tables[1])
    first, *others = (table[columns].astype(object).where(table.notna(), "").values.tolist() for table in tables)
    assert others == [first, first]
    assert first[6] == ["c-scan", "at noon", "found", "no text on pages 1, 3-4", "", 2]


def test_parquet_has_exact_texts_and_typed_columns(project, monkeypatch):
    monkeypatch.setattr(parquet_table, "_ROWS_PER_GROUP", 2)
    context = "a\f=1 +\n 1 b"
    project.run([row(context, question=f"Is it {n}?", start=[n]) for n in range(3)], input={"keep": "start"})
    project.write("r.jsonl", [plain(each.window_id, "=1 + 1") for each in chunker.open(project.output).passages()])
    project.invoke(*merge("a.parquet"))
    rows = parquet.read_table(project.folder / "a.parquet").to_pylist()
    names = ("text", "start", "end", "page", "score", "kept_start")
    assert [[each[name] for name in names] for each in rows] == [["=1 +\n 1", 2, 9, 2, None, [n]] for n in range(3)]


def test_the_page_is_that_of_review_and_names_what_was_not_read(asked):
    asked.invoke(*merge("a.jsonl", "a.html"))
    asked.invoke("review", "out", "a.jsonl", "--to", "review.html")
    page, reviewed = (read_page(asked.folder / name) for name in ("a.html", "review.html"))
    assert (page.documents, page.texts) == (reviewed.documents, reviewed.texts)
    question, empty, scan = page.summary["gaps"]
    assert empty == ["b-empty", "could not be read: its .txt file is blank. Replace or remove it"]
    assert question[1].startswith("was not asked")
    assert scan == ["c-scan", "has no text on pages 1, 3-4; a scan needs OCR to be read"]
    assert [[sample["answers"][0]["verdict"] for sample in each["samples"]] for each in page.documents] == [
        ["answered", "no_answer", "unread"],
        ["unread", "unread", "unread"],
        ["answered", "partly_read", "unread"],
        ["answered", "no_answer", "unread"],
    ]


def test_the_page_of_an_edited_answer_follows_its_text(asked):
    asked.invoke(*merge("a.jsonl"))
    first = read_jsonl(asked.folder / "a.jsonl")[0]
    for text, page in {"at night": 2, "ferry": 1}.items():
        asked.invoke("review", "out", asked.write("edited.jsonl", [first | {"text": text}]), "--to", "edited.html")
        assert read_page(asked.folder / "edited.html").samples["a-ferry/0"]["answers"][0]["quotes"][0]["page"] == page


def test_the_summary_says_that_the_page_holds_the_documents(asked):
    assert "a.html holds the full text of 4 documents" in asked.invoke(*merge("a.html")).stdout
    assert "full text" not in asked.invoke(*merge("a.csv")).stdout


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.html"])
def test_only_json_is_read_back(asked, name):
    assert "again with --to a.jsonl" in asked.invoke("review", "out", name, "--to", "b.html", code=2).stderr


@pytest.mark.filterwarnings("ignore:most ")
def test_the_rows_of_a_bad_document_do_not_change_a_score(project):
    project.write("documents.jsonl", [{"id": "good", "text": "at night"}, {"id": "bad", "text": " "}])
    asked = [("bad", "When?"), ("good", "When?"), ("unknown", "When?"), ("good", TOO_LONG)]
    rows = [{"document_id": name, "question": question, "answers": ["at night"]} for name, question in asked]
    project.run(rows, input={"documents": {"path": "documents.jsonl"}, "on_bad_row": "skip"})
    project.write("r.jsonl", [plain(each.window_id, reply(each)) for each in chunker.open(project.output).passages()])
    project.invoke(*merge("a.jsonl", "a.html", "a.xlsx"))
    assert [each["status"] for each in read_jsonl(project.folder / "a.jsonl")] == ["unread", "found"]
    scores = project.invoke_json("score", "out", "a.jsonl")
    assert (scores["f1"], scores["samples"], scores["rejected"], scores["warnings"]) == (100, 1, 3, [])


def test_logits_give_pages_too(project):
    project.run([row("a\f\fb", ("b", 3))])
    (answer,) = decode_labels(project.output)
    assert (answer.page, answer.pages_without_text) == (3, [2])

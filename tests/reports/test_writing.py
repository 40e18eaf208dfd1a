"""Several files of one stream of answers, which has rows for bad documents too."""

import json

import pytest

import chunker
from chunker.reports.writing import write_answers
from chunker.training.windows import selection_of
from tests.readers.replies import plain
from tests.support import SHORT_BERT, Project, read_jsonl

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
    names = ["a.jsonl", "a.json", "a.csv"]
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
    assert write_answers([], answers, selection_of(windows), received.append)["samples"] == 12
    assert [each.sample_index for each in received] == list(range(12))

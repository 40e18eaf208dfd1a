"""No command gives answers to text that has changed since the run."""

import os
import shutil

import pytest

import chunker
from tests.readers.replies import plain
from tests.support import SMALL_TOKENIZER, Project, row

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown token")
COMMANDS = {
    "predict": ["predict", "out", "model", "--to", "a.jsonl"],
    "export": ["export", "out", "--to", "passages.jsonl"],
    "merge": ["merge", "out", "replies.jsonl", "--to", "a.csv"],
    "review": ["review", "out", "answers.jsonl", "--to", "page.html"],
}


@pytest.fixture
def ready(project):
    project.write("questions.txt", "Where?")
    project.write("docs/lease.txt", "The fee is 500.")
    project.write("docs/2030/sale.txt", "The fee is 900.")
    project.run(None, SMALL_TOKENIZER, input={"path": "questions.txt", "documents": {"path": "docs", "pairing": "all"}})
    project.write("replies.jsonl", [plain(each.window_id, "") for each in chunker.open(project.output).passages()])
    project.invoke("merge", "out", "replies.jsonl", "--to", "answers.jsonl")
    return project


def edit(project):
    """It keeps the file's size and date."""
    path = project.folder / "docs/lease.txt"
    dates = path.stat()
    path.write_text("The fee is 700.")
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))


def fail_on_a_document(project):
    project.write("docs/lease.txt", " ")
    project.invoke("run", project.config, code=1)


def fail_on_other_questions(project):
    project.write("other.jsonl", [{"question": " "}])
    project.configure(input={"path": "other.jsonl"}).invoke("run", project.config, code=1)


def stop_a_run_before_its_record_and_undo_the_edit(project):
    record = project.output / ".chunker.input"
    before = record.read_bytes()
    edit(project)
    project.run()
    record.write_bytes(before)
    project.write("docs/lease.txt", "The fee is 500.")
    project.write("replies.jsonl", [plain(each.window_id, "") for each in chunker.open(project.output).passages()])
    project.write(
        "answers.jsonl", [{"example_id": id, "text": ""} for id in chunker.load(project.output)["example_id"]]
    )


CHANGES = {
    "made from other versions": stop_a_run_before_its_record_and_undo_the_edit,
    "lease.txt has changed": edit,
    "sale.txt is gone": lambda project: (project.folder / "docs/2030/sale.txt").unlink(),
    "lease.txt is gone": lambda project: shutil.rmtree(project.folder / "docs"),
    "loan.txt is new": lambda project: project.write("docs/2030/loan.txt", "No fee."),
    "docs/lease.txt has changed": fail_on_a_document,
    "other.jsonl is new": fail_on_other_questions,
}


@pytest.mark.parametrize("named", CHANGES)
def test_changed_input_stops_each_command_and_is_named(ready, named):
    CHANGES[named](ready)
    for arguments in COMMANDS.values():
        error = ready.invoke(*arguments, code=1).stderr
        assert named in error
        assert "Run `chunker run`" in error
    for name in ("export", "merge", "review"):
        ready.invoke(*COMMANDS[name], "--stale-ok")


def test_a_run_makes_it_current_again_and_so_does_undoing_the_change(ready):
    edit(ready)
    ready.invoke(*COMMANDS["export"], code=1)
    ready.write("docs/lease.txt", "The fee is 500.")
    ready.invoke(*COMMANDS["export"])
    edit(ready)
    ready.run()
    ready.invoke(*COMMANDS["export"])


def test_touching_a_file_or_adding_one_that_is_no_input_stops_nothing(ready):
    os.utime(ready.folder / "docs/lease.txt", (1, 1))
    ready.write("docs/scan.png", "x")
    assert ready.invoke_json(*COMMANDS["export"])["warnings"] == []


def test_input_that_is_not_on_this_machine_is_no_error(ready):
    shutil.rmtree(ready.folder / "docs")
    (ready.folder / "questions.txt").unlink()
    ready.invoke(*COMMANDS["export"])


def test_a_copy_of_the_whole_folder_goes_by_its_own_input(ready, tmp_path):
    copy = Project(shutil.copytree(ready.folder, tmp_path / "copy"), ready.tokenizer)
    edit(ready)
    copy.invoke(*COMMANDS["export"])
    edit(copy)
    assert "copy/docs/lease.txt has changed" in copy.invoke(*COMMANDS["export"], code=1).stderr


def test_an_output_that_was_moved_alone_goes_by_the_input_that_stayed(ready, tmp_path):
    moved = shutil.move(ready.output, tmp_path / "elsewhere")
    edit(ready)
    assert "lease.txt has changed" in ready.invoke("export", moved, "--to", "p.jsonl", code=1).stderr


def test_each_split_goes_by_its_own_input(project):
    splits = {name: {"input": {"path": str(project.write(f"{name}.jsonl", [row(name)]))}} for name in "ab"}
    project.run([], SMALL_TOKENIZER, splits=splits)
    project.write("a.jsonl", [row("c")])
    project.invoke("export", "out", "--split", "b", "--to", "p.jsonl")
    assert "a.jsonl has changed" in project.invoke("export", "out/a", "--to", "p.jsonl", code=1).stderr


def test_an_output_at_a_url_is_checked_against_its_local_input(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CHUNKER_CACHE", str(tmp_path / "cache"))
    url = project.run([row("a")], SMALL_TOKENIZER, output={"path": f"memory://{tmp_path.name}/out"})["output"]
    project.invoke("export", url, "--to", "p.jsonl")
    project.write("in.jsonl", [row("b")])
    assert "in.jsonl has changed" in project.invoke("export", url, "--to", "p.jsonl", code=1).stderr

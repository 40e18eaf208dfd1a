"""The reader in docs/architecture.md works through `chunker predict`."""

import sys
from importlib import import_module

import pytest

from chunker import readers
from chunker.readers import checkpoint
from tests.support import FERRY, code_blocks, read_jsonl, row


@pytest.fixture
def fixed_reader(tmp_path, monkeypatch):
    """The manual's new file, and its one line in the list of readers."""
    (tmp_path / "fixed.py").write_text(code_blocks("docs/architecture.md", "python")[0])
    monkeypatch.setattr(readers, "__path__", [*readers.__path__, str(tmp_path)])
    monkeypatch.setattr(readers, "_MODULES", ["fixed", *readers._MODULES])
    yield import_module("chunker.readers.fixed")
    del sys.modules["chunker.readers.fixed"]


def test_a_new_reader_gets_stored_readings_and_placed_answers(project, fixed_reader):
    def predict(model):
        result = project.invoke_json("predict", "out", model, "--to", "a.jsonl")
        answers = [(each["text"], each["start"], each["status"]) for each in read_jsonl(project.folder / "a.jsonl")]
        return result["predicted_windows"], answers

    windows = project.run([row(FERRY), row("No boat today.")])["windows"]
    at_noon = [("at noon", FERRY.index("at noon"), "found"), ("", None, "none")]
    assert predict("fixed:at noon") == (windows, at_noon)
    assert predict("fixed:at noon") == (0, at_noon)
    assert predict("fixed:boat") == (windows, [("", None, "none"), ("boat", 3, "found")])


def test_a_readers_own_error_is_not_blamed_on_the_folder_of_readings(project, fixed_reader, monkeypatch):
    def refused(self, windows):
        yield from ()
        raise ConnectionRefusedError(111, "Connection refused")

    project.run([row()])
    monkeypatch.setattr(fixed_reader.FixedReply, "read", refused)
    said = project.invoke("predict", "out", "fixed:a", "--to", "a.jsonl", code=1).stderr
    assert "Connection refused" in said
    assert "a.readings" not in said


def test_windows_without_offsets_are_refused_before_the_model_is_looked_for(project, monkeypatch):
    project.run([row()], output={"offsets": False})
    monkeypatch.setattr(checkpoint, "check_installed", lambda: None)
    (project.folder / "empty").mkdir()
    assert "has no offsets" in project.invoke("predict", "out", "empty", "--to", "a.jsonl", code=1).stderr

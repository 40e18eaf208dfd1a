"""The reader in docs/architecture.md works through `chunker predict`."""

import sys

import pytest

from chunker import readers
from tests.support import FERRY, code_blocks, read_jsonl, row


@pytest.fixture
def fixed_reader(tmp_path, monkeypatch):
    """The manual's new file, and its one line in the list of readers."""
    (tmp_path / "fixed.py").write_text(code_blocks("docs/architecture.md", "python")[0])
    monkeypatch.setattr(readers, "__path__", [*readers.__path__, str(tmp_path)])
    monkeypatch.setattr(readers, "_MODULES", ["fixed", *readers._MODULES])
    yield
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

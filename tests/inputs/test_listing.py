"""Which files below an input path are read."""

import pytest

import chunker
from tests.processes import without_privileges
from tests.support import row, slow


@pytest.mark.parametrize("path", ["data/**/*.jsonl", "data/*/x.jsonl", "data"])
@pytest.mark.parametrize("mode", [slow(0o000), 0o444])
def test_a_folder_that_cannot_be_entered(project, path, mode):
    for name in "ab":
        project.write(f"data/{name}/x.jsonl", [row()])
    project.run(input={"path": path})
    (project.folder / "data/b").chmod(mode)
    done = without_privileges(project, "run", project.config)
    (project.folder / "data/b").chmod(0o755)
    assert done.returncode == 1
    assert "data/b may hold input" in done.stderr
    assert len(project.windows()) == 20


@pytest.mark.parametrize("path", ["data", "data/**/*.jsonl"])
def test_links_and_other_outputs_in_an_input_folder(project, path):
    project.write("data/v1/a.jsonl", [row(), row(" ")])
    (project.folder / "data/latest").symlink_to("v1")
    (project.folder / "data/current").symlink_to(".")
    with pytest.warns(chunker.ChunkerWarning, match="for being read under another name"):
        project.run(input={"path": path, "on_bad_row": "skip"}, output={"path": "data/other"})
    with pytest.warns(chunker.ChunkerWarning, match="for being read under another name"):
        assert project.run(output={"path": "out"})["rows"] == 2


def test_what_is_left_out_is_listed(project):
    for name in ("a.jsonl", "_b.jsonl", ".c.jsonl", "_temporary/d.jsonl", "_SUCCESS", ".git/e.json", "f.png"):
        project.write(f"data/{name}", [row()])
    (project.folder / "data/g.jsonl").symlink_to("a.jsonl")
    summary = project.configure(input={"path": "data"}).invoke_json("run", project.config)
    listed = {name for warning in summary["warnings"] for name in warning.rpartition(": ")[2].split(", ")}
    assert (summary["rows"], listed) == (1, {"_b.jsonl", ".c.jsonl", "_temporary/", "f.png", "g.jsonl"})

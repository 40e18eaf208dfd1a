"""What keeps a run from harming other files and other runs."""

import os
import subprocess
import sys

import pytest

import chunker
from chunker.store.lock import hold
from tests.support import row, snapshot


@pytest.mark.parametrize("name", ["notes.txt", "state.json", "manifest.json", "tokenizer/vocab.txt", "data-0.arrow"])
def test_someone_elses_files_are_refused_even_with_force(project, name):
    project.configure([row()]).write(f"out/{name}", "{}")
    before = snapshot(project.output)
    with pytest.raises(chunker.ConfigError, match=f"not part of this output: {name}"):
        chunker.run(project.config, force=True)
    assert snapshot(project.output) == before


def test_a_file_put_into_an_output_is_not_deleted(project):
    project.run([row()])
    notes = project.write("out/samples/notes.txt", "mine")
    with pytest.raises(chunker.ConfigError, match=r"samples/notes\.txt"):
        project.run(windows={"stride": 2})
    assert notes.exists()


@pytest.mark.parametrize(("path", "message"), [(".", "holds the input"), ("chunker.yaml", "is a file")])
def test_unfit_output_paths(project, path, message):
    with pytest.raises(chunker.ConfigError, match=message):
        project.run([row()], output={"path": path})


def test_a_second_run_exits_3_and_names_the_first(project):
    project.configure([row()])
    with hold(project.output, shared=False):
        for task in ([], ["--task", "0/2"]):
            assert f"held by process {os.getpid()} on" in project.cli("run", project.config, *task, code=3).stderr
        with pytest.raises(chunker.BusyError, match="another thread"):
            project.run()


def test_tasks_keep_a_whole_run_out_but_not_each_other(project):
    project.configure([row()])
    with hold(project.output, shared=True):
        assert "held by tasks" in project.cli("run", project.config, code=3).stderr
        assert project.ask("run", project.config, "--task", "0/2")["complete"]


def test_the_lock_of_a_dead_run_does_not_block(project):
    script = "from chunker.store.lock import *\nwith hold(Path('out'), False): os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script], cwd=project.folder).returncode == -9
    assert project.run([row()])["complete"]

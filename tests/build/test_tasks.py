"""Workers and tasks share out the units, and never change a byte."""

import gzip
import json
import shutil

import pytest

import chunker
from chunker.build import tally
from chunker.build.run import run_config
from chunker.config.resolved import resolve_config
from chunker.reporter import Reporter
from chunker.workers import Task
from tests.support import USUAL_WINDOWS, jsonl, random_rows, row, snapshot


class Stages(Reporter):
    def __init__(self, on_chunking=lambda: None):
        self.seen, self.on_chunking = [], on_chunking

    def begin(self, stage, total_bytes=None):
        self.seen.append(stage)
        if stage == "chunking":
            self.on_chunking()


def run_task(project, number, total, reporter=None, force=False):
    return run_config(resolve_config(project.config), reporter or Reporter(), force, Task(number, total))


@pytest.fixture
def small(project):
    for seed in range(4):
        project.write(f"data/{seed}.jsonl.gz", gzip.compress(jsonl(random_rows(2, 30, seed))))
    return project.configure(input={"path": "data"})


@pytest.mark.slow
def test_workers_and_concurrent_tasks_give_identical_folders(project, monkeypatch):
    monkeypatch.setattr(tally, "_SAMPLES_WORTH_A_WORKER", 1)
    project.write("data/a.jsonl", [*random_rows(250, 4000), row(" "), row("a b", ("b", 1))])
    project.write("data/b.json", json.dumps(random_rows(100, 4000, seed=1)))
    project.configure(input={"path": "data", "on_bad_row": "skip"}, windows=USUAL_WINDOWS, labels={"negatives": 0.5})
    units = project.run(run={"workers": 1})["units"]
    expected = snapshot(project.output)
    assert units > 5

    shutil.rmtree(project.output)
    project.run(run={"workers": 2})
    assert snapshot(project.output) == expected

    shutil.rmtree(project.output)
    tasks = [project.start("run", project.config, "--task", f"{number}/3", "--json") for number in range(3)]
    summaries = [json.loads(task.communicate()[0]) for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0, 0]
    assert sum(summary["built_units"] for summary in summaries) == units
    assert snapshot(project.output) == expected


def test_the_last_task_commits_and_only_the_first_reads_all_the_input(small):
    reporters = [Stages() for _ in range(3)]
    for number in (2, 0):
        assert not run_task(small, number, 3, reporters[number])["complete"]
        with pytest.raises(chunker.OutputError, match="incomplete"):
            chunker.load(small.output)
    assert run_task(small, 1, 3, reporters[1])["rows"] == 8
    assert "reading" not in reporters[0].seen
    assert "reading" not in reporters[1].seen
    assert "reading" in reporters[2].seen


def test_repeated_and_surplus_tasks_do_no_harm(small):
    assert [run_task(small, number, 6)["built_units"] for number in (5, 0, 0, 1, 2, 3, 4, 1)] == [
        0,
        1,
        0,
        1,
        1,
        1,
        0,
        0,
    ]
    by_tasks = snapshot(small.output)
    shutil.rmtree(small.output)
    small.run()
    assert snapshot(small.output) == by_tasks


def test_a_plain_run_finishes_what_tasks_began(small):
    run_task(small, 0, 2)
    assert small.run()["built_units"] == 2


def test_a_task_plans_again_if_the_input_changed(small):
    run_task(small, 0, 2)
    small.write("data/0.jsonl.gz", gzip.compress(jsonl([row("new", id="x"), row("new", id="y")])))
    assert not run_task(small, 1, 2)["complete"]
    assert run_task(small, 0, 2)["built_units"] == 1
    assert small.windows()[0]["example_id"] == "x"


def test_a_superseded_plan_does_not_commit(small):
    other = Stages(lambda: small.cli("run", small.config, "--task", "0/2", "--set", "windows.stride=2"))
    with pytest.raises(chunker.BusyError, match="planned again"):
        run_task(small, 0, 1, other)
    assert not (small.output / "state.json").exists()


def test_the_first_bad_row_is_reported_whatever_the_workers(project):
    project.write("data/a.jsonl", [*random_rows(40, 4000), row(" ", id="first")])
    project.write("data/b.jsonl", [row(" ", id="second")])
    with pytest.raises(chunker.DataError, match="first"):
        project.run(input={"path": "data"}, run={"workers": 2})


@pytest.mark.parametrize(("change", "error"), [("input", chunker.DataError), ("config", chunker.BusyError)])
def test_a_split_that_was_current_is_looked_at_again_before_the_commit(small, change, error):
    small.write("dev.jsonl", [row()])
    small.run(splits={"train": {}, "dev": {"input": {"path": "dev.jsonl"}}})
    small.write("data/4.jsonl", [row()])

    def meanwhile():
        if change == "input":
            small.write("dev.jsonl", [row(), row()])
        stride = ["--set", "splits.dev.windows.stride=2"] * (change == "config")
        small.cli("run", small.config, "--task", "0/1", *stride)

    with pytest.raises(error):
        run_task(small, 0, 1, Stages(meanwhile))
    assert small.invoke_json("verify", "out")["ok"]

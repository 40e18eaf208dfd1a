"""Two nodes with a network file system between them, each of which trusts what it last saw of a name.

These tests run only where LOCAL_NETFS names a program that gives such nodes, and LOCAL_NETFS_DIR the folder of them.
"""

import itertools
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

import chunker
from tests.cluster import FOLDER, PROGRAM, Nodes, needs_nodes, needs_slurm, result_of
from tests.processes import kill, run_until
from tests.support import COMMAND, SHORT_BERT, SMALL_TOKENIZER, jsonl, random_rows, row

pytestmark = [pytest.mark.slow, needs_nodes, pytest.mark.filterwarnings("ignore:x and y share")]


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)


def with_units(nodes, units, seed=0, **sections):
    """The files are new ones. After an edit in place that keeps a file's size, GlusterFS serves the old bytes."""
    shutil.rmtree(nodes.project.folder / "data", ignore_errors=True)
    nodes.project.config.unlink()
    for number in range(units):
        nodes.project.write(f"data/{number:03}.jsonl", random_rows(2, 30, 1000 * seed + number))
    return nodes.project.configure(input={"path": "data"}, **sections)


@pytest.fixture
def nodes():
    nodes = Nodes()
    nodes.project.configure(name=SHORT_BERT)
    return nodes


def test_four_tasks_give_the_bytes_of_a_local_run(request, tmp_path):
    """The rounds take turns in layout and splits. Each begins with no output, a deleted one, or an outdated one."""
    for number in range(request.config.getoption("--rounds")):
        if number % 3 == 0:
            nodes = Nodes()
        elif number % 3 == 1:
            shutil.rmtree(nodes.project.output)
        splits = {"splits": {"x": {}, "y": {"labels": {"seed": 1}}}} if number // 3 % 2 else {}
        with_units(nodes, 5, number, name=SHORT_BERT, output={"layout": ["windows", "compact"][number % 2]}, **splits)
        assert any(task["complete"] for task in nodes.tasks("run", "chunker.yaml")), number
        assert nodes.stored() == nodes.local_run(tmp_path / str(number)), number


def test_status_and_readers_see_at_once_what_the_other_node_did(nodes):
    nodes.project.configure([row("a")], output={"path": "new/out"})
    assert nodes.ask("b", "status", "chunker.yaml", code=1)["pending"] == 1
    assert "not a folder" in nodes.ask("b", "stats", "new/out", code=1)["error"]
    for rows in (1, 2):
        nodes.ask("a", "run", "chunker.yaml")
        assert nodes.ask("b", "stats", "new/out")["samples"] == rows
        assert nodes.ask("b", "status", "chunker.yaml")["current"]
        with (nodes.project.folder / "in.jsonl").open("ab") as file:
            file.write(jsonl([row("b")]))
        assert nodes.ask("b", "status", "chunker.yaml", code=1)["reasons"] == ["input changed: in.jsonl"]


def test_a_second_run_names_the_first_until_that_is_killed(nodes, tmp_path):
    with_units(nodes, 60)
    nodes.ask("b", "status", "chunker.yaml", code=1)
    first = nodes.start("a", "run", "chunker.yaml")
    wait_until(lambda: any(nodes.project.output.glob(".chunker.work/*.json")), first)
    first.send_signal(signal.SIGSTOP)
    try:
        assert f"process {first.pid} on node-a" in nodes.ask("b", "run", "chunker.yaml", code=3)["error"]
    finally:
        first.kill()
        first.communicate()
    assert nodes.ask("b", "run", "chunker.yaml")["built_units"] < 60
    assert nodes.stored() == nodes.local_run(tmp_path / "local")


def test_a_killed_task_resumes_on_the_other_node(nodes, tmp_path):
    with_units(nodes, 100)
    assert not nodes.ask("b", "run", "chunker.yaml", "--task=0/2")["complete"]
    killed = nodes.start("a", "run", "chunker.yaml", "--task=1/2")
    wait_until(lambda: len(list(nodes.project.output.glob(".chunker.work/*.json"))) > 52, killed)
    killed.kill()
    killed.communicate()
    pending = nodes.ask("b", "status", "chunker.yaml", code=1)["pending"]
    assert 0 < pending < 50
    assert nodes.ask("b", "run", "chunker.yaml", "--task=1/2")["built_units"] == pending
    assert nodes.ask("a", "status", "chunker.yaml")["current"]
    assert nodes.stored() == nodes.local_run(tmp_path / "local")


def test_a_shard_that_the_other_node_deleted_is_built_again(nodes, tmp_path):
    project = with_units(nodes, 2)
    nodes.ask("b", "run", "chunker.yaml")
    project.shards()[0].unlink()
    assert nodes.ask("b", "run", "chunker.yaml")["built_units"] == 1
    assert nodes.stored() == nodes.local_run(tmp_path / "local")


def test_a_task_begins_anew_in_a_work_folder_that_the_other_node_deleted(nodes, tmp_path):
    splits = {"x": {}, "y": {}}
    with_units(nodes, 2, splits=splits)
    assert not nodes.ask("b", "run", "chunker.yaml", "--task=0/2")["complete"]
    assert nodes.ask("a", "run", "chunker.yaml", "--task=1/2")["complete"]
    with_units(nodes, 2, seed=1, splits=splits)
    assert nodes.ask("b", "run", "chunker.yaml", "--task=0/1")["complete"]
    assert nodes.stored() == nodes.local_run(tmp_path / "local")


@pytest.mark.filterwarnings("ignore:.*unknown token")
def test_after_a_kill_before_any_step_of_a_commit_the_other_node_reads_and_finishes_it(nodes, tmp_path):
    project = nodes.project.configure([row()], tokenizer={"name": SMALL_TOKENIZER}, run={"workers": 1})
    on_b, clean, seen = Path(FOLDER, "b", nodes.folder.name), nodes.local_run(tmp_path / "local"), []
    for step in itertools.count():
        chunker.run(on_b / "chunker.yaml", overrides={"windows.stride": 2})
        if not run_until(project.config, step, kill):
            break
        seen.append([8, 10].index(len(chunker.open(on_b / "out"))))
        chunker.run(on_b / "chunker.yaml")
        assert nodes.stored() == clean, step
    assert seen == sorted(seen)
    assert set(seen) == {0, 1}


READER = """
import chunker, os
seen = set()
print("ready", flush=True)
while "stop" not in os.listdir():
    seen.add(len(list(chunker.open("out", split=SPLIT))))
print(sorted(seen), len(chunker.open("out", split=SPLIT)))
"""


@pytest.mark.parametrize("splits", [{}, {"splits": {"x": {}, "y": {}}}], ids=["plain", "splits"])
def test_a_reader_gets_the_old_output_or_the_new_while_the_other_node_commits(nodes, splits):
    nodes.project.configure([row()], **splits)
    nodes.ask("a", "run", "chunker.yaml")
    reader = nodes.start("b", READER.replace("SPLIT", repr("y" if splits else None)), program=[sys.executable, "-c"])
    try:
        assert reader.stdout.readline() == "ready\n"
        for stride in (2, 4, 2):
            nodes.ask("a", "run", "chunker.yaml", f"--set=windows.stride={stride}")
    finally:
        nodes.project.write("stop", "")
    assert reader.communicate(timeout=60) == ("[8, 10] 8\n", "")


@needs_slurm
def test_submit_waits_on_one_node_for_tasks_on_the_other(nodes, tmp_path):
    """The cluster has one node, so a stand-in for sbatch moves the last line of the real script to node b."""
    with_units(nodes, 5, slurm={"tasks": 2, "chdir": "/", "output": str(tmp_path / "%a.log")})
    moved = f"sed 's|^exec |exec {PROGRAM} on {FOLDER} b |'"
    (sbatch := tmp_path / "sbatch").write_text(f'#!/bin/sh\n{moved} | {shutil.which("sbatch")} "$@"\n')
    sbatch.chmod(0o755)
    program = [f"PATH={tmp_path}{os.pathsep}{os.environ['PATH']}", *COMMAND]
    assert result_of(nodes.start("a", "submit", "chunker.yaml", "--wait", "--json", program=program))["complete"]
    assert nodes.stored() == nodes.local_run(tmp_path / "local")

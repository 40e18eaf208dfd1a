"""Real processes are killed, or run out of disk. The same command must end with the bytes of a clean run."""

import errno
import gzip
import itertools
import json
import os
import random
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import datasets
import pytest

import chunker
from tests.processes import kill, run_until
from tests.support import COMMAND, LAYOUTS, SMALL_TOKENIZER, USUAL_WINDOWS, Project, jsonl, random_rows, row, snapshot

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="processes are watched through /proc"),
]


def fill_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def opened(folder):
    """The windows, if the folder opens. chunker and plain `datasets` must agree."""
    if not (folder / "state.json").exists():
        for load in (chunker.load, datasets.load_from_disk):
            with pytest.raises((chunker.OutputError, FileNotFoundError)):
                load(str(folder))
        return None
    if isinstance(loaded := chunker.load(folder), chunker.Windows):
        return list(loaded)
    windows = loaded.to_list()
    assert datasets.load_from_disk(str(folder)).to_list() == windows
    return windows


@pytest.mark.parametrize(
    ("fault", "layout", "replaces", "splits"),
    [
        (kill, "windows", False, False),
        (kill, "compact", True, False),
        (kill, "windows", True, True),
        (fill_disk, "windows", True, False),
    ],
)
@pytest.mark.filterwarnings("ignore:.*unknown token", "ignore:.*most answers needed repair")
def test_a_fault_before_every_step_the_commit_included(project, tmp_path, fault, layout, replaces, splits):
    project.write("data/a.jsonl", [row(), row(" ")])
    project.write("data/b.jsonl.gz", gzip.compress(jsonl([row("a [NEW] b", ("b", 1))])))
    project.configure(input={"path": "data", "on_bad_row": "skip"}, run={"workers": 1})
    project.configure(tokenizer={"name": SMALL_TOKENIZER}, output={"layout": layout})
    if splits:
        project.configure(
            splits={"x": {"input": {"path": "data/a.jsonl"}}, "y": {"input": {"path": "data/b.jsonl.gz"}}}
        )
    watched, start = project.output / ("x" if splits else ""), tmp_path / "start"
    project.output.mkdir()
    if replaces:
        project.run()
    old = opened(watched)
    shutil.move(project.output, start)
    project.run(windows={"stride": 2}, tokenizer={"special_tokens": {"additional_special_tokens": ["[NEW]"]}})
    new, clean, seen = opened(watched), snapshot(project.output), []
    new_y = opened(project.output / "y")

    for step in itertools.count():
        shutil.rmtree(project.output)
        shutil.copytree(start, project.output)
        if not run_until(project.config, step, fault):
            break
        seen.append([old, new].index(opened(watched)))
        if splits and seen[-1] != (opened(project.output / "y") == new_y):
            with pytest.raises(chunker.OutputError, match="only some splits are new"):
                chunker.load(project.output)
        elif splits:
            assert list(chunker.load(project.output)) == ["x", "y"]
        chunker.run(project.config)
        assert snapshot(project.output) == clean, step
    assert seen == sorted(seen)
    assert set(seen) == {0, 1}


@pytest.fixture(scope="module", params=LAYOUTS)
def large(tmp_path_factory, request):
    """A project of several units that has run once, its output, and the number of units."""
    project = Project(tmp_path_factory.mktemp("large"))
    for seed in range(5):
        project.write(f"data/{seed}.jsonl", random_rows(25, 4000, seed))
    project.write("data/5.jsonl.gz", gzip.compress(jsonl(random_rows(25, 4000, seed=5)), 1))
    project.configure(input={"path": "data"}, windows=USUAL_WINDOWS, run={"workers": 2})
    units = project.run(output={"layout": request.param})["units"]
    return project, snapshot(project.output), units


def members(group):
    """The live processes of a process group."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, its_group = path.read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                found.append(int(path.parent.name))
    return found


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


def count_work_files(project):
    try:
        return len(os.listdir(project.output / ".chunker.work"))
    except FileNotFoundError:
        return 0


def interrupt(project, how, files, delay):
    """Strikes a moment after the work folder has this many files. Whether the run was still going."""
    process = project.start("run", project.config)
    wait_for(lambda: count_work_files(project) >= files or process.poll() is not None)
    time.sleep(delay)
    with suppress(ProcessLookupError):
        if how == "worker":
            for worker in [pid for pid in members(process.pid) if pid != process.pid][:1]:
                os.kill(worker, signal.SIGKILL)
        else:  # a terminal signals the whole group; `kill` only the parent
            (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
    _, errors = process.communicate(timeout=60)
    wait_for(lambda: not members(process.pid))
    assert "Traceback" not in errors
    if how == "worker":
        assert process.returncode == ("a worker was killed by signal 9" in errors)
    else:
        assert process.returncode in (0, -how, 128 + how)
    return process.returncode != 0


def test_signals_at_seeded_moments(large, request):
    project, clean, units = large
    chance = random.Random(project.settings["output"]["layout"])
    wanted = request.config.getoption("--kills") / len(LAYOUTS)
    kills = []
    for how in itertools.cycle([signal.SIGKILL, signal.SIGTERM, signal.SIGINT, "worker"]):
        for attempt in itertools.count():  # a run that ends first does not count
            assert attempt < 30
            shutil.rmtree(project.output)
            # A finished unit has three files, and the input's blocks a few more.
            hit = interrupt(project, how, chance.randint(1, 3 * units + 4), chance.uniform(0, 0.05))
            whole = (project.output / "state.json").exists()
            assert not whole or project.invoke_json("verify", "out")["ok"]
            summary = chunker.run(project.config)
            assert snapshot(project.output) == clean
            if hit:
                break
        kills.append("committed" if whole else "resumed" if summary["built_units"] < summary["units"] else "restarted")
        if len(kills) >= wanted:
            break
    print({outcome: kills.count(outcome) for outcome in set(kills)})


def test_finished_units_are_not_built_again(large):
    project, clean, _ = large
    shutil.rmtree(project.output)
    assert run_until(project.config, 0, kill, once=lambda: any(project.output.glob(".chunker.work/*.json")))
    done = project.invoke_json("status", project.config, code=1)["done"]
    summary = chunker.run(project.config)
    assert done > 0
    assert summary["built_units"] == summary["units"] - done
    assert snapshot(project.output) == clean


def test_a_write_that_fails_in_a_worker(large):
    project, clean, _ = large
    shutil.rmtree(project.output)
    done = project.cli(
        "run", project.config, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 18,) * 2)
    )
    assert "File too large" in done.stderr
    chunker.run(project.config)
    assert snapshot(project.output) == clean


def test_a_disk_that_really_fills(large, tmp_path):
    project, clean, _ = large
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    room = sum(map(len, filter(None, clean.values()))) * 2 // 3 + 3_000_000  # the input's text waits there too
    mount = f"mkdir -p disk; mount -t tmpfs -o size={room} tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("this user cannot mount a small file system")
    run = shlex.join([*COMMAND, "run", str(project.config), "--json", "--set", "output.path=disk/out"])
    script = f"{mount}; {run} || true; mount -o remount,size=500m -t tmpfs tmpfs disk; {run}; cp -r disk/out copy"
    done = subprocess.run([*private, script], cwd=tmp_path, capture_output=True, text=True, check=True)
    failure, success = map(json.loads, done.stdout.splitlines())
    assert failure["exit_code"] == 1
    assert "Free some space" in failure["error"]
    assert 0 < success["built_units"] < success["units"]
    assert snapshot(tmp_path / "copy") == clean

"""Opening an output that is damaged, oddly placed, or being replaced."""

import json
import multiprocessing
import os
import pickle

import pytest

import chunker
from tests.processes import without_privileges
from tests.support import NUMBERS, SHORT_BERT, Project, decode_labels, random_rows, row, snapshot


def test_another_users_work_folder_does_not_matter(project):
    project.run([row()])
    (project.output / ".chunker.work").mkdir(0o000)
    assert without_privileges(project, "stats", "out").returncode == 0


def test_a_name_with_two_colons_is_a_folder(project, monkeypatch):
    project.run([row()], output={"path": "o"})
    project.run([row("a")], output={"path": "o::x"})
    monkeypatch.chdir(project.folder)
    assert len(chunker.load("o::x")) == 1


def rebuild_often(folder, layout):
    for turn in range(30):
        Project(folder, SHORT_BERT).run(windows={"stride": 2 + 2 * (turn % 2)}, output={"layout": layout})


@pytest.mark.slow
def test_opening_during_commits_gives_the_old_output_or_the_new(either):
    layout = either.run([row(NUMBERS, ("10", 18))])["layout"]
    writer, seen = (
        multiprocessing.get_context("fork").Process(target=rebuild_often, args=(either.folder, layout)),
        set(),
    )
    writer.start()
    while writer.is_alive():
        windows = chunker.open(either.output)
        seen |= {len(windows), len(chunker.load(either.output))}
        assert decode_labels(windows)[0].text == "10"
    assert (seen, writer.exitcode) == ({8, 10}, 0)


def test_a_cut_shard_and_a_newer_format(either):
    either.run([row()])
    pickled = pickle.dumps(chunker.open(either.output))
    os.truncate(either.shards()[0], 10)
    with pytest.raises(chunker.OutputError, match=r"missing or cut: .*rebuilds only those"):
        chunker.open(either.output)
    either.run([row("a")])
    with pytest.raises(chunker.OutputError, match="built anew"):
        pickle.loads(pickled)
    either.write("out/manifest.json", json.dumps(either.read_json("manifest.json") | {"format_version": 99}))
    with pytest.raises(chunker.OutputError, match=r"format version 99.*Upgrade chunker"):
        chunker.open(either.output)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda project: project.shards()[0].unlink(), "missing or cut.*run `chunker run`"),
        (lambda project: os.truncate(project.shards()[0], project.shards()[0].stat().st_size - 8), "missing or cut"),
        (lambda project: (project.output / "state.json").unlink(), "its run did not finish"),
        (lambda project: project.write("out/manifest.json", "{"), "manifest.json or state.json is damaged"),
        (lambda project: project.write("out/manifest.json", json.dumps({"format_version": 99})), "Upgrade chunker"),
        (lambda project: project.output.rename(project.folder / "moved"), "is not a folder.*such as .*moved"),
    ],
)
def test_load_refuses(project, damage, message):
    project.run([row()])
    damage(project)
    with pytest.raises(chunker.OutputError, match=message):
        chunker.load(project.output)


def zero_some_bytes(path):
    """As a failing disk would, so its dates stay."""
    data, dates = bytearray(path.read_bytes()), path.stat()
    data[len(data) // 2 : len(data) // 2 + 4096] = bytes(4096)
    path.write_bytes(data)
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))


@pytest.mark.parametrize("pattern", ["*.arrow", "samples/*.arrow"])
def test_a_damaged_shard_is_never_read_and_the_next_run_rebuilds_it(either, pattern):
    either.run(random_rows(20, 400), windows={"max_length": 128})
    sound, (damaged,) = snapshot(either.output), either.output.glob(pattern)
    zero_some_bytes(damaged)
    readers = [chunker.open, chunker.batches, lambda output: chunker.predict(output, lambda batch: None)]
    for read in readers + [chunker.load] * (pattern == "*.arrow"):
        with pytest.raises(chunker.OutputError, match=f"{damaged.name} is corrupt.*`chunker run`"):
            read(either.output)
    assert "is corrupt" in either.invoke("show", "out", code=1).stderr
    status = either.invoke_json("status", either.config, code=1)
    assert (status["pending"], status["reasons"]) == (1, [f"corrupt: {damaged.relative_to(either.output)}"])
    assert either.run()["built_units"] == 1
    assert snapshot(either.output) == sound


def test_a_damaged_shard_is_not_kept_when_other_input_changes(either):
    either.write("data/a.jsonl", random_rows(20, 400))
    either.run(input={"path": "data"}, windows={"max_length": 128})
    zero_some_bytes(either.shards()[0])
    either.write("data/b.jsonl", [row()])
    assert either.run()["built_units"] == 2


def test_a_damaged_tokenizer_is_written_anew(project):
    project.run([row()])
    zero_some_bytes(project.output / "tokenizer/tokenizer.json")
    with pytest.raises(chunker.OutputError, match=r"tokenizer\.json is corrupt"):
        chunker.Chunker.from_output(project.output)
    project.run()
    assert project.invoke_json("verify", "out")["ok"]

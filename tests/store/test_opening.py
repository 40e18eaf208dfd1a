"""Opening an output that is damaged, oddly placed, or being replaced."""

import json
import multiprocessing
import os
import pickle

import pytest

import chunker
from tests.processes import without_privileges
from tests.support import NUMBERS, Project, decode_labels, row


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
        Project(folder).run(windows={"stride": 2 + 2 * (turn % 2)}, output={"layout": layout})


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

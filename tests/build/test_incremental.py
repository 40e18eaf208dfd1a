"""A second run does only what changed, and ends with the bytes of a first."""

import gzip
import json
import os
import shutil

import datasets
import pytest

import chunker
from chunker.build.run import run_config
from chunker.config.resolved import resolve_config
from chunker.reporter import Reporter
from tests.support import BERT, DISTILBERT, SHORT_BERT, USUAL_WINDOWS, Project, jsonl, random_rows, row, snapshot


@pytest.fixture
def built(project):
    for seed, name in enumerate("abc"):
        project.write(f"data/{name}.jsonl", random_rows(3, 30, seed))
    assert project.run(input={"path": "data"})["built_units"] == 3
    return project


def rerun(project, built_units, reason=None):
    """`status` foretells the run, the run says why, and the result is that of a clean one."""
    before = snapshot(project.folder)
    status = project.invoke_json("status", project.config, code=1)
    assert snapshot(project.folder) == before
    done = project.invoke("run", project.config, "--json")
    assert (status["pending"], json.loads(done.stdout)["built_units"]) == (built_units, built_units)
    if reason:
        assert reason in done.stderr
        assert any(reason in each for each in status["reasons"])
    chunker.run(project.config, overrides={"output.path": str(project.folder.parent / "clean")})
    assert snapshot(project.output) == snapshot(project.folder.parent / "clean")


def test_nothing_changed_touches_the_manifest_alone(built):
    files = [path for path in built.output.rglob("[!.]*") if path.is_file()]
    for path in files:
        os.utime(path, (1000, 1000))
    (built.folder / "data/a.jsonl").touch()
    assert built.invoke_json("status", built.config)["current"]
    assert built.run(run={"workers": 1}, slurm={"tasks": 3})["built_units"] == 0
    assert [path.name for path in files if path.stat().st_mtime != 1000] == ["manifest.json"]


def test_a_file_added_at_the_end(built):
    built.write("data/d.jsonl", [row()])
    rerun(built, 1, "input added: d.jsonl")


def test_a_file_removed_at_the_end(built):
    (built.folder / "data/c.jsonl").unlink()
    rerun(built, 0, "input removed: c.jsonl")


@pytest.mark.parametrize(
    ("name", "encode"), [("in.jsonl", bytes), ("in.jsonl.gz", lambda data: gzip.compress(data, 1))]
)
@pytest.mark.slow
def test_rows_appended_to_a_large_file(project, name, encode):
    rows = random_rows(150, 4000)
    project.write(name, encode(jsonl(rows[:148])))
    assert project.run(input={"path": name}, windows=USUAL_WINDOWS)["units"] > 2
    project.write(name, encode(jsonl(rows)))
    rerun(project, 1, f"input changed: {name}")


def test_an_edit_that_keeps_size_and_date(built):
    path = built.folder / "data/b.jsonl"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"Which", b"Whose"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    rerun(built, 1, "input changed: b.jsonl")


def test_a_changed_setting(built):
    rerun(built.configure(windows={"stride": 2}), 3, "windows.stride changed from 4 to 2")


def test_a_changed_setting_is_written_as_in_a_config(built):
    rerun(built.configure(windows={"max_windows": 2}), 3, "windows.max_windows changed from null to 2")


def test_a_changed_tokenizer(built):
    rerun(built.configure(name=DISTILBERT), 3, "the tokenizer changed")


@pytest.mark.slow
def test_the_same_tokenizer_from_another_place(built):
    built.run(name=BERT)
    rerun(built.configure(tokenizer={"name": BERT, "revision": "main"}), 0)
    assert built.read_json("manifest.json")["tokenizer"]["revision"] == "main"


def test_a_missing_and_a_cut_shard(built):
    first, second, _ = built.shards()
    first.unlink()
    os.truncate(second, 1000)
    rerun(built, 2, "missing or cut")


@pytest.mark.parametrize("name", ["state.json", "manifest.json", "tokenizer/tokenizer.json"])
def test_a_missing_small_file(built, name):
    (built.output / name).unlink()
    rerun(built, 3 if name == "manifest.json" else 0)


def test_lists_of_bad_rows_go_when_the_rows_are_mended(built):
    built.write("data/d.jsonl", [row(" "), row("a b", ("b", 1))])
    built.run(input={"on_bad_row": "skip"})
    assert {"rejected.jsonl", "repaired.jsonl"} <= set(os.listdir(built.output))
    with pytest.raises(chunker.DataError, match="context is blank"):
        built.run(input={"on_bad_row": "fail"})
    built.write("data/d.jsonl", [row()])
    rerun(built, 1)


def test_force_builds_everything_again(built):
    before = snapshot(built.output)
    assert chunker.run(built.config, force=True)["built_units"] == 3
    assert snapshot(built.output) == before


def test_folders_change_no_byte(built, tmp_path):
    other = Project(tmp_path / "elsewhere", SHORT_BERT)
    shutil.copytree(built.folder / "data", other.folder / "renamed")
    shutil.copytree(built.settings["tokenizer"]["name"], other.folder / "model")
    other.run(input={"path": "renamed"}, tokenizer={"name": "model"})
    assert snapshot(other.output) == snapshot(built.output)


def test_map_caches_are_no_obstacle_and_never_stale(built):
    def widths():
        return set(datasets.load_from_disk(str(built.output)).map(lambda w: {"n": len(w["input_ids"])})["n"])

    assert max(widths()) == 16
    caches = list(built.output.glob("cache-*"))
    built.run(windows={"max_length": 20})
    assert max(widths()) == 20
    assert caches
    assert all(path.exists() for path in caches)


@pytest.mark.parametrize("moment", ["begin", "advance"])
def test_an_input_that_changes_during_the_run_is_noticed(project, moment):
    class Meddler(Reporter):
        chunking = False

        def begin(self, stage, total_bytes=None):
            self.chunking = stage == "chunking"
            self.meddle("begin")

        def advance(self, nbytes):
            self.meddle("advance")

        def meddle(self, now):
            if self.chunking and now == moment:
                project.write("in.jsonl", [row("other"), row()])

    with pytest.raises(chunker.DataError, match=r"in\.jsonl changed during the run"):
        run_config(resolve_config(project.configure([row()]).config), Meddler())
    assert not (project.output / "state.json").exists()
    assert project.run()["rows"] == 2

"""The one rule for every `--to`."""

import os
import stat

import pytest

import chunker
from chunker.readers import checkpoint
from tests.readers.replies import plain
from tests.support import FERRY, SMALL_TOKENIZER, jsonl, random_rows, row

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown token")
COMMANDS = {
    "a.csv": ["merge", "out", "replies.jsonl"],
    "a.jsonl": ["merge", "out", "replies.jsonl"],
    "a.json": ["merge", "out", "replies.jsonl"],
    "export.jsonl": ["export", "out"],
    "export.parquet": ["export", "out"],
    "page.html": ["review", "out", "given.jsonl"],
}
every_writer = pytest.mark.parametrize("name", COMMANDS)


def reply(project, text):
    project.write("replies.jsonl", [plain(each.window_id, text) for each in chunker.open(project.output).passages()])
    project.write("given.jsonl", [{"example_id": id, "text": text} for id in "ab"])


@pytest.fixture
def ready(project):
    project.run([row(FERRY, id="a"), row("At noon.", id="b")], SMALL_TOKENIZER, windows={"max_length": 64})
    reply(project, "noon")
    return project


def write(project, name, to=None, code=0):
    return project.invoke(*COMMANDS[name], "--to", to or name, code=code).stderr


def change_the_result(project):
    project.run([row(FERRY, id="a"), row("At night.", id="b")])
    reply(project, "night")


@every_writer
def test_a_file_as_chunker_wrote_it_is_replaced_and_keeps_its_permissions(ready, name):
    path = ready.folder / name
    write(ready, name)
    before = path.read_bytes()
    path.chmod(0o600)
    change_the_result(ready)
    assert "kept" not in write(ready, name)
    assert path.read_bytes() != before
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not list(ready.folder.glob("*kept*"))


@every_writer
def test_every_edit_is_kept_under_a_name_of_its_own(ready, name):
    path = ready.folder / name
    write(ready, name)
    written = path.read_bytes()
    middle = len(written) // 2  # so that the size stays
    edits = [written[:middle] + word + written[middle + 4 :] for word in (b"dawn", b"dusk")]
    for number, edited in enumerate(edits, 1):
        path.write_bytes(edited)
        assert f"it is kept as {path.stem}.kept-{number}{path.suffix}" in write(ready, name)
        assert path.read_bytes() == written
    assert [each.read_bytes() for each in sorted(ready.folder.glob("*.kept-*"))] == edits


@pytest.mark.parametrize("name", ["a.jsonl", "export.jsonl"])
def test_a_file_that_chunker_never_wrote_is_kept(ready, name):
    replies = (ready.folder / "replies.jsonl").read_text().encode("utf-16")
    ready.write(name, replies)
    write(ready, name)
    assert [each.read_bytes() for each in ready.folder.glob("*.kept-1.jsonl")] == [replies]


@pytest.mark.parametrize("to", ["replies.jsonl", "in.jsonl", "link.jsonl"])
def test_an_input_is_refused(ready, to):
    (ready.folder / "link.jsonl").symlink_to("in.jsonl")
    assert "is an input" in write(ready, "a.jsonl", to, code=2)
    ready.write("in.jsonl", [row("changed")])
    assert "is an input" in ready.invoke("export", "out", "--to", "in.jsonl", "--stale-ok", code=2).stderr


@every_writer
def test_a_path_inside_an_output_is_refused(ready, name):
    for to in (f"out/{name}", f"out/samples/new/{name}"):
        assert "is inside the output" in write(ready, name, to, code=2)
    assert ready.run()["built_units"] == 0


def test_readings_inside_an_output_are_refused(ready):
    for readings in ("out", "out/readings"):
        error = ready.invoke("predict", "out", "model", "--to", "a.csv", "--readings", readings, code=2).stderr
        assert f"--readings {readings} is inside the output" in error


def test_a_link_stays_a_link(ready):
    (ready.folder / "a.csv").symlink_to(ready.write("shared/a.csv", ""))
    write(ready, "a.csv")
    assert (ready.folder / "a.csv").is_symlink()
    assert b"noon" in (ready.folder / "shared/a.csv").read_bytes()


def test_what_chunker_wrote_into_a_folder_of_input_is_no_input(ready):
    ready.write("docs/a.txt", FERRY)
    ready.write("questions.txt", "When?")
    ready.run(input={"path": "questions.txt", "documents": {"path": "docs", "pairing": "all"}})
    for _ in range(2):
        write(ready, "export.jsonl", "docs/export.jsonl")
    with pytest.warns(chunker.ChunkerWarning, match=r"that chunker wrote itself: export\.jsonl"):
        assert ready.run()["built_units"] == 0


def test_kept_and_numbered_files_are_no_input_either(ready):
    ready.write("docs/a.txt", FERRY)
    ready.write("questions.txt", "When?")
    ready.run(input={"path": "questions.txt", "documents": {"path": "docs", "pairing": "all"}})
    write(ready, "export.jsonl", "docs/export.jsonl")
    ready.write("docs/export.jsonl", [{"corrected": True}])
    assert "export.kept-1.jsonl" in write(ready, "export.jsonl", "docs/export.jsonl")
    ready.write("docs/export-00001-of-00002.jsonl", [{"custom_id": "a"}])
    with pytest.warns(chunker.ChunkerWarning, match="3 files"):
        assert ready.run()["built_units"] == 0


def test_answers_may_lie_in_the_models_folder_but_not_replace_its_files(ready, monkeypatch):
    ready.write("model/config.json", "{}")
    write(ready, "a.json", "model/predictions.json")
    assert "is an input" in ready.invoke("predict", "out", "model", "--to", "model/config.json", code=2).stderr
    monkeypatch.setattr(checkpoint, "check_installed", lambda: None)
    assert "has no weights" in ready.invoke("predict", "out", "model", "--to", "model/predictions.json", code=2).stderr


def test_another_programs_manifest_makes_no_output(ready):
    for name in ("manifest.json", "state.json"):
        ready.write(f"site/{name}", "{}")
    write(ready, "page.html", "site/pages/page.html")
    assert "in.jsonl is a file and no folder" in write(ready, "a.csv", "in.jsonl/a.csv", code=2)


@pytest.mark.parametrize(("folder_mode", "is_shared"), [(0o775, True), (0o755, False), (0o1777, False)])
def test_a_colleague_may_write_the_receipt_in_a_shared_folder(ready, folder_mode, is_shared):
    (ready.folder / "team").mkdir()
    (ready.folder / "team").chmod(folder_mode)
    umask = os.umask(0o022)
    try:
        write(ready, "a.csv", "team/a.csv")
    finally:
        os.umask(umask)
    assert bool((ready.folder / "team/.a.csv.chunker").stat().st_mode & stat.S_IWGRP) == is_shared


def test_a_json_file_stays_tied_to_its_documents_after_an_edit_or_a_kill(ready):
    path = ready.folder / "a.json"
    write(ready, "a.json")
    before = path.read_bytes()
    change_the_result(ready)
    path.write_bytes(before.replace(b"noon", b"At noon"))
    assert "another question or document" in ready.invoke("review", "out", path, "--to", "p.html", code=1).stderr
    path.write_bytes(before)
    write(ready, "a.json")
    path.write_bytes(before)  # as if the command had been killed between the receipt and the file
    assert "another question or document" in ready.invoke("review", "out", path, "--to", "p.html", code=1).stderr


def test_a_second_merge_exits_3_and_a_killed_one_leaves_nothing(project, tmp_path):
    """The first one is held up by its replies, which come through a pipe."""
    project.run(random_rows(40, 300), SMALL_TOKENIZER)
    replies = [plain(each.window_id, each.text) for each in chunker.open(project.output).passages()]
    project.write("replies.jsonl", [each | {"text": ""} for each in replies])
    os.mkfifo(project.folder / "pipe.jsonl")
    (scratch := tmp_path / "scratch").mkdir()
    before = set(project.folder.iterdir())
    first = project.start("merge", "out", "pipe.jsonl", "--to", "a.jsonl", env=os.environ | {"TMPDIR": str(scratch)})
    try:
        with (project.folder / "pipe.jsonl").open("wb") as pipe:
            pipe.write(jsonl(replies))
            pipe.flush()
            assert "another command is writing a.jsonl" in write(project, "a.jsonl", code=3)
            first.kill()
    finally:
        first.kill()
        first.communicate()
    assert not list(scratch.iterdir())
    assert not any(path.stat().st_size for path in set(project.folder.iterdir()) - before)
    write(project, "a.jsonl")

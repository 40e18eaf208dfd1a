"""`chunker verify` finds damage, and also windows that break the rules under correct checksums."""

import json
import os

import pyarrow as pa
import pytest

from chunker.jobs.reporter import Reporter
from chunker.reports.verify import verify_output
from chunker.store.manifest import FileFacts
from tests.support import NUMBERS, ROBERTA, read_table, row, sample_rows, snapshot


def faults(project):
    return verify_output(project.output, Reporter(), workers=2)["faults"]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"name": ROBERTA, "windows": {"question_first": False, "max_question_tokens": 5}},
        {"labels": {"negatives": 0.3, "partial": "drop"}, "output": {"offsets": False}},
        {"input": {"columns": {"answers": None}}, "windows": {"stride": 0}},
    ],
)
def test_a_sound_output_passes(project, settings):
    project.configure([*sample_rows(), row(" ")], windows={"max_length": 64}, input={"on_bad_row": "skip"})
    project.run(**settings)
    assert faults(project) == []


def test_the_advice_for_a_corrupt_shard_mends_it(project):
    project.run([row()])
    sound, (shard,) = snapshot(project.output), project.shards()
    shard.write_bytes(shard.read_bytes()[::-1])
    assert (
        f"{shard.name} is corrupt: its checksum is wrong. Delete it"
        in project.cli("verify", "out", "-q", code=1).stdout
    )
    shard.unlink()
    assert "is missing" in faults(project)[0]
    project.run()
    assert snapshot(project.output) == sound
    os.truncate(shard, 10)
    assert "has 10 bytes" in faults(project)[0]


def change(at, **values):
    return lambda windows: windows[at].update({name: edit(windows[at][name]) for name, edit in values.items()})


@pytest.mark.parametrize(
    ("tamper", "rule"),
    [
        (change(0, start_positions=lambda at: at - 1), "has a label that is not its first whole answer"),
        (change(1, start_positions=lambda _: 1, end_positions=lambda _: 1), "has a label that is not"),
        (change(3, has_answer=lambda _: True), "has a label that is not"),
        (change(2, input_ids=lambda ids: [*ids[:7], 7, *ids[8:]]), "does not hold its context's tokens"),
        (change(2, offset_mapping=lambda pairs: [*pairs[:7], [0, 1], *pairs[8:]]), "has wrong offsets"),
        (change(2, token_type_ids=lambda ids: ids[1:]), "columns of different lengths"),
        (change(2, context_end=lambda _: 99), "out of bounds"),
        (change(9, window_index=lambda _: 10), "does not overlap its neighbour"),
        (change(2, sample_index=lambda _: 5), "belongs to no chunked sample"),
        (lambda windows: windows.reverse(), "out of order"),
        (lambda windows: windows.pop(4), "do not cover its context"),
        (lambda windows: windows.pop(), "do not cover its context"),
    ],
)
def test_each_rule_is_checked(project, tamper, rule):
    windows = project.chunk([row(NUMBERS, ("10", 18))])
    (shard,), schema, manifest = project.shards(), read_table(project.output).schema, project.read_json("manifest.json")
    tamper(windows)
    with pa.ipc.new_stream(str(shard), schema) as writer:
        writer.write_table(pa.Table.from_pylist(windows, schema))
    manifest["files"][shard.name] = FileFacts.of(shard.read_bytes()).model_dump()
    manifest["counts"]["windows"] = manifest["units"][0]["counts"]["windows"] = len(windows)
    project.write("out/manifest.json", json.dumps(manifest))
    (fault,) = faults(project)
    assert rule in fault


@pytest.mark.parametrize("pattern", ["data-*", "samples/*"])
def test_other_commands_name_a_corrupt_file(project, pattern):
    project.run([row()])
    (path,) = project.output.glob(pattern)
    path.write_bytes(bytes(path.stat().st_size))
    assert f"{path.name} is corrupt" in project.cli("show", "out", code=1).stderr

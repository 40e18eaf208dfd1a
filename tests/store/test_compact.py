"""The compact layout, and `chunker.open`."""

import json
import os
import pickle
import random

import datasets
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chunker
from tests.support import (
    BERT,
    MULTILINGUAL_BERT,
    NUMBERS,
    ROBERTA,
    T5,
    USUAL_WINDOWS,
    Project,
    decode_labels,
    label_logits,
    random_rows,
    read_table,
    row,
    sample_rows,
    snapshot,
)

pytestmark = pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")

COMPACT = {"layout": "compact"}
read_time_settings = st.fixed_dictionaries(
    {
        "windows.max_length": st.integers(36, 200),
        "windows.stride": st.integers(0, 12),
        "windows.question_first": st.booleans(),
        "windows.max_question_tokens": st.none() | st.integers(1, 8),
        "windows.max_windows": st.none() | st.integers(1, 4),
        "windows.global_attention": st.sampled_from(["none", "cls", "question"]),
        "windows.template": st.sampled_from([None, None, "text: {context} asked: {question}!"]),
        "labels.negatives": st.sampled_from([1, 0.4]),
        "labels.partial": st.sampled_from(["negative", "drop"]),
        "labels.seed": st.integers(0, 3),
        "labels.answers": st.sampled_from(["first", "each"]),
    }
)


@pytest.mark.parametrize(
    ("name", "target"), [(BERT, "span"), (ROBERTA, "span"), (MULTILINGUAL_BERT, "span"), (T5, "text")]
)
def test_compact_windows_equal_stored_ones_in_every_column(project, name, target):
    rows = [
        *sample_rows(),
        row(" "),
        row(NUMBERS, ("10", 18), ("11 12", 21), ("40", 108)),
        row("x" * 99 + " " * 300 + "y"),
    ]
    random.Random(0).shuffle(rows)
    project.configure(input={"keep": ["title"], "on_bad_row": "skip"}, labels={"target": target})
    project.run(rows, name, windows=USUAL_WINDOWS, output=COMPACT | {"path": "compact"})

    @settings(max_examples=10)
    @given(read_time_settings)
    def agree(overrides):
        chunker.run(
            project.config, overrides=overrides | {"output": {"layout": "windows", "path": str(project.output)}}
        )
        windows, stored = chunker.open(project.folder / "compact", overrides=overrides), read_table(project.output)
        assert windows.to_dataset().data.table.equals(stored)
        assert list(windows) == list(chunker.open(project.output)) == stored.drop_columns("offset_mapping").to_pylist()

    agree()


def asked_often(documents=60, questions=8):
    return [
        each | {"id": f"{each['id']}/{n}", "question": f"Is it {n}?"}
        for each in random_rows(documents, 9000)
        for n in range(questions)
    ]


def test_a_document_is_stored_once_wherever_its_questions_lie(project):
    rows = asked_often()
    ordered = project.run(rows, windows=USUAL_WINDOWS, output=COMPACT)
    text = sum(len(context) for context in {each["context"] for each in rows})
    assert (ordered["documents"], ordered["units"] > 1) == (60, True)
    assert ordered["bytes"] < text + 7 * ordered["document_tokens"] + 1_000_000

    random.Random(0).shuffle(rows)
    project.write("data/a.jsonl", rows[:200])
    project.write("data/b.jsonl", rows[200:])
    assert project.run(input={"path": "data"}, run={"workers": 2})["bytes"] < 1.01 * ordered["bytes"]
    assert list(dict.fromkeys(chunker.open(project.output).column("example_id"))) == [each["id"] for each in rows]
    assert project.ask("verify", "out")["ok"]

    two_workers = snapshot(project.output)
    chunker.run(project.config, overrides={"run.workers": 1}, force=True)
    assert snapshot(project.output) == two_workers
    for task in (1, 0):
        project.cli("run", project.config, f"--task={task}/2", "--set", "output.path=tasks")
    assert snapshot(project.folder / "tasks") == two_workers


def test_the_summary_and_check_tell_what_compact_would_save(project):
    stored = project.run(asked_often(6), windows=USUAL_WINDOWS)
    for command in ("run", "check"):
        assert "output.layout: compact would take about" in project.cli(command, project.config).stdout
    estimates = [stored["compact_bytes"], project.ask("check", project.config, "--sample", 12)["compact_bytes"]]
    assert estimates == pytest.approx([project.run(output=COMPACT)["bytes"]] * 2, rel=0.05)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("compact"))
    rows = [
        row(NUMBERS, ("10", 18), id="ten", n=1),
        row("a b", id="short", question="a " * 9, n=2),
        row(id="none", n=3),
    ]
    project.run(rows, input={"keep": "n"}, output=COMPACT)
    return project


def test_other_window_settings_rewrite_no_shard(project):
    project.run([row(NUMBERS, ("10", 18))], output=COMPACT)
    before = {path: path.stat().st_ino for path in project.output.rglob("*.arrow")}
    summary = project.run(windows={"max_length": 40, "question_first": False}, labels={"answers": "each"})
    assert (summary["built_units"], summary["windows"], len(chunker.load(project.output))) == (0, 2, 2)
    assert {path: path.stat().st_ino for path in project.output.rglob("*.arrow")} == before


def test_a_row_without_room_is_judged_when_the_setting_is_used(built):
    tight = {"windows.max_length": 12}
    with pytest.raises(chunker.DataError, match=r"1 bad row at these settings.*id 'short'.*leaves room"):
        chunker.open(built.output, overrides=tight)
    with pytest.warns(chunker.ChunkerWarning, match="no room in 1 more row"):
        windows = chunker.open(built.output, overrides=tight | {"input.on_bad_row": "skip"})
    assert set(windows.column("example_id")) == {"ten", "none"}


def test_windows_as_a_data_set(built):
    windows = chunker.load(built.output)
    assert (len(windows), windows[-1]["example_id"], windows[10]["n"]) == (21, "none", 2)
    assert np.flatnonzero(windows.column("has_answer")).tolist() == [0, 1]
    chosen = windows.select([10, 1])
    assert list(chosen) == [windows[10], windows[1]] == list(pickle.loads(pickle.dumps(chosen)))
    assert len(pickle.dumps(windows)) < 1000
    assert list(windows.select(windows.column("n") == 2)) == [windows[10]]
    assert chosen.to_dataset()[:]["example_id"] == ["short", "ten"]
    with pytest.raises(IndexError):
        windows[21]


def test_windows_serve_as_an_output_with_row_numbers_of_their_own(built):
    windows = chunker.open(built.output, overrides={"windows.max_length": 30})
    chosen = windows.select(windows.column("sample_index") != 1)
    answers = decode_labels(chosen)
    assert [answer.text for answer in answers] == ["10", ""]
    assert chunker.score(chosen, answers)["samples"] == 2
    assert chunker.Collator.from_output(chosen, "max_length").max_length == 30
    assert len(chunker.Chunker.from_output(chosen).chunk("Which one?", NUMBERS)) == len(chosen) / 2


@pytest.mark.parametrize("overrides", [{"windows.max_length": 30}])
def test_logits_of_other_settings_are_refused(built, overrides):
    windows = chunker.open(built.output, overrides=overrides)
    (batch,) = chunker.batches(windows, 100, return_tensors="np")
    with pytest.raises(ValueError, match="Windows that"):
        chunker.decode(built.output, *label_logits(batch))


def test_the_looking_commands_take_other_settings(built):
    assert built.ask("stats", "out", "--set", "windows.max_length=100")["windows"] == 3
    assert len(built.ask("show", "out", "ten", "--set", "windows.max_length=100")["windows"]) == 1


def test_datasets_does_not_take_it_for_windows(built):
    with pytest.raises(FileNotFoundError):
        datasets.load_from_disk(str(built.output))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"windows.strid": 3}, "did you mean windows.stride"),
        ({"windows.stride": 99}, "must be less than max_length"),
        ({"labels.misaligned": "reject"}, "the stored tokens depend on it. Change it in the config"),
    ],
)
def test_a_bad_override(built, overrides, message):
    with pytest.raises(chunker.ConfigError, match=message):
        chunker.open(built.output, overrides=overrides)


def test_stored_windows_cannot_be_cut_anew(project):
    project.run([row()])
    assert len(chunker.open(project.output, overrides={"windows.stride": 4})) == 10
    with pytest.raises(chunker.ConfigError, match=r"output\.layout: compact"):
        chunker.open(project.output, overrides={"windows.stride": 2})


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


def test_negatives_are_thinned_alike_in_both_layouts(project):
    thinner, results = {"labels.negatives": 0.3, "labels.seed": 2}, []
    for layout in ("windows", "compact"):
        project.run([row(NUMBERS, ("10", 18)), row("a"), row()], output={"layout": layout})
        windows = pickle.loads(pickle.dumps(chunker.open(project.output, overrides=thinner)))
        with pytest.warns(chunker.ChunkerWarning, match="skewed"):
            results.append((windows.to_dataset().to_list(), chunker.score(windows, decode_labels(windows))))
    assert (results[0] == results[1], len(results[0][0]) < 21) == (True, True)


def test_the_models_limit_is_a_warning_also_when_nothing_is_built(project):
    project.run([row()], output={"layout": "compact"})
    message = "max_length is 4096, but the model states a limit of 512"
    with pytest.warns(chunker.ChunkerWarning, match=message):
        chunker.open(project.output, overrides={"windows.max_length": 4096})
    assert message in project.cli("stats", "out", "--set", "windows.max_length=4096").stderr
    with pytest.warns(chunker.ChunkerWarning, match=message):
        assert project.run(windows={"max_length": 4096})["built_units"] == 0

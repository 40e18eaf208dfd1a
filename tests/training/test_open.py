"""`chunker.open`: windows as a data set, also at other settings than those of the run."""

import gc
import pickle

import datasets
import numpy as np
import pytest

import chunker
from tests.support import NUMBERS, SHORT_BERT, Project, decode_labels, label_logits, row

COMPACT = {"layout": "compact"}
OTHER_SETTINGS = {"windows.max_length": 30, "windows.question_first": False}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("compact"), SHORT_BERT)
    rows = [
        row(NUMBERS, ("10", 18), id="ten", n=1),
        row("a b", id="short", question="a " * 9, n=2),
        row(id="none", n=3),
    ]
    project.run(rows, input={"keep": "n"}, output=COMPACT)
    return project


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


def test_logits_of_other_settings_are_refused(built):
    windows = chunker.open(built.output, overrides={"windows.max_length": 30})
    (batch,) = chunker.batches(windows, 100, return_tensors="np")
    with pytest.raises(ValueError, match="Windows that"):
        chunker.decode(built.output, *label_logits(batch))


def test_decoding_does_not_depend_on_which_windows_are_alive(built):
    (right,) = chunker.batches(built.output, 100, return_tensors="np")
    others = [chunker.open(built.output, overrides={key: value}) for key, value in OTHER_SETTINGS.items()]
    (wrong,) = chunker.batches(others[0], 100, return_tensors="np")
    for _ in ("while they are alive", "once they are gone"):
        assert chunker.decode(built.output, *label_logits(right))[0].text == "10"
        with pytest.raises(ValueError, match="Windows that"):
            chunker.decode(built.output, *label_logits(wrong))
        others.clear()
        gc.collect()


def test_the_looking_commands_take_other_settings(built):
    assert built.invoke_json("stats", "out", "--set", "windows.max_length=100")["windows"] == 3
    assert len(built.invoke_json("show", "out", "ten", "--set", "windows.max_length=100")["windows"]) == 1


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


@pytest.mark.filterwarnings("ignore:no answer was given for 1 sample")
def test_negatives_are_thinned_alike_in_both_layouts(project):
    thinner, results = {"labels.negatives": 0.3, "labels.seed": 2}, []
    for layout in ("windows", "compact"):
        project.run([row(NUMBERS, ("10", 18)), row("a"), row()], output={"layout": layout})
        windows = pickle.loads(pickle.dumps(chunker.open(project.output, overrides=thinner)))
        with pytest.warns(chunker.ChunkerWarning, match="skewed"):
            results.append((windows.to_dataset().to_list(), chunker.score(windows, decode_labels(windows))))
    assert results[0] == results[1]
    assert len(results[0][0]) < 21


def test_stats_and_show_thin_negatives_as_open_does(either):
    either.run([row(NUMBERS, ("10", 18), id="ten"), row()])
    windows = chunker.open(either.output, overrides={"labels.negatives": 0.3})
    stats = either.invoke_json("stats", "out", "--set", "labels.negatives=0.3")
    shown = either.invoke_json("show", "out", "ten", "--set", "labels.negatives=0.3")["windows"]
    assert 2 < len(windows) < 20
    assert (stats["windows"], stats["dropped_windows"]) == (len(windows), 20 - len(windows))
    assert stats["tokens"] == windows.column("length").sum()
    own = windows.select(windows.column("example_id") == "ten")
    assert [window["window_index"] for window in shown] == own.column("window_index").tolist()


def test_the_models_limit_is_a_warning_also_when_nothing_is_built(project):
    project.run([row()], output={"layout": "compact"})
    message = "max_length is 4096, but the model states a limit of 512"
    with pytest.warns(chunker.ChunkerWarning, match=message):
        chunker.open(project.output, overrides={"windows.max_length": 4096})
    assert message in project.invoke("stats", "out", "--set", "windows.max_length=4096").stderr
    with pytest.warns(chunker.ChunkerWarning, match=message):
        assert project.run(windows={"max_length": 4096})["built_units"] == 0

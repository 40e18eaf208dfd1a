"""`Chunker`: the same windows and answers in memory."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import chunker
from tests.support import NUMBERS, SHORT_ROBERTA, Project, random_rows, sample_rows

QUESTIONS, CONTEXTS = ([each[name] for each in sample_rows()] for name in ("question", "context"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"))
    project.run(
        sample_rows(),
        SHORT_ROBERTA,
        input={"columns": {"id": None, "answers": None}},
        tokenizer={"special_tokens": {"additional_special_tokens": ["[ROW]"]}},
        windows={"max_length": 96, "stride": 24, "global_attention": "question", "max_question_tokens": 12},
    )
    return project


@pytest.fixture(scope="module")
def live(built):
    return chunker.Chunker.from_output(built.output)


def test_windows_and_answers_equal_those_of_a_run(built, live):
    windows = live.chunk(QUESTIONS, CONTEXTS)
    assert list(windows) == built.windows() == list(pickle.loads(pickle.dumps(windows)))
    assert (windows[-1], windows[2:4]) == (built.windows()[-1], built.windows()[2:4])
    batch = live.collator(return_tensors="np")(windows)
    start, end = np.random.default_rng(0).normal(size=(2, *batch["input_ids"].shape))
    assert live.decode(windows, start, end) == chunker.decode(built.output, start, end)


def test_one_string_goes_with_every_item_of_the_other_side(live):
    assert list(live.chunk(["a", "b"], NUMBERS)) == list(live.chunk(["a", "b"], [NUMBERS] * 2))
    assert live.decode(live.chunk([], []), [], []) == []


def test_it_is_saved_beside_a_checkpoint_and_needs_no_data(built, tmp_path):
    shutil.copytree(built.output, tmp_path / "out")
    (tmp_path / "tokenizer.json").write_text("the checkpoint's own")
    chunker.Chunker.from_output(tmp_path / "out").save(tmp_path)
    shutil.rmtree(tmp_path / "out")
    loaded = chunker.Chunker.load(tmp_path)
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert list(each.chunk(QUESTIONS, CONTEXTS)) == built.windows()
    assert (tmp_path / "tokenizer.json").read_text() == "the checkpoint's own"
    with pytest.raises(chunker.OutputError, match="no saved Chunker"):
        chunker.Chunker.load(built.folder)


def test_it_is_immutable_and_shared_between_threads(built, live):
    contexts = [each["context"] for each in random_rows(80, 200)]
    alone = chunker.Chunker.from_output(built.output)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda context: list(live.chunk("Which?", context)), contexts))
    assert results == [list(alone.chunk("Which?", context)) for context in contexts]
    with pytest.raises(AttributeError):
        live.stride = 1


@pytest.mark.parametrize(
    ("context", "message"), [(" ", "context is blank"), (None, "no context"), ("a \ud83d", "half of a surrogate pair")]
)
def test_a_bad_row_raises(live, context, message):
    with pytest.raises(chunker.DataError, match=f"pair 1: .*{message}"):
        live.chunk(["a", "b"], ["fine", context])


def test_settings_from_a_later_release_are_not_ignored(built, live, tmp_path):
    shutil.copytree(built.output, tmp_path, dirs_exist_ok=True)
    live.save(tmp_path)
    for name, open_it in (("manifest.json", chunker.Chunker.from_output), ("chunker.json", chunker.Chunker.load)):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace('"stride"', '"later": 1, "stride"'))
        with pytest.raises(chunker.OutputError, match=r"(?i)upgrade"):
            open_it(tmp_path)


def test_a_chunker_from_a_tokenizer_predicts(project):
    live = chunker.Chunker.from_tokenizer(
        project.settings["tokenizer"]["name"], overrides={"windows.max_length": 16, "windows.stride": 4}
    )
    forty = live.chunk("a", "40")[0]["input_ids"][-2]
    answers = live.predict(lambda batch: ((batch["input_ids"] == forty) * 9.0,) * 2, "Which?", [NUMBERS, "a 40"])
    assert [(answer.sample_index, answer.start) for answer in answers] == [(0, 108), (1, 2)]

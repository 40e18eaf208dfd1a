"""Every span as a label, negatives drawn anew, and several spans in an answer."""

import pickle

import numpy as np
import pytest

import chunker
from tests.support import NUMBERS, label_model, labels, random_rows, row, spans

THREE = row(NUMBERS, ("2", 2), ("4 5", 6), ("2", 2), ("40", 108), id="three")


def test_each_gives_a_window_once_for_each_distinct_span(either):
    first = either.run([THREE])
    assert (first["unused_answers"], spans(either.output)) == (1, [(2, 3), (108, 110), (108, 110)])
    assert "1 answer behind another" in either.cli("check", either.config).stdout
    each = either.run(labels={"answers": "each"})
    assert (each["unused_answers"], each["windows"]) == (0, first["windows"] + 1)
    assert labels(chunker.open(either.output))[:2] == [(0, 6, 6), (0, 8, 9)]
    assert "1 ⟦2⟧ 3 ⟦4 5⟧ 6" in either.cli("show", "out").stdout


@pytest.fixture
def windows(either):
    either.run(random_rows(20, 60))
    return chunker.open(either.output)


def places(windows):
    return list(zip(windows.column("sample_index"), windows.column("window_index"), strict=True))


def test_resampling_keeps_all_answers_and_draws_the_rest_anew(windows):
    answered, drawn = set(places(windows.select(windows.column("has_answer")))), windows.resample(2, seed=1)
    epochs = []
    for epoch in (0, 1, 0):
        drawn.set_epoch(epoch)
        epochs.append(set(places(drawn)))
        assert (len(drawn), len(epochs[-1]), answered < epochs[-1]) == (3 * len(answered), len(drawn), True)
        assert places(pickle.loads(pickle.dumps(drawn))) == places(drawn)
    assert epochs[0] == epochs[2] != epochs[1]
    assert set(places(windows.resample(2, seed=2))) != epochs[0]
    assert len(windows.resample(1000)) == len(windows)


def ids(batches):
    return [batch["input_ids"].tolist() for batch in batches]


def test_batches_are_indexable_and_resume(windows):
    options = {"shuffle": True, "return_tensors": "np"}
    epoch, later = (chunker.batches(windows.resample(), 4, epoch=n, **options) for n in (0, 1))
    assert ids([epoch[2], epoch[-1]]) == [ids(epoch)[2], ids(epoch)[-1]]
    assert ids(epoch) != ids(later)
    resumed = chunker.batches(windows.resample(), 4, start_step=3, **options)
    assert ids(resumed) == ids(epoch)[3:]
    resumed.set_epoch(1)
    assert ids(resumed) == ids(later)


def test_the_rank_comes_from_the_launcher(windows, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    found, told = (chunker.batches(windows, 4, rank=r, world_size=2, return_tensors="np") for r in ("auto", 1))
    assert ids(found) == ids(told)


def peaks(starts, ends, width=16):
    return [np.array([[values.get(at, 0.0) for at in range(width)]]) for values in (starts, ends)]


def test_a_span_never_starts_in_one_answer_and_ends_in_another(project):
    project.run([row("1 2 3 4 5 6 7 8 9 10", id="a", n=7)], input={"keep": "n"})
    (answer,) = chunker.decode(project.output, *peaks({0: 5, 6: 10, 11: 9}, {0: 5, 7: 9, 12: 10}))
    assert sorted(span.text for span in answer.spans) == ["2 3", "7 8"]
    assert (answer.question, answer.document_id, answer.kept) == ("Which one?", None, {"n": 7})


@pytest.mark.parametrize("n_best", [1, 20, 100])
@pytest.mark.parametrize("edges", [7, 40])
def test_an_answer_with_many_strong_edges_hides_no_other(project, n_best, edges):
    words = [str(number) for number in range(100)]
    project.run([row(" ".join(words))], windows={"max_length": 128})
    starts = {0: 2, 100: 6} | {5 + n: 10 - n / 100 for n in range(edges)}
    ends = {0: 2, 101: 6} | {4 + 2 * edges - n: 10 - n / 100 for n in range(edges)}
    (answer,) = chunker.decode(
        project.output, *(each - 5 * (each == 0) for each in peaks(starts, ends, 128)), n_best=n_best
    )
    assert [(span.text, span.score) for span in answer.spans] == [(" ".join(words[: 2 * edges]), 20), ("95 96", 12)]


@pytest.mark.parametrize(
    ("starts", "ends", "expected"),
    [
        ({10: 10}, {12: 10, 20: 9}, ["5 6 7"]),
        ({5: 9, 10: 10}, {12: 10}, ["5 6 7"]),
        ({10: 10, 18: 3}, {12: 10, 20: 9}, ["5 6 7", "13 14 15"]),
    ],
)
def test_an_answers_second_end_or_start_makes_no_span_alone(project, starts, ends, expected):
    project.run([row(" ".join(map(str, range(100))))], windows={"max_length": 128})
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 1, 128))
    (answer,) = chunker.decode(project.output, *(noise + peaks({0: 2} | starts, {0: 2} | ends, 128)))
    assert [span.text for span in answer.spans] == expected


def test_a_window_may_hold_any_number_of_answers(project):
    project.run([row(" ".join(map(str, range(100))))], windows={"max_length": 128})
    logits = {0: 6} | dict.fromkeys(range(5, 105, 2), 10)
    (answer,) = chunker.decode(project.output, *peaks(logits, logits, 128), n_best=1)
    assert sorted(int(span.text) for span in answer.spans) == list(range(0, 100, 2))


def test_probabilities_are_over_the_context_and_cls(project):
    project.run([row("1 2")])
    start, end = peaks({0: 0, 1: 50, 5: np.log(6), 6: 0}, {0: np.log(2), 5: 0, 6: np.log(5)}, width=8)
    (answer,) = chunker.decode(project.output, start, end)
    assert (answer.text, answer.probability) == ("1 2", pytest.approx(6 / 8 * 5 / 8))
    (none,) = chunker.decode(project.output, start, end, null_threshold=-9)
    assert (none.text, none.spans, none.score, none.probability) == ("", [], none.null_score, pytest.approx(2 / 64))


def test_predict_gives_what_decode_gives_and_does_so_as_it_goes(either):
    either.run(rows := random_rows(200, 40))
    calls = []
    answers = chunker.predict(either.output, lambda batch: calls.append(1) or label_model(batch), 4, null_threshold=0)
    first = next(answers)
    assert len(calls) < 40
    (batch,) = chunker.batches(either.output, 10**6, return_tensors="np")
    assert [first, *answers] == chunker.decode(either.output, *label_model(batch), null_threshold=0)
    assert first.text == rows[0]["answers"]["text"][0]


def test_a_chunker_from_a_tokenizer_predicts(project):
    live = chunker.Chunker.from_tokenizer(
        project.settings["tokenizer"]["name"], overrides={"windows.max_length": 16, "windows.stride": 4}
    )
    forty = live.chunk("a", "40")[0]["input_ids"][-2]
    answers = live.predict(lambda batch: ((batch["input_ids"] == forty) * 9.0,) * 2, "Which?", [NUMBERS, "a 40"])
    assert [(answer.sample_index, answer.start) for answer in answers] == [(0, 108), (1, 2)]

"""Negatives drawn anew for each epoch, and batches that resume."""

import pickle

import numpy as np
import pytest

import chunker
from tests.support import random_rows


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
        assert len(drawn) == 3 * len(answered)
        assert len(epochs[-1]) == len(drawn)
        assert answered < epochs[-1]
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


def test_resampled_windows_and_their_loader_have_one_epoch(windows):
    options = {"shuffle": True, "return_tensors": "np"}
    expected = [ids(chunker.batches(windows.resample(), 4, epoch=n, **options)) for n in range(3)]
    drawn = windows.resample()
    drawn.set_epoch(1)
    loader = chunker.batches(drawn, 4, start_step=3, **options)
    assert ids(loader) == expected[1][3:]
    drawn.set_epoch(2)
    assert ids(loader) == expected[2] != expected[0]
    copy = pickle.loads(pickle.dumps(loader))
    copy.set_epoch(0)
    assert (ids(copy), ids(loader)) == (expected[0], expected[2])


def test_loaders_of_windows_that_are_not_resampled_have_their_own_epochs(windows):
    first, second = (chunker.batches(windows, 4, shuffle=True, return_tensors="np") for _ in range(2))
    before = ids(first)
    second.set_epoch(1)
    assert ids(first) == before != ids(second)


def test_a_selection_of_resampled_windows_has_an_epoch_of_its_own(windows):
    drawn = windows.resample()
    drawn.set_epoch(2)
    chosen, of_all = drawn.select(drawn.column("sample_index") < 10), places(drawn)
    before, answered = places(chosen), places(chosen.select(chosen.column("has_answer")))
    assert before == [place for place in of_all if place[0] < 10]
    chosen.set_epoch(1)
    assert places(chosen) != before
    assert len(chosen) == len(before)
    assert set(answered) < set(places(chosen))
    assert chosen.column("sample_index").max() < 10
    assert places(drawn) == of_all
    chosen.set_epoch(0)
    assert places(chosen) == before


def test_row_numbers_name_the_batchs_windows_in_each_epoch(windows):
    drawn = windows.resample()
    loader = chunker.batches(drawn, 4, epoch=1, with_rows=True, return_tensors="np")
    collator = chunker.Collator.from_output(drawn, return_tensors="np")
    for next_epoch in (2, 3):
        assert ids(collator([drawn[at] for at in rows]) for _, rows in loader) == ids(batch for batch, _ in loader)
        loader.set_epoch(next_epoch)


@pytest.mark.parametrize("target", ["span", "text"])
def test_iterating_gives_the_batches_that_indexing_gives(either, target):
    either.run(random_rows(120, 60), labels={"target": target}, windows={"global_attention": "question"})
    loader = chunker.batches(either.output, 7, shuffle=True, padding_side="left", return_tensors="np")
    assert len(loader) * 7 > 1024
    for step, batch in enumerate(loader):
        np.testing.assert_equal(batch, loader[step])

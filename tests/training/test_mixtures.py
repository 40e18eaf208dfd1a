"""`resample` within groups, and with a share for each."""

import math
import pickle
from collections import Counter

import numpy as np
import pytest

import chunker
from tests.support import NUMBERS, Project, row

ANSWER = ("1", 0)
WEIGHTS = {"long.jsonl": 1, "short.jsonl": 3}


def write_mixture(project):
    """The long file has 12 windows with an answer and 108 without. The short one has 4 and 6."""
    project.write("long.jsonl", [row(NUMBERS, ANSWER, part="long")] * 12)
    project.write("short.jsonl", [row("1 2", ANSWER, part="short")] * 4 + [row("1 2", part="short")] * 6)
    project.run(input={"path": ["long.jsonl", "short.jsonl"], "keep": "part"})
    return chunker.open(project.output)


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    return write_mixture(Project(tmp_path_factory.mktemp("mixture")))


def places(windows):
    return list(zip(windows.column("sample_index").tolist(), windows.column("window_index").tolist(), strict=True))


def sizes(windows):
    """For each part, its windows with an answer and without."""
    parts, has_answer = windows.column("part").tolist(), windows.column("has_answer").tolist()
    counts = Counter(zip(parts, has_answer, strict=True))
    return {part: (counts[part, True], counts[part, False]) for part in parts}


def repeats(windows, part, has_answer):
    """How often each such window is there, from the rarest to the most frequent."""
    is_meant = (windows.column("part") == part) & (windows.column("has_answer") == has_answer)
    return sorted(Counter(places(windows.select(is_meant))).values())


def epochs(windows, count=4):
    for epoch in range(count):
        windows.set_epoch(epoch)
        yield windows


def test_without_groups_a_seed_draws_what_it_always_has(mixture):
    drawn = mixture.resample(0.25, seed=3)
    drawn.set_epoch(2)
    chosen = drawn.select(range(2, 20))
    chosen.set_epoch(1)
    assert places(drawn.select(~drawn.column("has_answer"))) == [(0, 3), (7, 1), (9, 4), (10, 4)]
    assert places(chosen.select(~chosen.column("has_answer"))) == [(11, 5), (7, 4), (3, 7)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"long": (12, 12), "short": (4, 4)}),
        ({"negatives_per_answer": 3}, {"long": (12, 36), "short": (4, 6)}),
        ({"negatives_per_answer": 0}, {"long": (12, 0), "short": (4, 0)}),
        ({"weights": WEIGHTS}, {"long": (12, 12), "short": (36, 36)}),
        ({"weights": {"long.jsonl": 0.9, "short.jsonl": 0.1}}, {"long": (36, 36), "short": (4, 4)}),
        ({"weights": {"long.jsonl": 0, "short.jsonl": 1}}, {"short": (4, 4)}),
        ({"weights": WEIGHTS, "negatives_per_answer": 3}, {"long": (12, 36), "short": (58, 86)}),
    ],
)
def test_each_group_has_its_numbers_in_every_epoch(mixture, options, expected):
    assert [sizes(each) for each in epochs(mixture.resample(by="file", **options))] == [expected] * 4


def test_a_group_that_grows_is_repeated_evenly(mixture):
    for drawn in epochs(mixture.resample(by="part", weights={"long": 7, "short": 2})):
        assert repeats(drawn, "long", True) == [1] * 10 + [2] * 2
        assert repeats(drawn, "long", False) == [1] * 14
    drawn = mixture.resample(by="part", weights={"long": 3, "short": 2})
    assert repeats(drawn, "short", True) == [2] * 4
    assert repeats(drawn, "short", False) == [1] * 4 + [2] * 2


def test_a_draw_depends_only_on_the_seed_and_the_epoch(mixture, either):
    drawn = mixture.resample(by="file", weights=WEIGHTS)
    expected = [places(each) for each in epochs(drawn)]
    assert len(set(map(tuple, expected))) == 4
    reordered = dict(reversed(WEIGHTS.items()))
    again = write_mixture(either).resample(by="file", weights=reordered)
    assert [places(each) for each in epochs(again)] == expected
    assert [places(each) for each in epochs(pickle.loads(pickle.dumps(drawn)))] == expected
    assert places(mixture.resample(seed=1, by="file", weights=WEIGHTS)) != expected[0]


def test_a_selection_keeps_the_numbers_of_each_group(mixture):
    drawn = mixture.resample(by="file", weights=WEIGHTS)
    chosen = drawn.select(drawn.column("sample_index") % 2 == 0)
    before, first = sizes(chosen), places(chosen)
    for each in epochs(chosen):
        assert sizes(each) == before
        assert not (each.column("sample_index") % 2).any()
    assert places(chosen) != first


def test_a_selection_is_resampled_by_its_own_groups(mixture):
    some = mixture.select(mixture.column("sample_index") >= 10)
    assert sizes(some.resample(by="part", weights={"long": 1, "short": 1})) == {"long": (4, 4), "short": (4, 4)}
    short = mixture.select(mixture.column("part") == "short")
    assert sizes(short.resample(by="part", weights={"short": 1})) == {"short": (4, 4)}
    with pytest.raises(ValueError, match=r"no window has that part\. The groups are 'short'$"):
        short.resample(by="part", weights={"long": 1, "short": 1})
    assert len(mixture.select([]).resample(by="file")) == 0


def test_resampling_again_forgets_the_weights(mixture):
    assert places(mixture.resample(by="file", weights=WEIGHTS).resample()) == places(mixture.resample())


def test_small_groups_get_their_negatives_between_them(project):
    project.run([row(NUMBERS, ANSWER, part=number) for number in range(20)], input={"keep": "part"})
    drawn = chunker.open(project.output).resample(0.1, by="part")
    assert Counter(drawn.column("has_answer").tolist()) == {True: 20, False: 2}


def test_a_group_without_answers_needs_a_weight(mixture):
    windows = mixture.select((mixture.column("part") == "long") | ~mixture.column("has_answer"))
    with pytest.warns(chunker.ChunkerWarning, match="leaves out 6 negatives in 1 group without any answer: 'short'"):
        assert sizes(windows.resample(by="part")) == {"long": (12, 12)}
    assert sizes(windows.resample(by="part", weights={"long": 3, "short": 1})) == {"long": (12, 12), "short": (0, 8)}
    assert sizes(windows.resample(by="part", weights={"long": 999, "short": 1}))["short"] == (0, 1)
    with pytest.raises(ValueError, match="no group with a weight above 0 has an answer"):
        windows.resample(by="part", weights={"long": 0, "short": 1})


def test_two_weights_for_one_question_are_refused(mixture):
    question = next(mixture.passages()).question
    with pytest.raises(ValueError, match=r"names the group .* twice"):
        mixture.resample(by="question", weights={question: 1, f"{question} ": 0})


def test_weights_for_numbers_and_null(project):
    project.run([row("1 2", ANSWER, part=part) for part in (7, None, 0)], input={"keep": "part"})
    drawn = chunker.open(project.output).resample(by="part", weights={np.int64(7): np.float32(3), None: 2, 0: 1})
    assert drawn.column("part").tolist() == [7, 7, 7, None, None, 0]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"long": 1}, "names 'long', but no window has that file. The groups are 'long.jsonl', 'short.jsonl'"),
        ({"long.jsonl": 1}, "weights lacks 'short.jsonl'. Give every group one"),
        ({}, "weights lacks 'long.jsonl', 'short.jsonl'"),
        ([1, 3], "weights must be a dict with a number for each group, not a list"),
        (dict.fromkeys(WEIGHTS, 0), "no group with a weight above 0"),
        (WEIGHTS | {"long.jsonl": 1e-9}, "over 100 times as long, since it keeps every answer of 'long.jsonl'"),
        *(
            (WEIGHTS | {"long.jsonl": weight}, "the weight of 'long.jsonl' must be a number from 0 up")
            for weight in (-1, math.nan, math.inf, "2", None)
        ),
    ],
)
def test_wrong_weights(mixture, weights, message):
    with pytest.raises(ValueError, match=message):
        mixture.resample(by="file", weights=weights)


def test_weights_need_groups(mixture):
    with pytest.raises(ValueError, match="say what to group by"):
        mixture.resample(weights=WEIGHTS)

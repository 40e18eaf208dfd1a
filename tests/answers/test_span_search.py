"""The best spans of a window, and several spans in an answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chunker
from chunker.answers.span_decoder import best_spans
from tests.support import row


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


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.integers(1, 14), st.integers(1, 6), st.none() | st.integers(1, 6))
def test_the_best_spans_are_those_of_a_search_through_all(seed, width, count, longest):
    start, end = np.random.default_rng(seed).integers(-4, 5, (2, 1, width)).astype(float)
    pairs = [(i, j) for i in range(width) for j in range(i, min(i + (longest or width), width))]
    expected = sorted((start[0, i] + end[0, j] for i, j in pairs), reverse=True)[:count]
    scores, first, last = (values[0, : len(expected)] for values in best_spans(start, end, count, longest))
    assert scores.tolist() == expected == (start[0, first] + end[0, last]).tolist()
    assert set(zip(first, last, strict=True)) <= set(pairs)

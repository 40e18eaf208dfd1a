"""`decode`."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import chunker
from tests.support import (
    NUMBERS,
    SHORT_BERT,
    SHORT_MULTILINGUAL_BERT,
    SHORT_ROBERTA,
    SHORT_T5,
    SHORT_XLMR,
    decode_labels,
    label_logits,
    row,
    sample_rows,
    stacked,
)


def logits(*spans):
    """Zero, but for each span's window, first token, last token and score."""
    start, end = np.zeros((2, 11, 16))
    for window, first, last, score in spans:
        start[window, first] = end[window, last] = score / 2
    return start, end


def test_spans_are_merged_across_windows_each_once(numbers):
    long, short = chunker.decode(numbers, *logits((0, 13, 14, 8), (1, 7, 8, 10), (5, 5, 5, 9)), n_best=3)
    assert (long.sample_index, long.example_id, long.text, long.start, long.end) == (0, "long", "9 10", 16, 20)
    assert [(each.text, each.score) for each in long.candidates] == [("9 10", 10), ("31", 9), ("9", 5)]
    assert (short.example_id, [each.text for each in short.candidates]) == ("short", ["a", "a b", "b"])


def test_tokens_outside_the_context_are_masked_before_the_best_are_taken(numbers):
    start, end = logits((2, 6, 7, 1))
    start[:, :5] = end[:, :5] = start[:, 15] = end[:, 15] = 50
    assert chunker.decode(numbers, start, end, n_best=1, null_threshold=None)[0].text == "14 15"


def test_answers_can_be_limited_in_length(numbers):
    start, end = logits((0, 5, 9, 10))
    end[0, 6] = 1
    assert [chunker.decode(numbers, start, end, max_answer_tokens=n)[0].text for n in (5, 4)] == ["1 2 3 4 5", "1 2"]


def test_no_answer_needs_a_threshold_and_every_window_to_agree(numbers):
    start, end = logits((0, 5, 5, 4))
    start[:, 0], start[3, 0] = 20, 7
    plain, above, below = (chunker.decode(numbers, start, end, null_threshold=t)[0] for t in (None, 3.5, 2.5))
    assert (plain.text, plain.null_score, above.text) == ("1", 7, "1")
    assert (below.text, below.start, below.end, below.candidates[0].text) == ("", None, None, "1")


def test_text_is_sliced_from_the_context_not_joined_from_words(project):
    project.run([row("船は明日大阪に着く", ("大阪", 4))], SHORT_MULTILINGUAL_BERT)
    assert [answer.text for answer in decode_labels(project.output)] == ["大阪"]


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("name", [SHORT_BERT, SHORT_ROBERTA, SHORT_XLMR])
def test_labels_decode_to_their_answers(project, name, side):
    project.run(sample_rows(), name, windows={"max_length": 128, "stride": 48})
    for each, answer in zip(sample_rows(), decode_labels(project.output, side), strict=True):
        gold = zip(each["answers"]["text"], each["answers"]["answer_start"], strict=True)
        if answer.text:
            assert answer.text == each["context"][answer.start : answer.end]
            assert any(answer.start <= at and at + len(text) <= answer.end for text, at in gold)
        else:
            assert not each["answers"]["text"]


@pytest.mark.parametrize("side", ["right", "left"])
def test_trainers_predictions_are_taken_only_in_stored_order(numbers, side):
    def predictions(**options):
        batches = list(chunker.batches(numbers, 2, padding_side=side, return_tensors="np", **options))
        labels = [np.concatenate([batch[f"{edge}_positions"] for batch in batches]) for edge in ("start", "end")]
        start, end = map(stacked, zip(*map(label_logits, batches), strict=True))
        return SimpleNamespace(predictions=(start, end, "a third array"), label_ids=labels)

    assert [each.text for each in chunker.decode(numbers, predictions(), padding_side=side)] == ["9 10", ""]
    with pytest.raises(ValueError, match="Trainer shuffles"):
        chunker.decode(numbers, predictions(shuffle=True), padding_side=side)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((10, 16)),) * 2, "10 rows of logits for 11 windows"),
        ((np.zeros((11, 15)),) * 2, "has 15 values, but window 0 has 16 tokens"),
        ((np.zeros((11, 16)), np.zeros((11, 17))), "differ in shape"),
        (([np.zeros((11, 16))],) * 2, "extend a list, not append"),
        ((np.zeros((1, 16)), np.zeros((1, 16)), [11]), "rows must be from 0 to 10"),
        ((np.full((11, 16), np.nan),) * 2, "NaN"),
        ((np.zeros((11, 16)),), "needs start and end logits"),
    ],
)
def test_logits_that_do_not_fit_are_refused(numbers, arguments, message):
    with pytest.raises(ValueError, match=message):
        chunker.decode(numbers, *arguments)


@pytest.mark.filterwarnings("ignore:.*the model states a limit")
def test_memory_is_not_quadratic_in_the_window(project):
    project.run([row("a " * 16_000 + "b", ("b", 32_000))], windows={"max_length": 16_384})
    (batch,) = chunker.batches(project.output, return_tensors="np")
    decode = chunker.decode
    tracemalloc.start()
    (answer,) = decode(project.output, *label_logits(batch))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answer.text == "b"
    assert peak < 16_000**2 / 20


def test_dropped_windows_are_a_warning(project):
    project.run([row(NUMBERS, ("1", 0))], labels={"negatives": 0})
    with pytest.warns(chunker.ChunkerWarning, match="dropped 9 windows"):
        answers = decode_labels(project.output)
    with pytest.warns(chunker.ChunkerWarning, match="dropped 9 windows"):
        chunker.score(project.output, answers)


def test_outputs_that_cannot_be_decoded_or_scored(project):
    project.run([{"question": "a", "context": "b"}], output={"offsets": False})
    with pytest.raises(chunker.OutputError, match="has no offsets"):
        chunker.decode(project.output, [[0] * 5], [[0] * 5])
    with pytest.raises(chunker.OutputError, match="without answers"):
        chunker.score(project.output, [])


def test_logits_for_only_some_of_a_samples_windows_are_a_warning(numbers):
    with pytest.warns(chunker.ChunkerWarning, match="8 more windows without logits"):
        assert len(chunker.decode(numbers, *np.zeros((2, 2, 16)), rows=[3, 1])) == 1


def test_no_answer_without_a_cls_token_and_with_the_context_first(project):
    project.run([row("one two"), row("one two", ("two", 4)), row("one")], SHORT_T5, windows={"question_first": False})
    assert [answer.text for answer in decode_labels(project.output)] == ["", "two", ""]


def test_nan_at_the_cls_token_and_bare_texts_are_refused(project):
    project.run([row("a b")])
    start, end = label_logits(next(iter(chunker.batches(project.output, return_tensors="np"))))
    start[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        chunker.decode(project.output, start, end)
    with pytest.raises(ValueError, match="must be a file, Answers"):
        chunker.score(project.output, ["Bergen"])

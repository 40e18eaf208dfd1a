"""Exact match and F1 of decoded answers, as SQuAD defines them."""

from dataclasses import replace

import pytest

import chunker
from tests.support import decode_labels, row


def scored(project, golds, texts):
    context = "The cat, a big dog."
    rows = [row(context, *((text, context.index(text)) for text in gold)) for gold in golds]
    project.run([*rows, row(" ")], input={"on_bad_row": "skip"})
    answers = [replace(answer, text=text) for answer, text in zip(decode_labels(project.output), texts, strict=True)]
    return chunker.score(project.output, reversed(answers))


def test_squad_1_scores(project):
    figures = scored(project, [["The cat,"], ["cat", "big dog"], ["dog"], ["dog"]], ["CAT", "a dog", "cat", ""])
    assert figures == pytest.approx({"exact_match": 25, "f1": 100 * (1 + 2 / 3) / 4, "samples": 4, "rejected": 1})


def test_squad_2_scores(project):
    figures = scored(project, [[], [], ["big dog"], ["cat"]], ["", "cat", "dog", ""])
    assert (figures["exact_match"], figures["f1"]) == pytest.approx((25, 100 * (1 + 2 / 3) / 4))
    assert (figures["unanswerable_exact_match"], figures["answerable_f1"]) == pytest.approx((50, 100 / 3))


def test_samples_without_an_answer_count_as_wrong(numbers):
    with pytest.warns(chunker.ChunkerWarning, match="no answer was given for 1 sample"):
        assert chunker.score(numbers, decode_labels(numbers)[:1])["exact_match"] == 50


@pytest.mark.parametrize(
    ("change", "message"), [({"example_id": "x"}, "another output's"), ({"text": "x"}, "two different")]
)
def test_answers_that_do_not_belong_are_refused(numbers, change, message):
    answers = decode_labels(numbers)
    with pytest.raises(ValueError, match=message):
        chunker.score(numbers, [*answers, replace(answers[0], **change)])

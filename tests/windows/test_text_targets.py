"""Answers that a model writes."""

import numpy as np
import pytest

import chunker
from tests.reference import plain_tokenizer
from tests.support import FERRY, NUMBERS, SHORT_FLAN, row

TEXT = {"target": "text"}


def targets(project):
    decode = plain_tokenizer(SHORT_FLAN).decode
    return [decode(window["labels"]) for window in chunker.open(project.output)]


def test_which_windows_get_the_answer(either):
    rows = [row(FERRY, ("at night", 54)), row(FERRY, ("Yes indeed it did", None)), row("No.")]
    settings = TEXT | {"no_answer_text": "none", "max_target_tokens": 3}
    summary = either.run(
        rows, SHORT_FLAN, windows={"template": "{question} in {context}", "max_length": 18}, labels=settings
    )
    assert targets(either) == ["none", "at night", "Yes indeed", "Yes indeed", "none"]
    assert [summary[name] for name in ("free_answers", "cut_targets", "dropped_answers")] == [1, 1, 0]
    assert "answer 'at night'" in either.invoke("show", "out").stdout
    for arguments in (["check", either.config], ["stats", "out"]):
        assert "1 answer without a place" in either.invoke(*arguments).stdout


OSLO = f"Oslo and Oslo {NUMBERS} OSLO"


@pytest.mark.parametrize("labels", [{}, {"misaligned": "reject"}, {"answers": "each"}])
def test_a_target_without_an_offset_goes_to_the_windows_that_hold_it(either, labels):
    summary = either.run([row(OSLO, ("Oslo", None))], SHORT_FLAN, labels=TEXT | labels)
    assert targets(either) == ["Oslo", *[""] * (summary["windows"] - 2), "Oslo"]
    counts = {"answers": 1, "free_answers": 0, "lost_answers": 0, "unused_answers": 0}
    assert {name: summary[name] for name in counts} == counts
    assert chunker.score(either.output, {"0": "Oslo"}, spans=True, per_sample=True)["per_sample"][0]["gold"] == ["Oslo"]
    assert either.invoke_json("verify", "out")["ok"]
    assert either.run(windows={"max_windows": 1})["lost_answers"] == 0


@pytest.mark.parametrize("text", ["no", "No"])
@pytest.mark.parametrize(("context", "free"), [(f"There is no {NUMBERS}", 0), (f"Head north {NUMBERS}", 1)])
def test_only_a_text_that_is_nowhere_is_free_whatever_its_case(project, text, context, free):
    summary = project.run([row(context, (text, None))], SHORT_FLAN, labels=TEXT)
    assert summary["free_answers"] == free
    assert targets(project) == [text, *[text * free] * (summary["windows"] - 1)]


@pytest.mark.parametrize(("text", "starts"), [("Oslo.", [0]), ('"ann\'s boat"', [9]), ("5", [28])])
def test_punctuation_neither_hides_a_target_nor_makes_one(project, text, starts):
    project.run([row("Oslo has Ann’s boat, 3.5 or 5 m", (text, None))], labels=TEXT)
    assert [answer["start"] for answer in project.invoke_json("show", "out")["answers"]] == starts
    assert project.invoke_json("verify", "out")["ok"]


@pytest.mark.filterwarnings("ignore:.*(unknown token|cannot write)")
@pytest.mark.parametrize(
    ("context", "text", "start"),
    [
        ("Rows 12,15,19", "15", 8),
        ("In 1990,1991", "1990", 3),
        ("It is 5kg", "5", 6),
        ("Он в Бергене", "Берген", 5),
        ("To Oslo", "Oslo?", 3),
        ("To Oslo-Bergen", "Oslo–Bergen", 3),
        ("A café", "Cafe\u0301", 2),
        ("A cafe\u0301", "Café", 2),
        ("Row 150", "15", None),
        ("Два года", "да", None),
        ("It is construed", "True", None),
    ],
)
def test_a_target_that_is_written_a_little_otherwise_is_not_free(project, context, text, start):
    summary = project.run([row(context, (text, None))], labels=TEXT, windows={"max_length": 64})
    assert [answer["start"] for answer in project.invoke_json("show", "out")["answers"]] == [start]
    assert summary["free_answers"] == (start is None)
    assert project.invoke_json("verify", "out")["ok"]


def test_a_target_at_a_wrong_offset(project):
    summary = project.run([row(OSLO, ("Oslo", 90))], SHORT_FLAN, labels=TEXT)
    assert (summary["free_answers"], summary["answer_windows"]) == (0, 2)
    with pytest.raises(
        chunker.DataError, match=r"not at its offset, and labels\.misaligned is reject.*means .none.\.\n"
    ):
        project.run(labels={"misaligned": "reject"})


def test_targets_that_the_tokenizer_cannot_write_are_counted_and_shown(either):
    rows = [row("It is so", (text, None)) for text in ("<5 ppm", "Tromsø", "Yes")]
    with pytest.warns(chunker.ChunkerWarning, match="cannot write 2 text targets"):
        assert either.run(rows, SHORT_FLAN, labels=TEXT)["unknown_targets"] == 2
    assert "answer '<unk>5 ppm'" in either.invoke("show", "out").stdout
    assert "'Tromsø' becomes 'Troms<unk>'" in either.invoke("check", either.config).stdout


@pytest.mark.parametrize("side", ["right", "left"])
def test_labels_and_the_global_mask_are_padded_together(either, side):
    either.run([row("a", ("a", 0)), row("b c", ("b c", 0))], windows={"global_attention": "cls"}, labels=TEXT)
    options = {"padding_side": side, "return_tensors": "np"}
    collator, windows = chunker.Collator.from_output(either.output, **options), list(chunker.open(either.output))
    as_arrays = [{name: np.array(value) for name, value in window.items()} for window in windows]
    for batch in (collator(windows), collator(as_arrays), *chunker.batches(either.output, **options)):
        assert batch["labels"].tolist() == [[101, 1037, 102, -100], [101, 1038, 1039, 102]]
        assert batch["global_attention_mask"][0, 0 if side == "left" else -1] == -1


def test_there_are_no_logits_to_decode(project):
    project.run([row("a", ("a", 0))], labels=TEXT)
    with pytest.raises(chunker.OutputError, match="Use predict"):
        chunker.decode(project.output, [[0]], [[0]])
    assert chunker.score(project.output, {"0": "a"})["samples"] == 1

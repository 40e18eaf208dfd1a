"""Answers as tools and people write them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chunker
from chunker.inputs.answers import UnreadableError, parse_answers
from chunker.inputs.fields import has_column, lookup
from chunker.inputs.placing import Context, place, place_plain
from tests.support import FERRY, SAILING, row, spans

ASKED = {"question": "Where to?"}
PAIR = ASKED | {"context": FERRY}
SPAN = {"start": 47, "end": 53}


def test_skipping_is_not_advised_when_most_rows_are_bad(project):
    project.configure([row("a", ("z", 0))] * 3 + [row()])
    for command in ("run", "check"):
        done = project.invoke(command, project.config, code=1)
        assert "Most rows are bad" in done.stdout + done.stderr
        assert ": skip" not in done.stdout + done.stderr


@pytest.mark.parametrize("answers", [{"start": 47, "end": 99}, [53, 47, "X"], SPAN | {"text": "Oslo"}])
def test_a_span_that_does_not_fit_is_a_bad_row(project, answers):
    with pytest.raises(chunker.DataError, match="cannot be placed"):
        project.run([PAIR | {"answers": answers}])


keys = st.sampled_from(["text", "string", "answer_start", "answer_end", "start", "end", "start_token", "0", "a.b", "*"])
leaves = st.none() | st.booleans() | st.floats() | st.integers(-3, 70) | st.integers()
leaves |= st.sampled_from(["Bergen", " noon", "", "47", "53.0", "(47, 53)", "[", "{}", "null"]) | st.text(max_size=4)
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=3))
cells = values | values.map(json.dumps) | values.map(repr)
units = st.sampled_from(["characters", "utf16", "bytes", "words"])


@settings(max_examples=250)
@given(cells, st.none() | cells, st.none() | cells, units, st.booleans())
def test_any_cell_gives_true_spans_or_a_reason(cell, starts, ends, unit, repair):
    context = f"\U0001f6a2 é\r\n{FERRY}"
    try:
        answers = parse_answers(cell, starts, ends, context)
    except UnreadableError:
        return
    for text, _, start, end, note, *_ in (place(answer, Context(context), unit, repair) for answer in answers):
        assert note if start is None else context[start:end] == text.strip() != ""


@given(
    st.integers(0, 12),
    st.integers(1, 3),
    units,
    st.sampled_from([list, repr, lambda span: dict(zip(SPAN, span, strict=True))]),
)
def test_a_span_is_found_in_every_unit(first, count, unit, write):
    words = f"\U0001f6a2 é {FERRY}".split(" ")
    context, before, text = " ".join(words), " ".join([*words[:first], ""]), " ".join(words[first : first + count])
    size = {"characters": len, "utf16": lambda s: len(s.encode("utf-16-le")) // 2, "bytes": lambda s: len(s.encode())}
    span = (first, first + count) if unit == "words" else (size[unit](before), size[unit](before + text))
    (answer,) = parse_answers([write(span)] if write is list else write(span), None, None, context)
    assert place(answer, Context(context), unit, True)[2:5] == (len(before), len(before + text), None)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(-1, 70), st.integers(0, 9)), max_size=3))
def test_the_shortcut_for_plain_answers_agrees_with_the_grammar(places):
    context = f"{FERRY} 10.0"
    cell = {"text": [context[at : at + size] for at, size in places], "answer_start": [at for at, _ in places]}
    slow = [place(answer, Context(context), "characters", True) for answer in parse_answers(cell, None, None, context)]
    assert place_plain(cell, context) in (None, slow)


@settings(max_examples=200)
@given(st.dictionaries(keys, values, max_size=3), st.lists(keys | st.text(max_size=2), min_size=1, max_size=4))
def test_any_path_can_be_looked_up(record, steps):
    path = ".".join(steps)
    assert has_column(record, path) or lookup(record, path) is None or set(lookup(record, path)) == {None}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (PAIR | {"answer_start": 47, "answer_end": 47}, "is empty"),
        (PAIR | {"answer_start": None, "answer_end": 53}, "has no start"),
    ],
)
def test_half_a_span_is_not_taken_for_no_answer(project, row, message):
    with pytest.raises(chunker.DataError, match=message):
        project.run([row])


def test_a_skipped_task_is_not_taken_for_no_answer(project):
    skipped = PAIR | {"annotations": [{"was_cancelled": True, "result": []}]}
    with pytest.raises(chunker.DataError, match="it was skipped"):
        project.run([skipped], input={"columns": {"answers": "annotations.*.result.*.value"}})


def test_ends_that_are_one_short_are_a_warning(project):
    with pytest.warns(chunker.ChunkerWarning, match="most answers start or end inside a token"):
        project.run([PAIR | {"answer_start": 47, "answer_end": 52}])


def test_what_lies_beside_a_text_and_its_start_does_no_harm(project):
    rows = [PAIR | {"answers": {"text": "Bergen", "answer_start": 47, "answer_end": "n/a", "blob": b"\xff"}}]
    assert spans(chunker.run(project.config, overrides={"windows.max_length": 64}, data=rows)["output"]) == [(47, 53)]


@pytest.mark.parametrize(
    "answers",
    [
        *([[29, "Bergen"]], [["Bergen", 29]], [["29", "Bergen"]], [[29.0, "Bergen"]], '[[29, "Bergen"]]'),
        *([29, "Bergen"], [["Bergen", 29, 35]], [["29", "35", "Bergen"]], [["Bergen", [29, 35]]]),
        *([[29, "Bergen", "Pier"]], [["Pier", "Bergen", 29, 35]], [[29, 35, "Bergen", "Pier"]]),
    ],
)
def test_an_offset_beside_its_text_is_no_answer(project, answers):
    summary = project.run([ASKED | {"context": f"{SAILING} Pier 29.", "answers": answers}], windows={"max_length": 64})
    assert (spans(project.output), summary["answers"]) == ([(29, 35)], 1)


@pytest.mark.parametrize("answers", [["29", "Bergen"], [["Bergen", 1990]]])
def test_a_number_beside_a_text_that_is_not_there_is_an_answer(project, answers):
    with pytest.warns(chunker.ChunkerWarning, match="most answers needed repair"):
        assert project.run([ASKED | {"context": "Bergen: 29, 1990", "answers": answers}])["answers"] == 2

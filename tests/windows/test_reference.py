"""Runs give the windows of `tests/reference.py`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.awkward_text import fragments
from tests.reference import reference_output
from tests.support import BERT, GPT2, MODERNBERT, ROBERTA, T5, XLMR, row, sample_rows


@st.composite
def rows(draw):
    context = draw(st.lists(fragments, max_size=60).map("".join))
    edges = st.integers(0, len(context))
    spans = [sorted(pair) for pair in draw(st.lists(st.tuples(edges, edges), max_size=3))]
    question = draw(st.lists(fragments, min_size=1, max_size=3).map("".join))
    return row(context, *((context[start:end], start) for start, end in spans), question=question)


@pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")
@pytest.mark.parametrize("name", [BERT, ROBERTA, T5])
def test_runs_give_the_reference_windows(project, name):
    @settings(max_examples=12)
    @given(st.lists(rows(), min_size=15, max_size=15), st.integers(14, 40), st.integers(0, 6), st.booleans())
    def agree(batch, max_length, stride, question_first):
        batch = [row("good"), *batch]
        windows = {"max_length": max_length, "stride": stride, "question_first": question_first}
        found = project.chunk(
            batch, name, windows=windows, input={"on_bad_row": "skip"}, output={"token_type_ids": True}
        )
        assert found == reference_output(name, batch, **windows)

    agree()


@pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")
@pytest.mark.parametrize("question_first", [True, False])
@pytest.mark.parametrize("name", [BERT, ROBERTA, XLMR, GPT2, T5, MODERNBERT])
def test_sample_data_follows_the_rules(project, name, question_first):
    settings = {"max_length": 96, "stride": 24, "question_first": question_first}
    windows = project.chunk(sample_rows(), name, windows=settings, output={"token_type_ids": True})
    assert windows == reference_output(name, sample_rows(), **settings)

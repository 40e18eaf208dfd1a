"""The compact layout gives the windows of the stored one."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chunker
from tests.support import (
    NUMBERS,
    SHORT_BERT,
    SHORT_MULTILINGUAL_BERT,
    SHORT_ROBERTA,
    SHORT_T5,
    USUAL_WINDOWS,
    read_table,
    row,
    sample_rows,
    slow,
)

COMPACT = {"layout": "compact"}
read_time_settings = st.fixed_dictionaries(
    {
        "windows.max_length": st.integers(36, 200),
        "windows.stride": st.integers(0, 12),
        "windows.question_first": st.booleans(),
        "windows.max_question_tokens": st.none() | st.integers(1, 8),
        "windows.max_windows": st.none() | st.integers(1, 4),
        "windows.global_attention": st.sampled_from(["none", "cls", "question"]),
        "windows.template": st.sampled_from([None, None, "text: {context} asked: {question}!"]),
        "labels.negatives": st.sampled_from([1, 0.4]),
        "labels.partial": st.sampled_from(["negative", "drop"]),
        "labels.seed": st.integers(0, 3),
        "labels.answers": st.sampled_from(["first", "each"]),
    }
)


@pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")  # which ones depends on what Hypothesis draws
@pytest.mark.parametrize(
    ("name", "target"),
    [(SHORT_BERT, "span"), slow(SHORT_ROBERTA, "span"), slow(SHORT_MULTILINGUAL_BERT, "span"), slow(SHORT_T5, "text")],
)
def test_compact_windows_equal_stored_ones_in_every_column(project, name, target):
    rows = [
        *sample_rows(),
        row(" "),
        row(NUMBERS, ("10", 18), ("11 12", 21), ("40", 108)),
        row("x" * 99 + " " * 300 + "y"),
    ]
    random.Random(0).shuffle(rows)
    project.configure(input={"keep": ["title"], "on_bad_row": "skip"}, labels={"target": target})
    project.run(rows, name, windows=USUAL_WINDOWS, output=COMPACT | {"path": "compact"})

    @settings(max_examples=10)
    @given(read_time_settings)
    def agree(overrides):
        chunker.run(
            project.config, overrides=overrides | {"output": {"layout": "windows", "path": str(project.output)}}
        )
        windows, stored = chunker.open(project.folder / "compact", overrides=overrides), read_table(project.output)
        assert windows.to_dataset().data.table.equals(stored)
        assert list(windows) == list(chunker.open(project.output)) == stored.drop_columns("offset_mapping").to_pylist()

    agree()

"""Rows that come from Python, not from a file."""

import datasets
import pandas as pd
import pyarrow as pa
import pytest

import chunker
from tests.support import random_rows, row, sample_rows, snapshot, windows_of


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
@pytest.mark.parametrize(
    "make", [iter, pa.Table.from_pylist, pd.DataFrame, datasets.Dataset.from_list], ids=lambda make: make.__qualname__
)
def test_rows_from_python(either, make):
    either.run(sample_rows(), input={"keep": "title"}, windows={"max_length": 96})
    expected = windows_of(either.output)
    (either.folder / "in.jsonl").unlink()
    chunker.run(either.config, data=make(sample_rows()))
    assert windows_of(either.output) == expected
    assert chunker.run(either.config, data=make(sample_rows()))["built_units"] == 0


def test_a_generator_is_read_once_for_all_shares_and_its_failure_changes_nothing(project):
    def failing():
        yield row()
        raise KeyError("mine")

    project.configure(splits={"a": {"share": 0.5}, "b": {"share": 0.5}})
    assert chunker.run(project.config, data=iter(random_rows(40, 5)))["samples"] == 40
    before = {name: data for name, data in snapshot(project.output).items() if ".chunker" not in name}
    with pytest.raises(KeyError, match="mine"):
        chunker.run(project.config, data=failing())
    assert snapshot(project.output).items() >= before.items()


def test_an_iterator_cannot_be_read_in_two_ways(project):
    project.configure(splits={"a": {"share": 0.5}, "b": {"share": 0.5, "input": {"keep": "id"}}})
    with pytest.raises(chunker.ConfigError, match="can be read once"):
        chunker.run(project.config, data=iter(random_rows(40, 5)))

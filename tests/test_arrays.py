"""Conversions that take the place of Arrow's own."""

import pyarrow as pa
import pytest

from chunker.arrays import is_valid


@pytest.mark.parametrize("values", [[], [None] * 5, ["a"] * 5, ["a", None, None] * 7])
@pytest.mark.parametrize("start", [0, 1, 9])
def test_nulls_are_those_that_arrow_sees(values, start):
    array = pa.array(values, pa.string())[start:]
    assert is_valid(array).tolist() == array.is_valid().to_pylist()

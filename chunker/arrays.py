"""Ragged index arithmetic, and passage between NumPy and Arrow.

Arrow arrays are built from and read as buffers, because `pa.array` and `to_numpy` import pandas, which takes as long
as a small run.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


def bounds_of(lengths: ArrayLike) -> Array:
    """Where each run starts when runs of these lengths lie end to end, and where the last one ends."""
    lengths = np.asarray(lengths)
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=bounds[1:], dtype=np.int64)
    return bounds


def ranges(starts: Array | int, lengths: Array) -> Array:
    """`range(start, start + length)` for each pair, end to end."""
    bounds = bounds_of(lengths)
    index = np.repeat(starts - bounds[:-1], lengths)
    index += np.arange(len(index))
    return index


def slices(weights: Array, limit: int) -> Iterator[slice]:
    """Consecutive slices that each weigh at most `limit`, or hold a single item."""
    bounds, start = bounds_of(weights), 0
    while start < len(weights):
        stop = max(int(np.searchsorted(bounds, bounds[start] + limit, "right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop


def bitmap(flags: ArrayLike) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.asarray(flags, bool), bitorder="little"))


def to_arrow(values: Array) -> pa.Array:
    data = bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])


def to_numpy(array: pa.Array) -> Array:
    """A view of signed integers, or a copy of booleans. Nulls are not looked at."""
    stop, data = array.offset + len(array), array.buffers()[1] or b""
    if pa.types.is_boolean(array.type):
        return np.unpackbits(np.frombuffer(data, np.uint8), count=stop, bitorder="little")[array.offset :].view(bool)
    return np.frombuffer(data, f"i{array.type.byte_width}", stop)[array.offset :]


def column_to_numpy(column: pa.ChunkedArray) -> Array:
    return np.concatenate([to_numpy(chunk) for chunk in column.chunks or [pa.nulls(0, column.type)]])


def offset_pairs(offset_mapping: pa.Array) -> tuple[Array, Array]:
    """The pairs of all windows end to end, and where each window's start among them."""
    return to_numpy(offset_mapping.values.values).reshape(-1, 2), to_numpy(offset_mapping.offsets)


def list_array(bounds: Array, values: pa.Array, valid: pa.Buffer | None = None) -> pa.Array:
    buffers = [valid, pa.py_buffer(bounds.astype(np.int32))]
    return pa.Array.from_buffers(pa.list_(values.type), len(bounds) - 1, buffers, children=[values])


def from_values(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """`pa.array` for the types that JSON has."""
    present = [value is not None for value in values]
    valid = None if all(present) else bitmap(present)
    if pa.types.is_null(kind):
        return pa.nulls(len(values))
    if pa.types.is_list(kind):
        lists = [value or () for value in values]
        items = from_values(list(chain.from_iterable(lists)), kind.value_type)
        return list_array(bounds_of([len(each) for each in lists]), items, valid)
    if pa.types.is_struct(kind):
        fields = [from_values([(value or {}).get(field.name) for value in values], field.type) for field in kind]
        return pa.Array.from_buffers(kind, len(values), [valid], children=fields)
    if pa.types.is_string(kind):
        texts = [(value or "").encode() for value in values]
        data = [bounds_of([len(text) for text in texts]).astype(np.int32), b"".join(texts)]
        return pa.Array.from_buffers(kind, len(values), [valid, *map(pa.py_buffer, data)])
    dtype = "bool" if pa.types.is_boolean(kind) else "float64" if pa.types.is_floating(kind) else "int64"
    if dtype == "float64" and any(isinstance(value, int) and float(value) != value for value in values):
        raise OverflowError("an integer would be rounded")
    plain = to_arrow(np.array([value or 0 for value in values], dtype))
    array = pa.Array.from_buffers(plain.type, len(values), [valid, plain.buffers()[1]])
    return array if array.type == kind else array.cast(kind)

"""Ragged index arithmetic, and conversions between NumPy, Arrow and PyTorch.

Arrow arrays are built from and read as buffers, because `pa.array` and `to_numpy` import pandas, which takes as long
as a small run.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


class Ragged(NamedTuple):
    """Rows of different lengths, end to end."""

    values: Array
    lengths: Array

    @classmethod
    def of(cls, rows: Sequence[Array]) -> "Ragged":
        return cls(np.concatenate(rows), np.array([len(row) for row in rows]))

    def split(self, bounds: list[int]) -> list["Ragged"]:
        """Split into groups of rows, each from one bound to the next."""
        edges = bounds_of(self.lengths)
        return [Ragged(self.values[edges[a] : edges[b]], self.lengths[a:b]) for a, b in pairwise(bounds)]

    def beginnings(self, lengths: Array) -> list[Array]:
        """Return the first `lengths[i]` values of each row `i`."""
        starts = bounds_of(self.lengths)[:-1]
        return [self.values[a:b] for a, b in zip(starts.tolist(), (starts + lengths).tolist(), strict=True)]

    def tolist(self) -> list[list[Any]]:
        return [self.values[start:stop].tolist() for start, stop in pairwise(bounds_of(self.lengths).tolist())]


def bounds_of(lengths: ArrayLike) -> Array:
    """Return where runs of these lengths start, and where the last one ends: [2, 0, 3] gives [0, 2, 2, 5]."""
    lengths = np.asarray(lengths)
    bounds = np.empty(len(lengths) + 1, np.int64)
    bounds[0] = 0
    np.cumsum(lengths, out=bounds[1:], dtype=np.int64)
    return bounds


def ranges(starts: Array | int, lengths: Array) -> Array:
    """Join a range for each start and length: [10, 20] and [2, 3] give [10, 11, 20, 21, 22]."""
    bounds = bounds_of(lengths)
    index = np.repeat(starts - bounds[:-1], lengths)
    index += np.arange(len(index))
    return index


def run_numbers(bounds: Array) -> Array:
    """Return the run in which each item lies: the bounds [0, 2, 2, 5] give [0, 0, 2, 2, 2]."""
    # For very short runs, this is twice as fast as `np.repeat`.
    ended = np.bincount(bounds[1:], minlength=1)[:-1]
    return np.cumsum(ended, out=ended)


def slices(weights: Array, limit: int) -> Iterator[slice]:
    """Yield consecutive slices that each weigh at most `limit`, or hold a single item."""
    bounds = bounds_of(weights)
    start = 0
    while start < len(weights):
        fitting = int(np.searchsorted(bounds, bounds[start] + limit, "right")) - 1
        stop = max(fitting, start + 1)
        yield slice(start, stop)
        start = stop


def in_groups(values: Array, size: int) -> list[Array]:
    """Split into consecutive arrays of this size. The last may be shorter."""
    return [values[at : at + size] for at in range(0, len(values), size)]


def run_starts(values: Array) -> Array:
    """Tell for each value whether it differs from the one before it."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def run_bounds(values: Array) -> Array:
    """Return where runs of equal values start, and where the last one ends: [7, 7, 4] gives [0, 2, 3]."""
    return np.append(np.flatnonzero(run_starts(values)), len(values))


def pair_keys(high: Array, low: Array) -> Array:
    """Pack each pair into one number that sorts by `high`, then `low`. `divmod(key, 1 << 32)` unpacks it."""
    keys: Array = (high.astype(np.int64) << 32) + low
    return keys


def count_distinct(numbers: Array) -> int:
    """Count the distinct ones among small numbers from 0 up, many times as fast as `np.unique` does."""
    return int(np.count_nonzero(np.bincount(numbers)))


def narrowed(numbers: Array) -> Array:
    """Convert to the narrowest signed type that holds the numbers."""
    lowest = int(numbers.min(initial=0))
    highest = int(numbers.max(initial=0))
    return numbers.astype(np.min_scalar_type(min(lowest, -1 - highest)))  # a negative number asks for a signed type


def seeded_fractions(seed: int, *keys: Array) -> Array:
    """Return numbers in [0, 1) that depend only on the seed and the keys, which SplitMix64 mixes in one by one."""
    state: Array = np.zeros(len(keys[0]), np.uint64)
    for key in (np.array([seed], np.uint64), *keys):
        state = state + key.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)) / 2.0**53


def bitmap(flags: ArrayLike) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.asarray(flags, bool), bitorder="little"))


def to_arrow(values: Array, valid: Array | None = None) -> pa.Array:
    data = bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_validity(valid), data])


def to_numpy(array: pa.Array) -> Array:
    """Return a view of integers, or a copy of booleans. A null gives whatever its place holds."""
    stop = array.offset + len(array)
    data = array.buffers()[1] or b""
    if pa.types.is_boolean(array.type):
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=stop, bitorder="little")
        return bits[array.offset :].view(bool)
    kind = "u" if pa.types.is_unsigned_integer(array.type) else "i"
    return np.frombuffer(data, f"{kind}{array.type.byte_width}", stop)[array.offset :]


def is_valid(array: pa.Array) -> Array:
    """Tell which values are not null. The array's own method imports `pyarrow.compute`, which is slow."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return to_numpy(pa.Array.from_buffers(pa.bool_(), len(array), [None, array.buffers()[0]], offset=array.offset))


def column_to_numpy(column: pa.ChunkedArray) -> Array:
    return np.concatenate([to_numpy(chunk) for chunk in column.chunks or [pa.nulls(0, column.type)]])


def list_array(lengths: ArrayLike, values: pa.Array) -> pa.Array:
    bounds = bounds_of(lengths).astype(np.int32)
    return pa.Array.from_buffers(
        pa.list_(values.type), len(bounds) - 1, [None, pa.py_buffer(bounds)], children=[values]
    )


def bytes_array(values: Sequence[bytes], kind: pa.DataType, valid: Array | None = None) -> pa.Array:
    bounds = bounds_of(np.fromiter(map(len, values), np.int64, len(values))).astype(np.int32)
    data = pa.py_buffer(b"".join(values))
    return pa.Array.from_buffers(kind, len(values), [_validity(valid), pa.py_buffer(bounds), data])


def text_array(texts: Sequence[str | None]) -> pa.Array:
    missing = texts.count(None)
    if not missing:
        return bytes_array(list(map(str.encode, texts)), pa.string())  # type: ignore[arg-type]
    if missing == len(texts):
        return pa.nulls(len(texts), pa.string())
    valid = np.array([text is not None for text in texts], bool)
    return bytes_array([text.encode() if text else b"" for text in texts], pa.string(), valid)


def text_bytes(texts: pa.Array) -> list[bytes]:
    return list(texts.view(pa.binary()).to_pylist())


def slices_from(arrays: Sequence[Any] | Mapping[int, Any], which: Array, starts: Array, stops: Array) -> list[Any]:
    """Return `arrays[which[i]][starts[i]:stops[i]]` for each `i`."""
    places = zip(which.tolist(), starts.tolist(), stops.tolist(), strict=True)
    return [arrays[number][start:stop] for number, start, stop in places]


def take_from(take: Callable[[int, pa.Array], Any], part: Array, row: Array) -> Any:
    """Gather row `row[i]` of part `part[i]` for each `i`. `take` gives rows of one part, as an Arrow array or table."""
    if not len(part):
        return take(0, to_arrow(row))
    order = np.argsort(part, kind="stable")
    groups = np.split(order, run_bounds(part[order])[1:-1])
    taken = [take(int(part[group[0]]), to_arrow(row[group])) for group in groups]
    if len(taken) == 1:
        return taken[0]
    joined = pa.concat_tables(taken) if isinstance(taken[0], pa.Table) else pa.concat_arrays(taken)
    is_in_order = (np.diff(part) >= 0).all()
    return joined if is_in_order else joined.take(to_arrow(np.argsort(order)))


def _validity(valid: Array | None) -> pa.Buffer | None:
    return None if valid is None or valid.all() else bitmap(valid)


def as_array(value: Any) -> Array:
    if hasattr(value, "detach"):  # a tensor, known without importing PyTorch
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()  # NumPy has no bfloat16
    return np.asarray(value)


def as_tensors(batch: dict[str, Array]) -> dict[str, Any]:
    try:
        import torch
    except ImportError:
        raise ImportError('return_tensors="pt" needs PyTorch. Install it, or pass return_tensors="np".') from None
    return {name: torch.from_numpy(values) for name, values in batch.items()}

"""Ragged index arithmetic, and passage between NumPy and Arrow.

Arrow arrays are built from and read as buffers, because `pa.array` and `to_numpy` import pandas, which takes as long
as a small run.
"""

from collections.abc import Callable, Iterator, Sequence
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
        """Into the rows from each bound to the next."""
        edges = bounds_of(self.lengths)
        return [Ragged(self.values[edges[a] : edges[b]], self.lengths[a:b]) for a, b in pairwise(bounds)]

    def beginnings(self, lengths: Array) -> list[Array]:
        """That much of each row."""
        starts = bounds_of(self.lengths)[:-1]
        return [self.values[a:b] for a, b in zip(starts.tolist(), (starts + lengths).tolist(), strict=True)]

    def tolist(self) -> list[list[Any]]:
        return [self.values[start:stop].tolist() for start, stop in pairwise(bounds_of(self.lengths).tolist())]


def bounds_of(lengths: ArrayLike) -> Array:
    """Where each run starts when runs of these lengths lie end to end, and where the last one ends."""
    lengths = np.asarray(lengths)
    bounds = np.empty(len(lengths) + 1, np.int64)
    bounds[0] = 0
    np.cumsum(lengths, out=bounds[1:], dtype=np.int64)
    return bounds


def ranges(starts: Array | int, lengths: Array) -> Array:
    """`range(start, start + length)` for each pair, end to end."""
    bounds = bounds_of(lengths)
    index = np.repeat(starts - bounds[:-1], lengths)
    index += np.arange(len(index))
    return index


def run_numbers(bounds: Array) -> Array:
    """The run in which each item lies. For very short runs, this is twice as fast as `np.repeat`."""
    ended = np.bincount(bounds[1:], minlength=1)[:-1]
    return np.cumsum(ended, out=ended)


def slices(weights: Array, limit: int) -> Iterator[slice]:
    """Consecutive slices that each weigh at most `limit`, or hold a single item."""
    bounds, start = bounds_of(weights), 0
    while start < len(weights):
        stop = max(int(np.searchsorted(bounds, bounds[start] + limit, "right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop


def in_parts(values: Array, size: int) -> list[Array]:
    """Consecutive parts of that size. The last may be shorter."""
    return [values[at : at + size] for at in range(0, len(values), size)]


def run_starts(values: Array) -> Array:
    """Whether each value differs from the one before it."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def run_bounds(values: Array) -> Array:
    """Where each run of equal values starts, and where the last one ends."""
    return np.append(np.flatnonzero(run_starts(values)), len(values))


def pair_keys(high: Array, low: Array) -> Array:
    """One number for each pair, which sorts by `high` and then by `low`. `divmod(key, 1 << 32)` gives the pair."""
    keys: Array = (high.astype(np.int64) << 32) + low
    return keys


def count_distinct(numbers: Array) -> int:
    """For small numbers from 0 up, where this is many times as fast as `np.unique`."""
    return int(np.count_nonzero(np.bincount(numbers)))


def narrowed(numbers: Array) -> Array:
    """In the narrowest signed type that holds them."""
    return numbers.astype(np.min_scalar_type(min(int(numbers.min(initial=0)), -1 - int(numbers.max(initial=0)))))


def seeded_fractions(seed: int, *keys: Array) -> Array:
    """Numbers in [0, 1) that depend on the seed and the keys alone: SplitMix64's finalizer, fed one after another."""
    state: Array = np.zeros(len(keys[0]), np.uint64)
    for part in (np.array([seed], np.uint64), *keys):
        state = state + part.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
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
    """A view of integers, or a copy of booleans. Nulls are not looked at."""
    stop, data = array.offset + len(array), array.buffers()[1] or b""
    if pa.types.is_boolean(array.type):
        return np.unpackbits(np.frombuffer(data, np.uint8), count=stop, bitorder="little")[array.offset :].view(bool)
    kind = "u" if pa.types.is_unsigned_integer(array.type) else "i"
    return np.frombuffer(data, f"{kind}{array.type.byte_width}", stop)[array.offset :]


def column_to_numpy(column: pa.ChunkedArray) -> Array:
    return np.concatenate([to_numpy(chunk) for chunk in column.chunks or [pa.nulls(0, column.type)]])


def list_array(lengths: ArrayLike, values: pa.Array) -> pa.Array:
    bounds, kind = bounds_of(lengths).astype(np.int32), pa.list_(values.type)
    return pa.Array.from_buffers(kind, len(bounds) - 1, [None, pa.py_buffer(bounds)], children=[values])


def bytes_array(values: Sequence[bytes], kind: pa.DataType, valid: Array | None = None) -> pa.Array:
    bounds = bounds_of(np.fromiter(map(len, values), np.int64, len(values))).astype(np.int32)
    return pa.Array.from_buffers(kind, len(values), [_validity(valid), *map(pa.py_buffer, (bounds, b"".join(values)))])


def text_array(texts: Sequence[str | None]) -> pa.Array:
    if not (missing := texts.count(None)):
        return bytes_array(list(map(str.encode, texts)), pa.string())  # type: ignore[arg-type]
    if missing == len(texts):
        return pa.nulls(len(texts), pa.string())
    valid = np.array([text is not None for text in texts], bool)
    return bytes_array([text.encode() if text else b"" for text in texts], pa.string(), valid)


def text_bytes(texts: pa.Array) -> list[bytes]:
    """The UTF-8 of each, as it is stored."""
    return list(texts.view(pa.binary()).to_pylist())


def take_from(take: Callable[[int, pa.Array], Any], part: Array, row: Array) -> Any:
    """The given row of each given part. `take` gives some rows of one part, as an Arrow array or table."""
    order = np.argsort(part, kind="stable")
    groups = np.split(order, run_bounds(part[order])[1:-1])
    taken = [take(int(part[group[0]]) if len(group) else 0, to_arrow(row[group])) for group in groups]
    if len(taken) == 1:
        return taken[0]
    joined = pa.concat_tables(taken) if isinstance(taken[0], pa.Table) else pa.concat_arrays(taken)
    return joined if (np.diff(part) >= 0).all() else joined.take(to_arrow(np.argsort(order)))


def _validity(valid: Array | None) -> pa.Buffer | None:
    return None if valid is None or valid.all() else bitmap(valid)


# To and from PyTorch, which is imported only when its tensors are asked for.


def as_array(value: Any) -> Array:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()  # NumPy has no bfloat16
    return np.asarray(value)


def as_tensors(batch: dict[str, Array]) -> dict[str, Any]:
    try:
        import torch
    except ImportError:
        raise ImportError('return_tensors="pt" needs PyTorch. Install it, or pass return_tensors="np".') from None
    return {name: torch.from_numpy(values) for name, values in batch.items()}

"""Padded batches straight from the mapped shards, with no Python object per token."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bounds_of, column_to_numpy, to_numpy
from chunker.loading.collator import (
    LABEL_COLUMNS,
    TOKEN_COLUMNS,
    Collator,
    PaddingMode,
    Side,
    TensorKind,
    check_positive,
    pad,
)
from chunker.loading.sampling import batch_rows
from chunker.store.output import OutputPath, open_output


class _Batches:
    def __init__(self, table: pa.Table, lengths: Array, rows: list[Array], collator: Collator, with_rows: bool) -> None:
        self._lengths, self._rows, self._collator, self._with_rows = lengths, rows, collator, with_rows
        self._chunk_bounds = bounds_of([len(chunk) for chunk in table["input_ids"].chunks])
        self._token_bounds = bounds_of(lengths)
        self._tokens = {
            name: [to_numpy(chunk.values) for chunk in table[name].chunks]
            for name in TOKEN_COLUMNS
            if name in table.column_names
        }
        self._labels = {name: column_to_numpy(table[name]) for name in LABEL_COLUMNS if name in table.column_names}

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        for rows in self._rows:
            chunks = np.searchsorted(self._chunk_bounds, rows, "right") - 1
            starts = self._token_bounds[rows] - self._token_bounds[self._chunk_bounds[chunks]]
            places = list(zip(chunks.tolist(), starts.tolist(), (starts + self._lengths[rows]).tolist(), strict=True))
            tokens = {
                name: [values[at][start:end] for at, start, end in places] for name, values in self._tokens.items()
            }
            batch = pad(self._collator, tokens, {name: values[rows] for name, values in self._labels.items()})
            yield (batch, rows.copy()) if self._with_rows else batch


def batches(
    output: OutputPath,
    batch_size: int = 32,
    *,
    shuffle: bool = False,
    seed: int = 0,
    epoch: int = 0,
    group_by_length: bool = False,
    rank: int = 0,
    world_size: int = 1,
    drop_last: bool = False,
    with_rows: bool = False,
    split: str | None = None,
    padding: PaddingMode = "longest",
    max_length: int | None = None,
    pad_to_multiple_of: int | None = None,
    padding_side: Side = "right",
    return_tensors: TensorKind = "pt",
) -> _Batches:
    """One epoch of padded batches, as an iterable with a `len`. The order depends on `seed` and `epoch` alone.

    Every rank gets the same number of batches. With `with_rows`, each item is `(batch, rows)`, for `decode`.
    """
    check_positive(batch_size=batch_size, world_size=world_size)
    if not 0 <= rank < world_size:
        raise ValueError(f"rank must be from 0 to world_size - 1, but rank={rank} and world_size={world_size}")
    opened = open_output(output, split)
    collator = Collator.from_output(
        opened.folder, padding, max_length, pad_to_multiple_of, padding_side, return_tensors
    )
    table = opened.windows()
    lengths = column_to_numpy(table["length"])
    random = np.random.default_rng([seed, epoch]) if shuffle else None
    rows = batch_rows(lengths, batch_size, random, group_by_length, world_size, drop_last)
    return _Batches(table, lengths, rows[rank::world_size], collator, with_rows)

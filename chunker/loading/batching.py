"""Padded batches straight from the mapped shards, with no Python object per token."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from chunker.arrays import Array
from chunker.loading.collator import LABEL_COLUMNS, Collator, PaddingMode, Side, TensorKind, check_positive, pad
from chunker.loading.epoch import SharedEpoch
from chunker.loading.order import batch_rows
from chunker.loading.windows import OutputOrWindows, Windows, as_windows, selection_of
from chunker.windows.source import WindowSource


def padded_batch(source: WindowSource, rows: Array, collator: Collator) -> dict[str, Any]:
    tokens = {name: source.tokens(name, rows) for name in source.token_columns}
    labels = {name: source.numbers(name)[rows] for name in LABEL_COLUMNS if name in source.number_columns}
    return pad(collator, tokens, labels)


@dataclass
class _Batches:
    windows: Windows
    collator: Collator
    batch_size: int
    seed: int | None  # None keeps the stored order
    group_by_length: bool
    rank: int
    world_size: int
    drop_last: bool
    with_rows: bool
    start: tuple[int, int]  # an epoch, and the steps of it to leave out
    epoch: SharedEpoch
    _order: tuple[object, list[Array]] | None = None

    def set_epoch(self, epoch: int) -> None:
        """Go on to this epoch's order and, for resampled windows, its negatives."""
        self.epoch.set(epoch)
        self.windows.set_epoch(epoch)

    def _steps(self) -> list[Array]:
        """The rows of each of this rank's batches."""
        selection, epoch = selection_of(self.windows), self.epoch.get()
        if not self._order or self._order[0] != (selection, epoch):
            lengths = selection.source.numbers("length")[selection.rows]
            random = None if self.seed is None else np.random.default_rng([self.seed, epoch])
            rows = batch_rows(lengths, self.batch_size, random, self.group_by_length, self.world_size, self.drop_last)
            skipped = self.start[1] if epoch == self.start[0] else 0
            self._order = (selection, epoch), rows[self.rank :: self.world_size][skipped:]
        return self._order[1]

    def __len__(self) -> int:
        return len(self._steps())

    def __getitem__(self, step: int) -> Any:
        rows, selection = self._steps()[step], selection_of(self.windows)
        batch = padded_batch(selection.source, selection.rows[rows], self.collator)
        return (batch, rows.copy()) if self.with_rows else batch

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_order": None}


def batches(
    output: OutputOrWindows,
    batch_size: int = 32,
    *,
    shuffle: bool = False,
    seed: int = 0,
    epoch: int | None = None,
    start_step: int = 0,
    group_by_length: bool = False,
    rank: int | Literal["auto"] = 0,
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
    """One epoch of padded batches, with a `len`, indexing and `set_epoch`. The order depends on `seed` and `epoch`.

    Every rank gets the same number of batches. With `with_rows`, each item is `(batch, rows)`, for `decode`.
    """
    if rank == "auto":
        rank, world_size = _distributed_rank()
    check_positive(batch_size=batch_size, world_size=world_size)
    if isinstance(rank, str) or not 0 <= rank < world_size:
        raise ValueError(f'rank must be "auto" or from 0 to world_size - 1, but {rank=} and {world_size=}')
    if start_step < 0:
        raise ValueError(f"start_step counts from 0, so it cannot be {start_step}")
    windows = as_windows(output, split)
    if epoch is not None:
        windows.set_epoch(epoch)
    return _Batches(
        windows,
        Collator.from_output(windows, padding, max_length, pad_to_multiple_of, padding_side, return_tensors),
        batch_size,
        seed if shuffle else None,
        group_by_length,
        rank,
        world_size,
        drop_last,
        with_rows,
        start=(epoch or 0, start_step),
        epoch=SharedEpoch(epoch or 0),
    )


def _distributed_rank() -> tuple[int, int]:
    """From `torch.distributed`, or before that is set up, from the variables that torchrun sets for it."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

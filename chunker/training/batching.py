"""Padded batches straight from the mapped shards, with no Python object per token."""

import operator
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from chunker.arrays import Array
from chunker.errors import check_positive
from chunker.training.collator import Collator, PaddingMode, Side, TensorKind, padded_batches
from chunker.training.selection import Selection, SharedEpoch
from chunker.training.windows import OutputOrWindows, open, selection_of

# Lengths are sorted within this many steps: enough to save most padding, few enough to keep batches random.
_GROUPED_STEPS = 50
_WINDOWS_AT_ONCE = 512


@dataclass(frozen=True)
class Order:
    """Which windows go into which batch. A step is one batch on each rank."""

    batch_size: int
    seed: int | None  # None keeps the stored order
    group_by_length: bool
    rank: int = 0
    world_size: int = 1
    drop_last: bool = False

    def steps(self, windows: int, lengths: Callable[[], Array], epoch: int) -> list[Array]:
        """Return the rows of each of this rank's batches. Every rank gets as many batches."""
        random = None if self.seed is None else np.random.default_rng([self.seed, epoch])
        order = random.permutation(windows) if random else np.arange(windows)
        step = self.batch_size * self.world_size
        if self.drop_last:
            order = order[: windows - windows % step]
        if self.group_by_length:
            groups = np.arange(len(order)) // (step * _GROUPED_STEPS)
            order = order[np.lexsort((-lengths()[order], groups))]
        rows = self._rank_batches(order)
        if random and self.group_by_length:
            return [rows[at] for at in random.permutation(len(rows))]
        return rows

    def _rank_batches(self, order: Array) -> list[Array]:
        step = self.batch_size * self.world_size
        full_steps, left = divmod(len(order), step)
        # The last step shares what is left among the ranks. If that is too little, the step before it is shared too.
        last_steps = 1 if left else 0
        if 0 < left < self.world_size and full_steps:
            full_steps -= 1
            last_steps = 2
        rows = list(order[: full_steps * step].reshape(-1, self.batch_size)[self.rank :: self.world_size])
        if last_steps:
            tail = order[full_steps * step :]
            last_batches = last_steps * self.world_size
            tail = np.resize(tail, max(len(tail), last_batches))  # repeats only if a rank would get nothing
            rows += np.array_split(tail, last_batches)[self.rank :: self.world_size]
        return rows


class _Batches:
    def __init__(
        self, of: Selection, collator: Collator, order: Order, epoch: int | None, start_step: int, with_rows: bool
    ) -> None:
        self._selection = of
        self._collator = collator
        self._order = order
        self._with_rows = with_rows
        self._epoch = of.epoch or SharedEpoch(0)  # that of resampled windows, so that row numbers are theirs
        if epoch is not None:
            self._epoch.set(epoch)
        self._skipped = {self._epoch.get(): start_step}  # steps by epoch; later epochs are whole
        self._latest: tuple[int, list[Array]] | None = None  # an epoch, and its steps

    def set_epoch(self, epoch: int) -> None:
        """Go on to this epoch's order and, for resampled windows, its negatives."""
        self._epoch.set(epoch)

    def _steps(self) -> list[Array]:
        """Return the rows of each batch that this rank has left in this epoch."""
        epoch = self._epoch.get()
        if not self._latest or self._latest[0] != epoch:
            steps = self._order.steps(len(self._selection.rows), lambda: self._selection.numbers("length"), epoch)
            self._latest = epoch, steps[self._skipped.get(epoch, 0) :]
        return self._latest[1]

    def __len__(self) -> int:
        return len(self._steps())

    def __getitem__(self, step: int) -> Any:
        return next(self._batches([self._steps()[operator.index(step)]]))

    def __iter__(self) -> Iterator[Any]:
        steps = self._steps()
        at_once = max(_WINDOWS_AT_ONCE // self._order.batch_size, 1)
        for at in range(0, len(steps), at_once):
            yield from self._batches(steps[at : at + at_once])

    def _batches(self, steps: list[Array]) -> Iterator[Any]:
        among = self._selection.rows
        padded = padded_batches(self._collator, self._selection.source, [among[rows] for rows in steps])
        for batch, rows in zip(padded, steps, strict=True):
            yield (batch, rows.copy()) if self._with_rows else batch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}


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
    """Return one epoch of padded batches, with `len`, indexing and `set_epoch`. `seed` and `epoch` set the order.

    Every rank gets the same number of batches. With `with_rows`, each item is `(batch, rows)`, for `decode`.
    """
    if rank == "auto":
        rank, world_size = _distributed_rank()
    check_positive(batch_size=batch_size, world_size=world_size)
    if isinstance(rank, str) or not 0 <= rank < world_size:
        raise ValueError(f'rank must be "auto" or from 0 to world_size - 1, but {rank=} and {world_size=}')
    if start_step < 0:
        raise ValueError(f"start_step counts from 0, so it cannot be {start_step}")
    windows = open(output, split=split)
    collator = Collator.from_output(windows, padding, max_length, pad_to_multiple_of, padding_side, return_tensors)
    order = Order(batch_size, seed if shuffle else None, group_by_length, rank, world_size, drop_last)
    return _Batches(selection_of(windows), collator, order, epoch, start_step, with_rows)


def _distributed_rank() -> tuple[int, int]:
    """Get the rank and world size from `torch.distributed`, or before its set-up from torchrun's variables."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

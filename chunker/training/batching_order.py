"""Which windows go into which batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chunker.arrays import Array

# Lengths are sorted within this many steps: enough to save most padding, few enough to keep batches random.
_GROUPED_STEPS = 50


@dataclass(frozen=True)
class Order:
    batch_size: int
    seed: int | None  # None keeps the stored order
    group_by_length: bool
    rank: int = 0
    world_size: int = 1
    drop_last: bool = False

    def steps(self, windows: int, lengths: Callable[[], Array], epoch: int) -> list[Array]:
        """The rows of each of this rank's batches. Every rank gets as many."""
        random = None if self.seed is None else np.random.default_rng([self.seed, epoch])
        order = random.permutation(windows) if random else np.arange(windows)
        step = self.batch_size * self.world_size
        if self.drop_last:
            order = order[: windows - windows % step]
        if self.group_by_length:
            groups = np.arange(len(order)) // (step * _GROUPED_STEPS)
            order = order[np.lexsort((-lengths()[order], groups))]

        full_steps, left = divmod(len(order), step)
        # The last step shares what is left among the ranks. If that is too little, the step before it is shared too.
        last_steps = 1 if left else 0
        if 0 < left < self.world_size and full_steps:
            full_steps, last_steps = full_steps - 1, 2
        rows = list(order[: full_steps * step].reshape(-1, self.batch_size)[self.rank :: self.world_size])
        if last_steps:
            tail, parts = order[full_steps * step :], last_steps * self.world_size
            tail = np.resize(tail, max(len(tail), parts))  # repeats only if a rank would get nothing
            rows += np.array_split(tail, parts)[self.rank :: self.world_size]
        return [rows[at] for at in random.permutation(len(rows))] if random and self.group_by_length else rows

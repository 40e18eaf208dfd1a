"""Which windows go into which batch."""

import numpy as np

from chunker.arrays import Array

# Lengths are sorted within this many steps: enough to save most padding, few enough to keep batches random.
_GROUPED_STEPS = 50


def batch_rows(
    lengths: Array,
    batch_size: int,
    random: np.random.Generator | None,
    group_by_length: bool,
    world_size: int = 1,
    drop_last: bool = False,
) -> list[Array]:
    """The batches of all ranks, taking turns. Their number is a multiple of `world_size`."""
    order = random.permutation(len(lengths)) if random else np.arange(len(lengths))
    step = batch_size * world_size
    if drop_last:
        order = order[: len(order) - len(order) % step]
    if group_by_length:
        groups = np.arange(len(order)) // (step * _GROUPED_STEPS)
        order = order[np.lexsort((-lengths[order], groups))]

    full_steps, left = divmod(len(order), step)
    # The last step shares what is left among the ranks. If that is too little, the step before it is shared too.
    last_steps = 1 if left else 0
    if 0 < left < world_size and full_steps:
        full_steps, last_steps = full_steps - 1, 2
    rows = list(order[: full_steps * step].reshape(-1, batch_size))
    if last_steps:
        tail, parts = order[full_steps * step :], last_steps * world_size
        rows += np.array_split(
            np.resize(tail, max(len(tail), parts)), parts
        )  # repeats only if a rank would get nothing
    if random and group_by_length:
        steps = random.permutation(len(rows) // world_size)
        rows = [rows[number * world_size + rank] for number in steps for rank in range(world_size)]
    return rows

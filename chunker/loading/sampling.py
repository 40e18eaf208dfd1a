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

    whole = len(order) // step
    left = len(order) - whole * step
    # The last step shares what is left among the ranks. If that is too little, it shares with the step before.
    shared = 0 if not left else 2 if left < world_size and whole else 1
    whole -= shared == 2
    tail = order[whole * step :]
    tail = np.resize(tail, max(len(tail), shared * world_size))  # repeats only if a rank would get nothing
    rows = [
        *order[: whole * step].reshape(-1, batch_size),
        *(np.array_split(tail, shared * world_size) if shared else ()),
    ]
    if random and group_by_length:
        steps = random.permutation(len(rows) // world_size)
        rows = [rows[number * world_size + rank] for number in steps for rank in range(world_size)]
    return rows

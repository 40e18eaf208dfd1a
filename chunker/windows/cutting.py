"""Which of a context's tokens each window holds. Nothing else assumes that windows are a constant step apart."""

from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, ranges
from chunker.config.schema import WindowSettings


class Cuts(NamedTuple):
    """One entry a window. Within a context, neither the first nor the last token ever moves back."""

    sample: Array  # its row in the unit
    window_index: Array
    first: Array  # the window holds the context's tokens [first, first + size)
    size: Array


def cut_contexts(lengths: Array, room: Array, settings: WindowSettings) -> Cuts:
    """`lengths` and `room` are in tokens, with one entry a row. A context without tokens gets no window."""
    step = np.maximum(room - settings.stride, 1)
    per_row = np.where(lengths > 0, 1 + np.maximum(-((room - lengths) // step), 0), 0).clip(0, settings.max_windows)
    row, window_index = np.repeat(np.arange(len(per_row)), per_row), ranges(0, per_row)
    first = window_index * step[row]
    return Cuts(row, window_index, first, np.minimum(room[row], lengths[row] - first))

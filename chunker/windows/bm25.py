"""BM25 with a weight for each term, for the windows of many samples at once.

A sample's windows are scored among themselves. Terms and places are numbers, whatever they stand for.
"""

from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, bounds_of, pair_keys, ranges, slices

_K1 = 1.2
_B = 0.75
# Scores are scaled and rounded, so that equal scores are equal on any machine and in any order of terms.
SCORE_SCALE = 1e9
_COUNTS_AT_ONCE = 1 << 16  # so few stay in the processor's cache


class Queries(NamedTuple):
    """What the samples look for. Each array has an entry for each distinct term of each sample, sample by sample."""

    sample: Array
    term: Array
    weight: Array


class Stretches(NamedTuple):
    """Windows, sample by sample. Each holds the places [start, stop), and neither edge moves back within a sample."""

    sample: Array
    start: Array
    stop: Array
    size: Array  # in tokens


def bm25_scores(terms: Array, places: Array, queries: Queries, windows: Stretches) -> Array:
    """Score each window. The text has `terms[i]` at `places[i]`."""
    per_sample = np.bincount(windows.sample, minlength=queries.sample.max(initial=0) + 1)
    is_needed = per_sample[queries.sample] > 1  # a lone window needs no score
    sample, term, weight = (values[is_needed] for values in queries)
    is_sought = np.isin(terms, term, kind="table")
    occurrences = np.sort(pair_keys(terms[is_sought], places[is_sought]))

    bounds = bounds_of(per_sample)
    first = occurrences.searchsorted(pair_keys(term, windows.start[bounds[sample]]))
    found = occurrences.searchsorted(pair_keys(term, windows.stop[bounds[sample + 1] - 1])) - first
    occurring = np.flatnonzero(found)

    average_size = np.bincount(windows.sample, windows.size)[windows.sample] / per_sample[windows.sample]
    damping = _K1 * (1 - _B + _B * windows.size / average_size)
    scores = np.zeros(len(windows.sample))
    for part in slices(found[occurring] + per_sample[sample[occurring]], _COUNTS_AT_ONCE):
        batch = occurring[part]
        own = slice(bounds[sample[batch[0]]], bounds[sample[batch[-1]] + 1])
        own_windows = Stretches._make(values[own] for values in windows)
        own_places = occurrences[ranges(first[batch], found[batch])] & 0xFFFFFFFF
        entry, window, times = _count_in_windows(sample[batch], found[batch], own_places, own_windows)
        holding = np.bincount(entry, minlength=len(batch))
        rarity = np.log(1 + (per_sample[sample[batch]] - holding + 0.5) / (holding + 0.5))
        worth = SCORE_SCALE * rarity * weight[batch]
        gains = np.rint(worth[entry] * times * (_K1 + 1) / (times + damping[own][window]))
        scores[own] += np.bincount(window, gains, len(own_windows.sample))
    return scores


def _count_in_windows(sample: Array, found: Array, places: Array, windows: Stretches) -> tuple[Array, Array, Array]:
    """Count terms in their samples' windows. Entry `i` is a term of `sample[i]`, at the next `found[i]` of `places`.

    Return the entry, the window and the count, wherever that is not 0.
    """
    first_window = windows.sample.searchsorted(sample)
    # A table has a cell for each entry in each window of its sample.
    cell_bounds = bounds_of(windows.sample.searchsorted(sample, "right") - first_window)
    shift = cell_bounds[:-1] - first_window  # from a window to its cell

    # The windows that hold a place are consecutive, so the count rises at the first and falls after the last.
    keys = pair_keys(np.repeat(sample, found), places)
    shifts = np.repeat(shift, found)
    rises = shifts + pair_keys(windows.sample, windows.stop).searchsorted(keys, "right")
    falls = shifts + pair_keys(windows.sample, windows.start).searchsorted(keys, "right")
    size = cell_bounds[-1] + 1
    table = np.cumsum(np.bincount(rises, minlength=size) - np.bincount(falls, minlength=size))

    cells = np.flatnonzero(table > 0)
    entry = np.repeat(np.arange(len(sample)), np.diff(cells.searchsorted(cell_bounds)))
    return entry, cells - shift[entry], table[cells]

"""Lengths in a few round bins."""

from typing import Any

import numpy as np

from chunker.arrays import Array

_BINS = 8


def distribution(values: Array) -> dict[str, Any] | None:
    """Bins double in width if the values have a long tail, and are even otherwise. Both ends are inclusive."""
    if not len(values):
        return None
    low, high, median = int(values.min()), int(values.max()), int(np.median(values))
    if high > 8 * max(median, 1):
        tops = [1 << power for power in range(max(low - 1, 0).bit_length(), (high - 1).bit_length() + 1)]
    else:
        width = 1 << ((high - low) // _BINS).bit_length()
        tops = list(range(-(-low // width) * width, high + width, width))
    counts = np.bincount(np.searchsorted(tops, values), minlength=len(tops)).tolist()
    starts = [low, *(top + 1 for top in tops)]
    return {
        "min": low,
        "median": median,
        "p95": int(np.percentile(values, 95, method="higher")),
        "max": high,
        "mean": round(float(values.mean()), 2),
        "bins": [{"from": a, "to": min(b, high), "count": n} for a, b, n in zip(starts, tops, counts, strict=False)],
    }

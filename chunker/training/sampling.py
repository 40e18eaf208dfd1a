"""Which windows `resample` draws in an epoch."""

from typing import NamedTuple

import numpy as np

from chunker.arrays import Array
from chunker.windows.source import WindowSource


class Sampling(NamedTuple):
    negatives_per_answer: float
    seed: int
    selected: Array | None = None  # the rows that `select` took of a draw, which are those of epoch 0

    def rows(self, source: WindowSource, among: Array, epoch: int) -> Array:
        random = np.random.default_rng([self.seed, epoch])
        taken = source.numbers("has_answer", among)
        negatives = np.flatnonzero(~taken)
        if self.selected is None:
            wanted = min(round(self.negatives_per_answer * int(taken.sum())), len(negatives))
            taken[random.choice(negatives, wanted, replace=False)] = True
            return among[taken]
        rows = self.selected.copy()
        if epoch:  # only from the same samples, since a selection may keep training from evaluation
            others = among[negatives]
            others = others[np.isin(source.numbers("sample_index", others), source.numbers("sample_index", rows))]
            places = np.flatnonzero(~source.numbers("has_answer", rows))
            rows[places] = random.choice(others, len(places), replace=len(places) > len(others))
        return rows

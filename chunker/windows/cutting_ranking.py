"""`windows.top_k`: each sample's windows, ranked by BM25 against its question, with token ids for words."""

import numpy as np

from chunker.arrays import Array, bounds_of, pair_keys, ranges, run_starts, slices
from chunker.windows.samples import Samples

_K1, _B = 1.2, 0.75
# A term adds a whole number of these parts, so that equal scores are equal on any machine and in any order of terms.
_PARTS_OF_ONE = 1e9
_COUNTS_AT_ONCE = 1 << 16  # of a term in a window; so few stay in the processor's cache


class Ranker:
    """For the samples of one unit, whose tokens are among `ids`."""

    def __init__(self, samples: Samples, ids: Array) -> None:
        context_at, length = samples.array("context_at"), samples.array("question_length")
        context_end = context_at + samples.array("context_length")
        asked = ids[ranges(samples.array("question_at"), length)]
        start, stop = context_at.min(initial=len(ids)), context_end.max(initial=0)
        places = start + np.flatnonzero(np.isin(ids[start:stop], asked, kind="table"))
        self._context_at, self._occurrences = context_at, np.sort(pair_keys(ids[places], places))
        # A sample's terms are the distinct tokens of its question that its context has.
        keys = np.sort(pair_keys(np.repeat(np.arange(len(samples)), length), asked))
        sample, term = np.divmod(keys[run_starts(keys)], 1 << 32)
        occurs = self._count(term, context_at[sample], context_end[sample]) > 0
        self._sample, self._term = sample[occurs], term[occurs]

    def _count(self, term: Array, start: Array, stop: Array) -> Array:
        """How often each term is among the tokens [start, stop) of the unit."""
        low, high = (self._occurrences.searchsorted(pair_keys(term, place)) for place in (start, stop))
        return np.asarray(high - low)

    def ranks(self, sample: Array, first: Array, size: Array) -> Array:
        """Of these windows, which are in order. A sample's best has 0, and ties go to the earlier."""
        per_sample = np.bincount(sample, minlength=len(self._context_at))
        order, ranks = np.lexsort([-self._scores(sample, first, size, per_sample), sample]), np.empty_like(sample)
        ranks[order] = ranges(0, per_sample)
        return ranks

    def _scores(self, sample: Array, first: Array, size: Array, per_sample: Array) -> Array:
        bounds, scores = bounds_of(per_sample), np.zeros(len(sample))
        start = self._context_at[sample] + first
        stop, average_size = start + size, np.bincount(sample, size)[sample] / per_sample[sample]
        damping = _K1 * (1 - _B + _B * size / average_size)
        (useful,) = (per_sample[self._sample] > 1).nonzero()
        for part in slices(per_sample[self._sample[useful]], _COUNTS_AT_ONCE):
            owner, term = self._sample[useful[part]], self._term[useful[part]]
            # From here on, there is one entry for each term in each window of its sample.
            windows = per_sample[owner]
            window = ranges(bounds[owner], windows)
            times = self._count(np.repeat(term, windows), start[window], stop[window])
            holding = np.add.reduceat(times > 0, bounds_of(windows)[:-1])
            rarity = np.repeat(np.log(1 + (windows - holding + 0.5) / (holding + 0.5)), windows)
            np.add.at(scores, window, np.rint(_PARTS_OF_ONE * rarity * times * (_K1 + 1) / (times + damping[window])))
        return scores

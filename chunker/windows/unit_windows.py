"""One unit's windows at one setting. No token is copied, so a setting is cheap to try."""

from functools import cached_property

import numpy as np

from chunker.arrays import Array, seeded_fractions
from chunker.config.schema import Config, Labels
from chunker.windows.cutting import Cuts
from chunker.windows.cutting_room import Room
from chunker.windows.unit_windows_labelling import PART_OF_ANSWER, Labelling


class UnitWindows:
    """`cuts` and `label` have one entry for each window that `top_k` keeps, also for those that `labels` drops."""

    def __init__(self, room: Room, all_cuts: Cuts, config: Config) -> None:
        self.samples, self.room, self.all_cuts, self.config = room.samples, room, all_cuts, config
        top_k, each = config.windows.top_k, config.labels.answers == "each"
        cuts = all_cuts.take(all_cuts.rank < top_k) if top_k else all_cuts
        labelling = Labelling(room.samples, room.good, cuts, each)
        self.cuts, self.label = cuts.take(labelling.window) if each else cuts, labelling.label
        self.lost_answers, self.unused_answers = labelling.lost_answers, labelling.unused_answers
        self.outranked_windows = len(all_cuts.first) - len(cuts.first)

    @cached_property
    def remaining(self) -> Array:
        sample_index, is_partial = self.samples.sample_index[self.cuts.sample], self.label == PART_OF_ANSWER
        return remains(self.config.labels, sample_index, self.cuts.window_index, self.label >= 0, is_partial)

    @property
    def lengths(self) -> Array:
        lengths: Array = self.cuts.size + self.room.around_context[self.cuts.sample]
        if self.room.setup.target.appends_answer:
            of_answers = np.append(self.samples.answer_array("target_length"), len(self.room.setup.spec.no_answer_ids))
            lengths += of_answers[self.label.clip(-1)]
        return lengths

    def count_unfinished(self) -> int:
        """The good samples whose windows `max_windows` stops before their context ends."""
        return int(self.room.good.sum() - self.all_cuts.is_last.sum())


def remains(labels: Labels, sample_index: Array, window_index: Array, has_answer: Array, is_partial: Array) -> Array:
    """Which of these windows `labels.negatives` and `labels.partial` keep."""
    remaining: Array = ~(is_partial & (labels.partial == "drop"))
    if labels.negatives < 1:
        remaining &= has_answer | (seeded_fractions(labels.seed, sample_index, window_index) < labels.negatives)
    return remaining

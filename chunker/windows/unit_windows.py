"""One unit's windows at one setting. No token is copied, so a setting is cheap to try."""

from functools import cached_property

from chunker.arrays import Array, count_distinct, seeded_fractions
from chunker.config.schema import Config, Labels
from chunker.encoding.spec import TokenizerSpec
from chunker.windows.cutting import Cuts, cut_contexts
from chunker.windows.labelling import PART_OF_ANSWER, Labelling
from chunker.windows.room import Room
from chunker.windows.samples import Samples


class UnitWindows:
    """Its own arrays have one entry a window, also for those that `labels` drops."""

    def __init__(self, samples: Samples, spec: TokenizerSpec, config: Config) -> None:
        self.samples, self.spec, self.config, self.room = samples, spec, config, Room(samples, spec, config)
        cuts = cut_contexts(samples.array("context_length") * self.room.good, self.room.context, config.windows)
        labelling = Labelling(samples, self.room.good, cuts, each=config.labels.answers == "each")
        self.cuts, self.label = Cuts._make(values[labelling.window] for values in cuts), labelling.label
        self.lost_answers, self.unused_answers = labelling.lost_answers, labelling.unused_answers

    @cached_property
    def remaining(self) -> Array:
        sample_index, is_partial = self.samples.sample_index[self.cuts.sample], self.label == PART_OF_ANSWER
        return remains(self.config.labels, sample_index, self.cuts.window_index, self.label >= 0, is_partial)

    def count_unfinished(self) -> int:
        """The good samples whose windows stop before their context does."""
        is_last = self.cuts.first + self.cuts.size == self.samples.array("context_length")[self.cuts.sample]
        return int(self.room.good.sum()) - count_distinct(self.cuts.sample[is_last])


def remains(labels: Labels, sample_index: Array, window_index: Array, has_answer: Array, is_partial: Array) -> Array:
    """Which of these windows `labels.negatives` and `labels.partial` keep."""
    remaining: Array = ~(is_partial & (labels.partial == "drop"))
    if labels.negatives < 1:
        remaining &= has_answer | (seeded_fractions(labels.seed, sample_index, window_index) < labels.negatives)
    return remaining

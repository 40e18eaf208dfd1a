"""Warnings about settings that put answers out of a model's reach, or skew its results."""

import numpy as np

from chunker.errors import warn
from chunker.loading.selection import Selection
from chunker.text import count

_MANY_ANSWERS = 0.05


def warn_if_windows_are_missing(selection: Selection) -> None:
    source, config = selection.source, selection.source.config
    if config.windows.max_windows and (not source.labelled or selection.counts.lost_answers):
        units = source.unit_windows()
        if cut := sum(unit.count_unfinished() for unit in units):
            lost = selection.counts.lost_answers if source.labelled else 0
            loss = f", and no window holds {count(lost, 'gold answer')}" if lost else ""
            warn(
                f"windows.max_windows is {config.windows.max_windows}, so in {count(cut, 'sample')} of {selection} the "
                f"end of the context is not read{loss}. Remove that key to read it all."
            )
    if config.labels.drops_windows and (dropped := selection.counts.dropped_windows):
        warn(
            f"{selection} dropped {count(dropped, 'window')} by their labels, so results on it are skewed. "
            "Evaluate on an output with labels.negatives: 1 and labels.partial: negative."
        )


def warn_if_answers_are_longer(selection: Selection, max_answer_tokens: int | None) -> None:
    if not max_answer_tokens:
        return
    lengths = np.concatenate([unit.answer_tokens for unit in selection.source.samples.units])
    if (longer := int((lengths > max_answer_tokens).sum())) > _MANY_ANSWERS * len(lengths):
        warn(
            f"max_answer_tokens is {max_answer_tokens}, but {longer / len(lengths):.0%} of gold answers are longer, "
            f"so they cannot be found. {int(np.percentile(lengths, 99, method='higher'))} would reach 99% of them."
        )

"""`chunker.decode`."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from chunker.answering.answers import Answer
from chunker.answering.decoder import SpanDecoder, sample_blocks
from chunker.answering.logits import Logits, line_up
from chunker.arrays import to_numpy
from chunker.errors import ChunkerWarning, OutputError
from chunker.loading import windows
from chunker.loading.collator import Side
from chunker.loading.selection import Selection
from chunker.loading.windows import OutputOrWindows, Windows, selection_of
from chunker.text import count
from chunker.windows.layout import first_tokens
from chunker.windows.source import WindowSource

_BLOCK_WINDOWS = 4096
_MANY_ANSWERS = 0.05


def decode(
    output: OutputOrWindows,
    start_logits: Any,
    end_logits: Any = None,
    rows: Any = None,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: float | None = None,
    *,
    split: str | None = None,
) -> list[Answer]:
    """One answer for each sample that has logits, in input order.

    Logits have one row per window, in stored order unless `rows` gives their row numbers. `start_logits` may also be
    the `PredictionOutput` of `Trainer.predict`. A sample has no answer if its null score exceeds its best span's by
    more than `null_threshold`.
    """
    selection = selection_of(output, split)
    check_has_spans(selection)
    warn_if_windows_dropped(selection)
    decoder = SpanDecoder(selection.source, n_best, max_answer_tokens, null_threshold)
    logits = line_up(selection, start_logits, end_logits, rows, padding_side)
    if not isinstance(output, Windows):
        _check_not_of_other_settings(selection, len(logits.rows))
    return list(_decode(decoder, logits))


def _decode(decoder: SpanDecoder, logits: Logits) -> Iterator[Answer]:
    rows, given = np.unique(logits.rows, return_index=True)
    owners = decoder.source.numbers("sample_index")
    samples = np.unique(owners[rows])
    if unseen := int((np.searchsorted(owners, samples, "right") - np.searchsorted(owners, samples)).sum()) - len(rows):
        warnings.warn(
            f"these samples have {count(unseen, 'more window')} without logits, which may hold their answers. "
            "Gather the logits of all batches and ranks, and decode once.",
            ChunkerWarning,
            stacklevel=3,
        )
    for block in sample_blocks(decoder.source, rows, _BLOCK_WINDOWS):
        start, end = ([side[at] for at in given[block].tolist()] for side in (logits.start, logits.end))
        yield from decoder.answers(rows[block], decoder.search(rows[block], start, end))


def _check_not_of_other_settings(selection: Selection, logits: int) -> None:
    """Logits carry no mark of their windows, so a folder will not do while they could be another cut's."""
    own = selection.output and selection.output.manifest.fingerprint
    for other in list(windows.overridden):
        is_rival = other.output and other.output.manifest.fingerprint == own and len(other.rows) == logits
        if is_rival and not _has_same_cuts(selection.source, other.source):
            raise ValueError(
                f"{selection} is also open with the overrides {other.overrides}, and these logits would fit that too. "
                "In place of the folder, pass the Windows that the logits were made from."
            )


def _has_same_cuts(ours: WindowSource, theirs: WindowSource) -> bool:
    columns = (np.array_equal(ours.numbers(name), theirs.numbers(name)) for name in ("sample_index", "window_index"))
    return ours.config.windows == theirs.config.windows and all(columns)


def check_has_spans(selection: Selection) -> None:
    config = selection.source.config
    if config.labels.target == "text":
        raise OutputError(f"{selection} has text targets, which a model writes and has no logits for. Use predict.")
    if not config.output.offsets:
        raise OutputError(f"{selection} has no offsets, which decoding needs. Run again with output.offsets: true.")


def warn_if_windows_dropped(selection: Selection) -> None:
    _warn_if_contexts_are_cut(selection)
    labels = selection.source.config.labels
    if (labels.negatives < 1 or labels.partial == "drop") and (dropped := selection.source.counts.dropped_windows):
        warnings.warn(
            f"{selection} dropped {count(dropped, 'window')} by their labels, so results on it are skewed. "
            "Evaluate on an output with labels.negatives: 1 and labels.partial: negative.",
            ChunkerWarning,
            stacklevel=3,
        )


def _warn_if_contexts_are_cut(selection: Selection) -> None:
    source, settings = selection.source, selection.source.config.windows
    if not settings.max_windows or (source.labelled and not source.counts.lost_answers):
        return
    (last,) = (source.numbers("window_index") == settings.max_windows - 1).nonzero()
    size = source.numbers("context_end")[last] - source.numbers("context_start")[last]
    reach = size + first_tokens(source.numbers("window_index")[last], source.numbers("length")[last] - size, settings)
    owners = source.numbers("sample_index")[last]
    if cut := len(np.unique(owners[reach < to_numpy(source.samples.take("context_length", owners))])):
        lost = f", and no window holds {count(source.counts.lost_answers, 'gold answer')}" if source.labelled else ""
        warnings.warn(
            f"windows.max_windows is {settings.max_windows}, so in {count(cut, 'sample')} of {selection} the end of "
            f"the context is not read{lost}. Remove that key to read it all.",
            ChunkerWarning,
            stacklevel=4,
        )


def warn_if_answers_are_longer(selection: Selection, max_answer_tokens: int | None) -> None:
    lengths = selection.source.samples.answer_tokens if max_answer_tokens else np.empty(0)
    if (longer := int((lengths > (max_answer_tokens or 0)).sum())) > _MANY_ANSWERS * len(lengths):
        warnings.warn(
            f"max_answer_tokens is {max_answer_tokens}, but {longer / len(lengths):.0%} of gold answers are longer, "
            f"so they cannot be found. {int(np.percentile(lengths, 99, method='higher'))} would reach 99% of them.",
            ChunkerWarning,
            stacklevel=3,
        )

"""`chunker.predict`, `decode` and `merge`: answers from a model, from its logits, or from its replies."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from chunker.answers.answer import Answer
from chunker.answers.decoder import Decoder, DecodingOptions, NullThreshold
from chunker.answers.span_decoder import SpanDecoder
from chunker.answers.text_decoder import TextDecoder
from chunker.errors import OutputError, check_positive, warn
from chunker.readers.executor import IN_THIS_PROCESS
from chunker.readers.local_model import LocalModel, check_model
from chunker.readers.predictions import logits_by_row, replies_by_row
from chunker.readers.reader import GivenReadings, Logits, Reading, Reply
from chunker.readers.windows_to_read import NOWHERE, WindowIds, rows_to_read, warn_if_windows_are_missing
from chunker.text import count, quote
from chunker.training.collator import Side
from chunker.training.selection import Selection
from chunker.training.windows import OutputOrWindows, selection_of


def predict(
    output: OutputOrWindows,
    model: Any,
    batch_size: int = 32,
    *,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: NullThreshold = "auto",
    split: str | None = None,
) -> Iterator[Answer]:
    """Yield one answer for each sample, in input order, as they become ready. The options are those of `decode`.

    `model` is a `transformers` model, or any function from a batch to `(start_logits, end_logits)`.
    """
    check_positive(batch_size=batch_size)
    options = DecodingOptions(n_best, max_answer_tokens, null_threshold)
    selection = selection_of(output, split)
    check_model(model, selection, max_answer_tokens)
    reader = LocalModel(model, selection, batch_size, padding_side, max_answer_tokens)
    decoder = decoder_for(selection, reader.reading_type, options)
    return decoder.answers(reader, rows_to_read(selection, max_answer_tokens))


def decode(
    output: OutputOrWindows,
    start_logits: Any,
    end_logits: Any = None,
    rows: Any = None,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: NullThreshold = "auto",
    *,
    split: str | None = None,
) -> list[Answer]:
    """Return one answer for each sample that has logits, in input order.

    Logits have one row per window, in stored order unless `rows` gives their row numbers. `start_logits` may also be
    the `PredictionOutput` of `Trainer.predict`. A sample has no answer if its null score exceeds its best span's by
    more than `null_threshold`. That is 0, unless every row has a gold answer; with None, every sample gets a span.
    """
    options = DecodingOptions(n_best, max_answer_tokens, null_threshold)
    selection = selection_of(output, split)
    if selection.source.config.labels.target != "span":
        raise OutputError(f"{selection} has text targets, which a model writes. Use predict.")
    decoder = SpanDecoder(selection, options)
    warn_if_windows_are_missing(selection)
    return _decode_logits(decoder, logits_by_row(selection, start_logits, end_logits, rows, padding_side))


def merge(
    output: OutputOrWindows, replies: Mapping[str, str], *, n_best: int = 20, split: str | None = None
) -> Iterator[Answer]:
    """Yield one answer for each sample, in input order. `replies` has a text for each `window_id`."""
    if not hasattr(replies, "items"):
        raise ValueError(f"replies must be a dict of window_id and text, not a {type(replies).__name__}")
    replies = dict(replies.items())
    for id, text in replies.items():
        if not (isinstance(id, str) and isinstance(text, str)):
            raise ValueError(f'replies must give a text, or "", for each window_id, but {quote(id)} has {quote(text)}')
    selection = selection_of(output, split)
    decoder = TextDecoder(selection, DecodingOptions(n_best))
    ids = WindowIds(selection.source, rows_to_read(selection), IN_THIS_PROCESS)
    numbers = ids.numbers(list(replies))
    has_reply = np.isin(ids.first, numbers)
    missing = int((ids.is_first & ~has_reply).sum())
    if missing:
        warn(
            f"there is no reply to {count(missing, 'window')}. A sample that this leaves without an answer is `unread`."
        )
    unknown = int((numbers == NOWHERE).sum())
    if unknown:
        warn(f"{selection} has no window for {count(unknown, 'window_id')} of the replies")
    by_row = {int(ids.rows[number]): Reply(replies[ids[number]]) for number in np.flatnonzero(has_reply).tolist()}
    return decoder.answers(GivenReadings(by_row), ids.rows)


def decoder_for(selection: Selection, reading_type: type[Reading], options: DecodingOptions) -> Decoder:
    return SpanDecoder(selection, options) if reading_type is Logits else TextDecoder(selection, options)


def decode_predictions(decoder: Decoder, predictions: Any, padding_side: Side) -> list[Answer]:
    """Return the answers in what a Trainer predicted for all of the decoder's windows."""
    selection = decoder.selection
    if isinstance(decoder, SpanDecoder):
        return _decode_logits(decoder, logits_by_row(selection, predictions, None, None, padding_side))
    replies = replies_by_row(selection, predictions)
    return list(decoder.answers(GivenReadings(replies), np.unique(selection.rows)))


def _decode_logits(decoder: SpanDecoder, logits: dict[int, Logits]) -> list[Answer]:
    """Answer the samples that have logits for any of their windows."""
    source = decoder.source
    samples = source.numbers("sample_index", np.array(list(logits), np.int64))
    is_of_those = np.isin(source.numbers("sample_index", source.remaining_rows), samples)
    their_rows = source.remaining_rows[is_of_those]
    if len(their_rows) > len(logits):
        warn(
            f"these samples have {count(len(their_rows) - len(logits), 'more window')} without logits, which may hold "
            "their answers. Gather the logits of all batches and ranks, and decode once."
        )
    return list(decoder.answers(GivenReadings(logits), np.intersect1d(decoder.selection.rows, their_rows)))

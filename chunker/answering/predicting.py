"""`chunker.predict`: a model's answers, a block of samples at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from chunker.answering import models
from chunker.answering.answers import Answer
from chunker.answering.decoder import Decoder, SpanDecoder, TextDecoder, sample_blocks
from chunker.answering.decoding import check_has_spans, warn_if_answers_are_longer, warn_if_windows_dropped
from chunker.answering.logits import line_up
from chunker.arrays import Array, run_starts
from chunker.loading.batching import padded_batch
from chunker.loading.collator import Collator, Side, check_positive
from chunker.loading.selection import Selection
from chunker.loading.windows import OutputOrWindows, Windows, selection_of

# Windows are sorted by length within this many batches, and then all their samples are answered.
_BATCHES_PER_BLOCK = 32


def predict(
    output: OutputOrWindows,
    model: Any,
    batch_size: int = 32,
    *,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: float | None = None,
    split: str | None = None,
) -> Iterator[Answer]:
    """One answer for each sample, in input order, as they become ready. The options are those of `decode`.

    `model` is a `transformers` model, or any function from a batch to `(start_logits, end_logits)`.
    """
    predictor = Predictor(
        selection_of(output, split), batch_size, padding_side, n_best, max_answer_tokens, null_threshold
    )
    models.check_model(model, predictor.selection)
    blocks = predictor.blocks(batch_size * _BATCHES_PER_BLOCK)
    return (answer for rows in blocks for answer in predictor.answers(model, rows))


class Predictor:
    """All that is settled before a model is called."""

    def __init__(
        self,
        selection: Selection,
        batch_size: int,
        padding_side: Side,
        n_best: int,
        max_answer_tokens: int | None,
        null_threshold: float | None,
    ) -> None:
        check_positive(batch_size=batch_size)
        self.selection, self._batch_size, self._side = selection, batch_size, padding_side
        self._writes = selection.source.config.labels.target == "text"
        if not self._writes:
            check_has_spans(selection)
        kind = TextDecoder if self._writes else SpanDecoder
        self._decoder: Decoder = kind(selection.source, n_best, max_answer_tokens, null_threshold)
        warn_if_windows_dropped(selection)
        warn_if_answers_are_longer(selection, max_answer_tokens)

    def blocks(self, windows: int) -> list[Array]:
        """The source's rows, in runs of whole samples. A window that is there once for each of its spans comes once."""
        source, rows = self.selection.source, self.selection.rows
        rows = rows if self.selection.chosen is None else np.unique(rows)
        if source.config.labels.answers == "each":
            sample, number = source.numbers("sample_index")[rows], source.numbers("window_index")[rows]
            rows = rows[run_starts(sample) | run_starts(number)]
        return [rows[block] for block in sample_blocks(source, rows, windows)]

    def answers(self, model: Any, rows: Array, advance: Callable[[int], None] | None = None) -> Iterator[Answer]:
        """`advance` is told the size of each finished batch."""
        source, tensors = self.selection.source, models.tensors_for(model)
        collator = Collator.from_output(Windows(self.selection), padding_side=self._side, return_tensors=tensors)
        lengths = source.numbers("length")[rows]
        order, found = np.argsort(-lengths, kind="stable"), dict[int, Any]()
        kinds = np.split(order, np.flatnonzero(run_starts(models.batch_kinds(model, lengths[order])))[1:])
        size = self._batch_size
        for places in (kind[at : at + size] for kind in kinds for at in range(0, len(kind), size)):
            outputs = self._call(model, rows[places], padded_batch(source, rows[places], collator))
            found.update(zip(places.tolist(), self._decoder.search(rows[places], *outputs), strict=True))
            if advance:
                advance(len(places))
        return self._decoder.answers(rows, [found[at] for at in range(len(rows))])

    def _call(self, model: Any, rows: Array, batch: dict[str, Any]) -> tuple[Any, Any]:
        if not self._writes:
            logits = line_up(self.selection.with_rows(rows), *models.span_logits(model, batch), None, self._side)
            return logits.start, logits.end
        config, own_tokens = self.selection.source.config, self._decoder.max_answer_tokens
        written, scores = models.generate(model, batch, own_tokens or config.labels.max_target_tokens)
        return written_answers(self.selection, written), scores


def written_answers(selection: Selection, written: list[list[int]]) -> list[str]:
    """The texts that a model wrote. `labels.no_answer_text` becomes the empty text."""
    decode = selection.source.tokenizer().backend.decode
    no_answer = decode(list(selection.source.spec.no_answer_ids)).strip()
    texts = [decode([id for id in ids if id >= 0]).strip() for ids in written]
    return ["" if text == no_answer else text for text in texts]

"""Logits as models and Trainer give them, lined up with the windows that they belong to."""

from typing import Any

import numpy as np

from chunker.arrays import Array
from chunker.loading.collator import Side, check_choice
from chunker.loading.tensors import as_array
from chunker.windows.source import WindowSource

_TRAINER_FILL = -100


def line_up(
    source: WindowSource, among: Array, start_logits: Any, end_logits: Any, rows: Any, padding_side: Side
) -> tuple[Array, list[Array], list[Array]]:
    """The source's rows, and their start and end logits from each window's first token on.

    `rows` are numbers in `among`, which has rows of the source.
    """
    check_choice("padding_side", padding_side, "right", "left")
    labels = None
    if hasattr(start_logits, "predictions"):
        labels, (start_logits, end_logits, *_) = map(joined, (start_logits.label_ids, start_logits.predictions))
    if end_logits is None:
        raise ValueError("decode needs start and end logits, or the PredictionOutput of Trainer.predict")
    start, end = _rows_of(start_logits), _rows_of(end_logits)
    numbers = _row_numbers(rows, len(start), len(among))
    chosen = among[numbers]
    if list(map(len, start)) != list(map(len, end)):
        raise ValueError("start and end logits differ in shape")

    left = padding_side == "left"
    widths = np.array(list(map(_padded_width, start, end)) if left else list(map(len, start)), np.int64)
    spare = widths - source.numbers("length", chosen)
    shifts = spare if left else np.zeros_like(spare)
    if labels is not None:
        _check_order(source, labels, chosen, shifts)
    if len(short := np.flatnonzero(spare < 0)):
        at = short[0]
        raise ValueError(
            f"logits row {at} has {widths[at]} values, but window {numbers[at]} has {widths[at] - spare[at]} tokens. "
            "If the logits are not in stored order, pass their row numbers as rows=."
        )
    start, end = ([row[shift:] for row, shift in zip(side, shifts.tolist(), strict=True)] for side in (start, end))
    return chosen, start, end


def joined(outputs: Any) -> Any:
    """With `eval_do_concat_batches=False`, Trainer lists a tuple of outputs for each batch. This lists their rows."""
    if isinstance(outputs, list) and outputs and isinstance(outputs[0], tuple):
        return [[row for batch in outputs for row in batch[at]] for at in range(2)]
    return outputs


def _rows_of(logits: Any) -> list[Array]:
    rows = list(as_array(logits)) if hasattr(logits, "shape") else list(map(as_array, logits))
    if any(row.ndim == 0 or row.size != row.shape[-1] for row in rows):
        raise ValueError("logits must be a 2-D array, or a list with one row per window; extend a list, not append")
    return [row.reshape(-1) for row in rows]


def _row_numbers(rows: Any, given: int, stored: int) -> Array:
    if rows is None:
        if given != stored:
            raise ValueError(
                f"there are {given:,} rows of logits for {stored:,} windows. Pass the Windows that they were made from "
                "or, for a part, pass rows="
            )
        return np.arange(stored)
    numbers = as_array(rows).astype(np.int64)
    if numbers.shape != (given,):
        raise ValueError(f"there are {given:,} rows of logits, but rows has shape {numbers.shape}")
    if given and not 0 <= numbers.min() <= numbers.max() < stored:
        raise ValueError(f"rows must be from 0 to {stored - 1}, but are from {numbers.min()} to {numbers.max()}")
    return numbers


def _padded_width(start: Array, end: Array) -> int:
    """The width of the row's own batch. To join batches, Trainer appends -100, whichever side they were padded on."""
    real = np.flatnonzero((start != _TRAINER_FILL) | (end != _TRAINER_FILL))
    return int(real[-1]) + 1 if len(real) else len(start)


def _check_order(source: WindowSource, labels: Any, rows: Array, shifts: Array) -> None:
    for name, given in zip(source.target.label_columns, labels, strict=False):
        if name in source.number_columns and not np.array_equal(given, source.numbers(name, rows) + shifts):
            raise ValueError(
                "the predictions' labels are not those of the windows in stored order. Trainer shuffles `predict` "
                "when it groups by length: predict without grouping, or pass rows=. Check padding_side too, and that "
                "these are the Windows that it was given."
            )

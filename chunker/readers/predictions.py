"""What a model or a Trainer predicted for many windows at once, as a reading for each window."""

from typing import Any

import numpy as np

from chunker.arrays import Array, as_array
from chunker.errors import check_choice, warn
from chunker.readers.reader import Logits, Reply
from chunker.text import count
from chunker.training.collator import Side
from chunker.training.selection import Selection
from chunker.windows.source import WindowSource
from chunker.windows.targets import IGNORED_LABEL

_TRAINER_FILL = -100  # with which Trainer makes its batches equally wide
_TRAINER_REPLY_TOKENS = 20  # its default limit


def logits_by_row(
    windows: Selection, start_logits: Any, end_logits: Any, positions: Any, padding_side: Side
) -> dict[int, Logits]:
    """Match logits with their windows' rows, and take off the padding.

    `start_logits` may be all of Trainer's predictions. `positions` tell which of the windows each row of logits is for.
    """
    check_choice("padding_side", padding_side, "right", "left")
    labels = None
    if hasattr(start_logits, "predictions"):
        labels = _joined_batches(start_logits.label_ids)
        start_logits, end_logits, *_ = _joined_batches(start_logits.predictions)
    if end_logits is None:
        raise ValueError("decode needs start and end logits, or the PredictionOutput of Trainer.predict")
    starts = _logit_rows(start_logits)
    ends = _logit_rows(end_logits)
    positions = _checked_positions(positions, len(starts), len(windows.rows))
    if list(map(len, starts)) != list(map(len, ends)):
        raise ValueError("start and end logits differ in shape")

    rows = windows.rows[positions]
    lengths = windows.source.numbers("length", rows)
    if padding_side == "left":
        widths = np.array(list(map(_width_of_own_batch, starts, ends)), np.int64)
        shifts = widths - lengths
    else:
        widths = np.array(list(map(len, starts)), np.int64)
        shifts = np.zeros_like(widths)
    if labels is not None:
        _check_labels(windows.source, labels, rows, shifts)
    too_short = np.flatnonzero(widths < lengths)
    if len(too_short):
        at = too_short[0]
        raise ValueError(
            f"logits row {at} has {widths[at]} values, but window {positions[at]} has {lengths[at]} tokens. "
            "If the logits are not in stored order, pass their row numbers as rows=."
        )

    by_row: dict[int, Logits] = {}
    stretches = map(slice, shifts.tolist(), (shifts + lengths).tolist())
    for row, start, end, tokens in zip(rows.tolist(), starts, ends, stretches, strict=True):
        by_row.setdefault(row, Logits(start[tokens], end[tokens]))
    return by_row


def _joined_batches(outputs: Any) -> Any:
    """Join what Trainer gives with `eval_do_concat_batches=False`: a tuple of outputs for each batch."""
    if isinstance(outputs, list) and outputs and isinstance(outputs[0], tuple):
        return [[row for batch in outputs for row in batch[at]] for at in range(2)]
    return outputs


def _logit_rows(logits: Any) -> list[Array]:
    rows = list(as_array(logits)) if hasattr(logits, "shape") else list(map(as_array, logits))
    if any(row.ndim == 0 or row.size != row.shape[-1] for row in rows):
        raise ValueError("logits must be a 2-D array, or a list with one row per window; extend a list, not append")
    return [row.reshape(-1) for row in rows]


def _checked_positions(positions: Any, given: int, windows: int) -> Array:
    if positions is None:
        if given != windows:
            raise ValueError(
                f"there are {given:,} rows of logits for {windows:,} windows. Pass the Windows that they were made "
                "from or, for a part, pass rows="
            )
        return np.arange(windows)
    numbers = as_array(positions).astype(np.int64)
    if numbers.shape != (given,):
        raise ValueError(f"there are {given:,} rows of logits, but rows has shape {numbers.shape}")
    if given and (numbers.min() < 0 or numbers.max() >= windows):
        raise ValueError(f"rows must be from 0 to {windows - 1}, but are from {numbers.min()} to {numbers.max()}")
    return numbers


def _width_of_own_batch(start: Array, end: Array) -> int:
    """Measure a row without Trainer's fill, which is on the right whichever side the batch was padded on."""
    real = np.flatnonzero((start != _TRAINER_FILL) | (end != _TRAINER_FILL))
    return int(real[-1]) + 1 if len(real) else len(start)


def _check_labels(source: WindowSource, labels: Any, rows: Array, shifts: Array) -> None:
    for name, given in zip(source.target.label_columns, labels, strict=False):
        if name in source.number_columns and not np.array_equal(given, source.numbers(name, rows) + shifts):
            raise ValueError(
                "the predictions' labels are not those of the windows in stored order. Trainer shuffles `predict` "
                "when it groups by length: predict without grouping, or pass rows=. Check padding_side too, and that "
                "these are the Windows that it was given."
            )


def replies_by_row(windows: Selection, predictions: Any) -> dict[int, Reply]:
    """Match the ids that a Seq2SeqTrainer generated with their windows' rows.

    Trainer gives no probabilities, so all replies get one score, and a sample's first answer wins.
    """
    source = windows.source
    written = _id_rows(predictions.predictions)
    if written is None:
        raise ValueError("text targets need generated ids for each window: use Seq2SeqTrainer, predict_with_generate")
    targets = source.read(windows.rows, ["labels"])["labels"].tolist()
    labels = _id_rows(getattr(predictions, "label_ids", None)) or []
    padding = source.spec.padding.input_ids
    labels_fit = all(_is_padded(given, target, padding) for given, target in zip(labels, targets, strict=False))
    if len(written) != len(targets) or not labels_fit:
        raise ValueError(
            f"these predictions are not of the windows of {windows} in their order. Trainer shuffles an "
            "evaluation when it groups by length, so evaluate without grouping. Another data set needs its own "
            "compute_metrics."
        )
    _warn_if_cut_off(written, targets, padding)
    by_row: dict[int, Reply] = {}
    for row, ids in zip(windows.rows.tolist(), written, strict=True):
        by_row.setdefault(row, Reply(source.tokenizer().reply_text(ids), 0))
    return by_row


def _id_rows(ids: Any) -> list[list[int]] | None:
    """List the rows of one array or, with `eval_do_concat_batches=False`, of an array for each batch."""
    batches = ids if isinstance(ids, list) else [ids]
    if not all(isinstance(batch, np.ndarray) and batch.ndim == 2 for batch in batches):
        return None
    return [row for batch in batches for row in batch.tolist()]


def _is_padded(labels: list[int], target: list[int], padding: int) -> bool:
    """Tell whether the labels are the target, followed by nothing but padding."""
    rest = set(labels[len(target) :])
    return labels[: len(target)] == target and rest <= {IGNORED_LABEL, padding}


def _warn_if_cut_off(written: list[list[int]], targets: list[list[int]], padding: int) -> None:
    cut_off = 0
    for ids, target in zip(written, targets, strict=True):
        if not target or ids[-1] in (IGNORED_LABEL, padding):
            continue
        lacks_end_token = ids[-1] != target[-1]
        # Some models are forced to write an end token at the limit.
        may_be_forced = _TRAINER_REPLY_TOKENS <= len(ids) < len(target)
        cut_off += lacks_end_token or may_be_forced
    if cut_off:
        longest = max(map(len, targets))
        warn(
            f"{count(cut_off, 'generated text')} reached the limit of tokens, so cut answers are scored. "
            f"Raise generation_max_length in Seq2SeqTrainingArguments; the longest target needs {longest + 1}.",
        )

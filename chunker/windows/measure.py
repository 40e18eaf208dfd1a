"""Rows as tokens: all that can be known before a window length is chosen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from chunker.arrays import Array
from chunker.encoding.encoder import Tokens
from chunker.encoding.tokenizer import Tokenizer
from chunker.inputs.rows import Problem, Row
from chunker.text import quote
from chunker.windows.placing import Placed, place

# Batches this small keep their arrays in the processor's cache.
_BATCH_CHARACTERS = 1 << 20
_BATCH_ROWS = 2048


@dataclass(frozen=True)
class Measured:
    """Arrays have one entry a row, bad rows included, except `spans`."""

    rows: list[Row]
    placed: list[list[Placed]]
    tokens: Tokens
    question_start: Array  # in `tokens`
    question_length: Array
    context_start: Array
    context_length: Array
    spans: Array  # shape (answers, 3): the row, and the first and last of its context's tokens
    yields_specials: Array
    drifts: Array


def row_batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    contexts: set[str] = set()
    characters = 0
    for row in rows:
        new = row.context not in contexts
        if len(batch) >= _BATCH_ROWS or (characters >= _BATCH_CHARACTERS and new):
            yield batch
            batch, contexts, characters = [], set(), 0
        batch.append(row)
        contexts.add(row.context)
        characters += len(row.question) + len(row.context) * new
    if batch:
        yield batch


def measure(rows: list[Row], tokenizer: Tokenizer, repair: bool) -> Measured:
    numbers: dict[str, int] = {}
    questions = np.array([numbers.setdefault(row.question, len(numbers)) for row in rows], np.int64)
    contexts = np.array([numbers.setdefault(row.context, len(numbers)) for row in rows], np.int64)
    texts = list(numbers)
    tokens = tokenizer.encode(texts)
    starts, lengths = tokens.bounds[:-1], np.diff(tokens.bounds)

    judged, placed, spans = [], [], []
    for at, (row, start, length) in enumerate(
        zip(rows, starts[contexts].tolist(), lengths[contexts].tolist(), strict=True)
    ):
        answers: list[Placed] = []
        if not row.problem and not length:
            row = replace(row, problem=Problem("context without tokens", "its context gives no token"))
        elif not row.problem and row.answers:
            offsets = tokens.offsets[start : start + length]
            located = {answer: _locate(place(answer, row.context, repair), offsets) for answer in set(row.answers)}
            answers = [located[answer][0] for answer in row.answers]
            found = [(at, *span) for answer in row.answers if (span := located[answer][1])]
            spans += found
            if not found:
                row = replace(row, problem=_unplaced(answers[0]))
        judged.append(row)
        placed.append(answers)

    specials = tokenizer.yields_specials(tokens)
    return Measured(
        rows=judged,
        placed=placed,
        tokens=tokens,
        question_start=starts[questions],
        question_length=lengths[questions],
        context_start=starts[contexts],
        context_length=lengths[contexts],
        spans=np.array(spans, np.int64).reshape(-1, 3),
        yields_specials=specials[questions] | specials[contexts],
        drifts=np.array(list(map(tokenizer.drifts, texts)))[contexts],
    )


def _locate(placed: Placed, offsets: Array) -> tuple[Placed, tuple[int, int] | None]:
    """The first and last token that overlap an answer. Offsets are not always sorted, so this is no bisection."""
    if placed.start is None:
        return placed, None
    (covered,) = ((offsets[:, 1] > placed.start) & (offsets[:, 0] < placed.end)).nonzero()
    if not len(covered):
        return Placed(placed.answer, note="it gives no token"), None
    return placed, (int(covered[0]), int(covered[-1]))


def _unplaced(first: Placed) -> Problem:
    where = "" if first.answer.start is None else f" at {first.answer.start}"
    return Problem(
        "answer cannot be placed",
        f"its answer {quote(first.answer.text)}{where} cannot be placed ({first.note}); correct its text or offset",
    )

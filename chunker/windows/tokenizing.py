"""Rows as samples and tokens: all that can be known before a window length is chosen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from chunker import digests
from chunker.arrays import Array, bounds_of, bytes_array, list_array, text_array, to_arrow
from chunker.config.schema import Config, Labels
from chunker.encoding.encoder import MAX_PIECE_BYTES, Tokens
from chunker.encoding.tokenizer import Tokenizer
from chunker.inputs.answers import UnreadableError, parse_answers
from chunker.inputs.blocks import KEPT
from chunker.inputs.placing import Context, PlacedAnswer, place
from chunker.inputs.rows import Problem, Row
from chunker.text import quote
from chunker.windows.samples import dictionary_array
from chunker.windows.targets import Target

_NO_TOKEN = Problem("context without tokens", "its context gives no token")
_TOO_LONG = Problem(
    "too long to tokenize",
    f"it has more than {MAX_PIECE_BYTES >> 20} MiB of text with no place at which this tokenizer can be stopped, "
    "which is the limit; split the document",
)


@dataclass(frozen=True)
class Rows:
    """A unit's questions, and their documents, each of which is here once."""

    rows: list[Row]
    document: Array  # of each row
    documents: list[str]
    sample_offset: Array
    file_offset: Array
    line: Array
    kept: dict[str, pa.Array] = field(default_factory=dict)
    metadata: dict[bytes, bytes] | None = None  # of the kept columns


@dataclass(frozen=True)
class TokenPool:
    """A unit's documents, questions and targets, end to end. Samples say where theirs lie."""

    ids: Array
    offsets: Any  # a slice of it has the shape (tokens, 2); None if there are none


def tokenize(rows: Rows, tokenizer: Tokenizer, config: Config, target: Target) -> tuple[pa.RecordBatch, TokenPool]:
    """The columns of `Samples`, and the tokens that they refer to."""
    problems = [row.problem for row in rows.rows]
    answers, per_row = _place_answers(rows, config, problems)
    numbers: dict[str, int] = {}
    question = np.array([numbers.setdefault(row.question, len(numbers)) for row in rows.rows], np.int64)
    documents = [text.encode() for text in rows.documents]
    tokens = encode_texts(tokenizer, [*documents, *map(str.encode, numbers)], config.labels)
    context, asked, lengths = rows.document, question + len(rows.documents), np.diff(tokens.bounds)

    owner = np.repeat(np.arange(len(per_row)), per_row)
    answer_columns, targets = _answer_columns(answers, context[owner], rows, tokens, tokenizer, config, target)
    usable = np.bincount(owner, answer_columns.pop("usable"), len(per_row)) > 0
    too_long = tokens.too_long[context] | tokens.too_long[asked]
    first_answer = bounds_of(per_row)
    for at in np.flatnonzero(too_long | (lengths[context] == 0) | ((per_row > 0) & ~usable)).tolist():
        if not problems[at]:
            no_token = _TOO_LONG if too_long[at] else None if lengths[context[at]] else _NO_TOKEN
            problems[at] = no_token or _unplaced(answers[first_answer[at]])

    unknown, special = tokenizer.count_unknown(tokens), tokenizer.yields_specials(tokens)
    numeric = {
        "sample_offset": rows.sample_offset.astype(np.int64),
        "file_offset": rows.file_offset.astype(np.int32),
        "line": rows.line.astype(np.int64),
        "document_hash": np.frombuffer(b"".join(map(digests.raw, documents)), np.int64)[2 * context],
        "context_at": tokens.bounds[context].astype(np.int32),
        "context_length": lengths[context].astype(np.int32),
        "question_at": tokens.bounds[asked].astype(np.int32),
        "question_length": lengths[asked].astype(np.int32),
        "unknown_tokens": unknown[context].astype(np.int32),
        "special_text": special[context] | special[asked],
        "offset_drift": np.array(list(map(tokenizer.drifts, rows.documents)), bool)[context],
    }
    aliases = [
        [each for each in row.aliases if isinstance(each, str)] if isinstance(row.aliases, list) else []
        for row in rows.rows
    ]
    columns = {
        **{name: to_arrow(values) for name, values in numeric.items()},
        "example_id": text_array([row.id for row in rows.rows]),
        "document_id": text_array([row.document_id for row in rows.rows]),
        "question": dictionary_array(question, text_array(list(numbers))),
        "context": dictionary_array(context, bytes_array(documents, pa.string())),
        "answers": list_array(per_row, pa.StructArray.from_arrays(answer_columns.values(), list(answer_columns))),
        "aliases": list_array(list(map(len, aliases)), text_array([each for row in aliases for each in row])),
        **problem_columns(problems),
        **{KEPT + name: column for name, column in rows.kept.items()},
    }
    ids = np.concatenate([tokens.ids, targets]) if len(targets) else tokens.ids
    return pa.RecordBatch.from_pydict(columns, metadata=rows.metadata), TokenPool(ids, tokens.offsets)


def encode_texts(tokenizer: Tokenizer, texts: list[bytes], labels: Labels) -> Tokens:
    """A model that writes its answers learnt from whole prompts, in which spaces after a text make no token."""
    return tokenizer.encode([text.rstrip() for text in texts] if labels.target == "text" else texts)


def problem_columns(problems: list[Problem | None]) -> dict[str, pa.Array]:
    if not any(problems):
        return dict.fromkeys(("rejected", "rejected_kind"), pa.nulls(len(problems), pa.string()))
    return {
        "rejected": text_array([problem and problem.reason for problem in problems]),
        "rejected_kind": text_array([problem and problem.kind for problem in problems]),
    }


def _place_answers(rows: Rows, config: Config, problems: list[Problem | None]) -> tuple[list[PlacedAnswer], Array]:
    """The answers of all rows, and how many each has. A row whose answers cannot be read gets its problem."""
    unit, repair, no_answer = config.input.offset_unit, config.labels.misaligned == "repair", config.input.no_answer
    answers: list[PlacedAnswer] = []
    per_row, context = np.zeros(len(problems), np.int64), Context("")
    for at, (row, number) in enumerate(zip(rows.rows, rows.document.tolist(), strict=True)):
        if row.problem or (row.answers is None and row.starts is None):
            continue
        if context.text is not rows.documents[number]:
            context = Context(rows.documents[number])
        try:
            given = parse_answers(row.answers, row.starts, row.ends, context.text)
        except UnreadableError as error:
            problems[at] = Problem("unreadable answers", str(error))
            continue
        placed = [place(answer, context, unit, repair) for answer in given]
        if no_answer:
            placed = [answer for answer in placed if answer.text.strip() not in no_answer]
        answers += placed
        per_row[at] = len(placed)
    return answers, per_row


def _answer_columns(
    answers: list[PlacedAnswer],
    document: Array,
    rows: Rows,
    tokens: Tokens,
    tokenizer: Tokenizer,
    config: Config,
    target: Target,
) -> tuple[dict[str, Any], Array]:
    """The fields of the answers, and the tokens of their targets. An answer that gives no token loses its place."""
    start, end = (np.array([answer[edge] or 0 for answer in answers], np.int32) for edge in (2, 3))
    first, last = _covering_tokens(tokens, document, start, end)
    placed = first <= last
    for at in np.flatnonzero(~placed & (end > 0)).tolist():
        answers[at] = answers[at]._replace(start=None, end=None, note="it gives no token")
    texts = [answer.text for answer in answers]
    free = ~placed & (np.array([bool(text.strip()) for text in texts], bool) if target.takes_free_answers else False)
    distinct = {text: at for at, text in enumerate(dict.fromkeys(map(str.strip, texts)))}
    number = np.array([distinct[text.strip()] for text in texts], np.int64)
    targets, cut = target.encode(list(distinct), tokenizer, config.labels)

    widened = np.zeros(len(answers), bool)
    (held,) = placed.nonzero()
    low, high = tokens.offsets[first[held], 0], tokens.offsets[last[held], 1]
    wider = (low < start[held]) | (high > end[held])
    for at, before, after in zip(held[wider].tolist(), low[wider].tolist(), high[wider].tolist(), strict=True):
        text = rows.documents[document[at]]
        widened[at] = bool((text[before : start[at]] + text[end[at] : after]).strip())

    offsets = [answer.answer_start for answer in answers]
    numeric = {
        "first_token": np.where(placed, first - tokens.bounds[document], -1),
        "last_token": np.where(placed, last - tokens.bounds[document], -1),
        "target_at": len(tokens.ids) + bounds_of(targets.lengths)[number],
        "target_length": targets.lengths[number],
    }
    return {
        "text": text_array(texts),
        "answer_start": to_arrow(
            np.array([each or 0 for each in offsets], np.int64), np.array([each is not None for each in offsets], bool)
        ),
        "start": to_arrow(start, placed),
        "end": to_arrow(end, placed),
        "note": text_array([None if is_free else a.note for a, is_free in zip(answers, free.tolist(), strict=True)]),
        **{name: to_arrow(values.astype(np.int32)) for name, values in numeric.items()},
        "free": to_arrow(free),
        "widened": to_arrow(widened),
        "target_cut": to_arrow(cut[number]),
        "usable": placed | free,
    }, targets.values


def _covering_tokens(tokens: Tokens, text: Array, start: Array, end: Array) -> tuple[Array, Array]:
    """The first and last token that overlap each span of characters. Where none does, the last is before the first."""
    starts, ends = tokens.offsets.T
    low, high = tokens.bounds[text], tokens.bounds[text + 1]
    first = _bisect(low, high, lambda at: ends[np.minimum(at, len(ends) - 1)] > start)
    last = _bisect(low, high, lambda at: starts[np.minimum(at, len(ends) - 1)] >= end) - 1
    # Offsets are nearly always sorted. The texts in which they are not are searched token by token.
    flat = tokens.offsets.ravel()
    steps_back = np.setdiff1d(np.flatnonzero(flat[2:] < flat[:-2]) // 2 + 1, tokens.bounds)
    for at in np.flatnonzero(np.isin(text, np.searchsorted(tokens.bounds, steps_back) - 1)).tolist():
        own = slice(low[at], high[at])
        covered = low[at] + np.flatnonzero((ends[own] > start[at]) & (starts[own] < end[at]))
        first[at], last[at] = (covered[0], covered[-1]) if len(covered) else (0, -1)
    return first, last


def _bisect(low: Array, high: Array, is_past: Callable[[Array], Array]) -> Array:
    """The first place in each range that is past what is sought."""
    while (open := low < high).any():
        middle = (low + high) // 2
        past = is_past(middle)
        low, high = np.where(open & ~past, middle + 1, low), np.where(open & past, middle, high)
    return low.copy()


def _unplaced(first: PlacedAnswer) -> Problem:
    where = "" if first.answer_start is None else f" at {first.answer_start}"
    return Problem(
        "answer cannot be placed",
        f"its answer {quote(first.text)}{where} cannot be placed ({first.note}); correct its text or offset, "
        "or set labels.target: text if answers need not be spans",
    )

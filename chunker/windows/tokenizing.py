"""Rows as samples and tokens: all that can be known before a window length is chosen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from chunker import digests
from chunker.arrays import Array, bounds_of, list_array, text_array, text_bytes, to_arrow, to_numpy
from chunker.config.schema import Config, Labels
from chunker.encoding.encoder import MAX_PIECE_BYTES, Tokens
from chunker.encoding.tokenizer import Tokenizer
from chunker.inputs.answers import UnreadableError, alias_texts, parse_answers
from chunker.inputs.blocks import KEPT
from chunker.inputs.placing import AnswerFields, Context, PlacedAnswer, place_plain
from chunker.inputs.rows import NO_TOKENS, TOO_LONG, Problem, Row
from chunker.text import quote
from chunker.windows.samples import dictionary_array
from chunker.windows.targets import Target

_NO_TOKEN = Problem(NO_TOKENS, "its context gives no token")
_TOO_LONG = Problem(
    TOO_LONG,
    f"it has more than {MAX_PIECE_BYTES >> 20} MiB of text with no place at which this tokenizer can be stopped, "
    "which is the limit; split the document",
)


@dataclass(frozen=True)
class Rows:
    """A unit's questions, and their documents, each of which is here once."""

    rows: list[Row]
    document: Array  # of each row
    documents: pa.Array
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
    documents = text_bytes(rows.documents)
    texts = list(map(bytes.decode, documents))
    answers, per_row = _place_answers(rows, texts, config, target, problems)
    numbers: dict[str, int] = {}
    question = np.array([numbers.setdefault(row.question, len(numbers)) for row in rows.rows], np.int64)
    tokens = tokenizer.encode(to_encode([*documents, *map(str.encode, numbers)], config.labels))
    context, asked, lengths = rows.document, question + len(rows.documents), np.diff(tokens.bounds)

    owner = np.repeat(np.arange(len(per_row)), per_row)
    answer_columns, targets = _answer_columns(answers, context[owner], texts, tokens, tokenizer, config, target)
    usable = np.bincount(owner, answer_columns.pop("usable"), len(per_row)) > 0
    too_long = tokens.too_long[context] | tokens.too_long[asked]
    first_answer = bounds_of(per_row)
    for at in np.flatnonzero(too_long | (lengths[context] == 0) | ((per_row > 0) & ~usable)).tolist():
        if not problems[at]:
            no_token = _TOO_LONG if too_long[at] else None if lengths[context[at]] else _NO_TOKEN
            problems[at] = no_token or _unplaced(PlacedAnswer._make(answers[first_answer[at]]))

    unknown, special = tokenizer.count_unknown(tokens.ids, tokens.bounds), tokenizer.yields_specials(tokens)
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
        "offset_drift": np.array(list(map(tokenizer.drifts, texts)), bool)[context],
    }
    aliases = [alias_texts(row.aliases) if row.aliases else () for row in rows.rows]
    columns = {
        **{name: to_arrow(values) for name, values in numeric.items()},
        "example_id": text_array([row.id for row in rows.rows]),
        "document_id": text_array([row.document_id for row in rows.rows]),
        "question": dictionary_array(question, text_array(list(numbers))),
        "context": dictionary_array(context, rows.documents),
        "answers": list_array(per_row, pa.StructArray.from_arrays(answer_columns.values(), list(answer_columns))),
        "aliases": list_array(list(map(len, aliases)), text_array([each for row in aliases for each in row])),
        "only_aliases": to_arrow(np.array([row.only_aliases for row in rows.rows], bool)),
        **problem_columns(problems),
        **{KEPT + name: column for name, column in rows.kept.items()},
    }
    ids = np.concatenate([tokens.ids, targets]) if len(targets) else tokens.ids
    return pa.RecordBatch.from_pydict(columns, metadata=rows.metadata), TokenPool(ids, tokens.offsets)


def to_encode(texts: list[bytes], labels: Labels) -> list[bytes]:
    """A model that writes its answers learnt from whole prompts, in which spaces after a text make no token."""
    return [text.rstrip() for text in texts] if labels.target == "text" else texts


def problem_columns(problems: list[Problem | None]) -> dict[str, pa.Array]:
    if not any(problems):
        return dict.fromkeys(("rejected", "rejected_kind"), pa.nulls(len(problems), pa.string()))
    return {
        "rejected": text_array([problem and problem.reason for problem in problems]),
        "rejected_kind": text_array([problem and problem.kind for problem in problems]),
    }


def _place_answers(
    rows: Rows, documents: list[str], config: Config, target: Target, problems: list[Problem | None]
) -> tuple[list[AnswerFields], Array]:
    """The answers of all rows, and how many each has. A row whose answers cannot be read gets its problem."""
    unit, repair, no_answer = config.input.offset_unit, config.labels.misaligned == "repair", config.input.no_answer
    answers: list[AnswerFields] = []
    per_row, context = [0] * len(problems), Context("")
    for at, (row, number) in enumerate(zip(rows.rows, rows.document.tolist(), strict=True)):
        if row.problem or (row.answers is None and row.starts is None and row.ends is None):
            continue
        placed = place_plain(row.answers, documents[number]) if unit == "characters" else None
        if placed is None:
            context = context if context.text is documents[number] else Context(documents[number])
            try:
                given = parse_answers(row.answers, row.starts, row.ends, context.text)
            except UnreadableError as error:
                problems[at] = Problem("unreadable answers", str(error))
                continue
            placed = [each for answer in given for each in target.place(answer, context, unit, repair)]
        if no_answer:
            placed = [answer for answer in placed if answer[0].strip() not in no_answer]
        answers += placed
        per_row[at] = len(placed)
    return answers, np.array(per_row, np.int64)


def _answer_columns(
    answers: list[AnswerFields],
    document: Array,
    documents: list[str],
    tokens: Tokens,
    tokenizer: Tokenizer,
    config: Config,
    target: Target,
) -> tuple[dict[str, Any], Array]:
    """The fields of the answers, and the tokens of their targets. An answer that gives no token loses its place."""
    texts, offsets, starts, ends, notes, again, cuts_word = (list(map(itemgetter(at), answers)) for at in range(7))
    (offset, has_offset), (start, has_place), (end, _) = map(_numbers_or_none, (offsets, starts, ends))
    first, last = _covering_tokens(tokens, document, start, end)
    placed = has_place & (first <= last)
    for at in np.flatnonzero(has_place & ~placed).tolist():
        answers[at] = PlacedAnswer(texts[at], offsets[at], note="it gives no token")
        notes[at] = "it gives no token"
    targets, note = target.encode(texts, tokenizer, config.labels), text_array(notes)
    free = ~placed & to_numpy(note.is_null())

    widened = np.zeros(len(answers), bool)
    (held,) = placed.nonzero()
    low, high = tokens.offsets[first[held], 0], tokens.offsets[last[held], 1]
    wider = (low < start[held]) | (high > end[held])
    for at, before, after in zip(held[wider].tolist(), low[wider].tolist(), high[wider].tolist(), strict=True):
        text = documents[document[at]]
        widened[at] = bool((text[before : starts[at]] + text[ends[at] : after]).strip())

    numeric = {
        "first_token": np.where(placed, first - tokens.bounds[document], -1),
        "last_token": np.where(placed, last - tokens.bounds[document], -1),
        "target_at": len(tokens.ids) + targets.at,
        "target_length": targets.length,
    }
    return {
        "text": text_array(texts),
        "answer_start": to_arrow(offset, has_offset),
        "start": to_arrow(start.astype(np.int32), placed),
        "end": to_arrow(end.astype(np.int32), placed),
        "note": note,
        **{name: to_arrow(values.astype(np.int32)) for name, values in numeric.items()},
        "free": to_arrow(free),
        "widened": to_arrow(widened),
        "target_cut": to_arrow(targets.cut),
        "again": to_arrow(np.array(again, bool)),
        "cuts_word": to_arrow(np.array(cuts_word, bool)),
        "target_unknown": to_arrow(targets.unknown),
        "usable": placed | free,
    }, targets.ids


def _numbers_or_none(values: list[int | None]) -> tuple[Array, Array]:
    """The numbers, and which are there."""
    numbers = np.array([-1 if each is None else each for each in values] if None in values else values, np.int64)
    return numbers.clip(0), numbers >= 0


def _covering_tokens(tokens: Tokens, text: Array, start: Array, end: Array) -> tuple[Array, Array]:
    """The first and last token that overlap each span of characters. Where none does, the last is before the first."""
    (starts, ends), flat = tokens.offsets.T, tokens.offsets.ravel()
    low, high = tokens.bounds[text], tokens.bounds[text + 1]
    first = _bisect(low, high, lambda at: flat.take(2 * at + 1, mode="clip") > start)
    last = _bisect(low, high, lambda at: flat.take(2 * at, mode="clip") >= end) - 1
    # Offsets are nearly always sorted. The texts in which they are not are searched token by token.
    unsorted = np.zeros(len(tokens.bounds), bool)
    steps_back = np.flatnonzero(flat[2:] < flat[:-2]) // 2 + 1
    owner = np.searchsorted(tokens.bounds, steps_back, "right") - 1
    unsorted[owner[steps_back > tokens.bounds[owner]]] = True
    for at in np.flatnonzero(unsorted[text]).tolist():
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
        'list it in input.no_answer if it means "none", or set labels.target: text if answers need not be spans',
    )

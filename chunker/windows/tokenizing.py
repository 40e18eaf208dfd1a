"""Rows as samples and tokens: all that can be known before a window length is chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from chunker import digests
from chunker.arrays import Array, bounds_of, list_array, text_array, text_bytes, to_arrow
from chunker.inputs.answers import UnreadableError, alias_texts, parse_answers
from chunker.inputs.blocks import KEPT
from chunker.inputs.labels import follow_quotes, text_digest
from chunker.inputs.placing import AnswerFields, Context, PlacedAnswer, place_plain
from chunker.inputs.rows import NO_TOKENS, SHIFTED_OFFSETS, TOO_LONG, Problem, Row
from chunker.text import quote
from chunker.tokens.encoder import MAX_PIECE_BYTES, Tokens
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.targets import Target

_NO_TOKEN = Problem(NO_TOKENS, "its context gives no token")
_SHIFTED_OFFSETS = Problem(
    SHIFTED_OFFSETS,
    "its context has a control character at its start or after an added token, which makes this tokenizer give wrong "
    "offsets for all that follows; remove that character",
)
_UNLABELLED = Problem(
    "not labelled",
    "it lacks the column of answers, or nobody has annotated it, although other rows have answers. If such rows really "
    "have no answer, set input.missing_answers: unanswerable",
)
_OUTDATED = Problem(
    "outdated label",
    "its document has changed since the label was made, and the label says that there is no answer, or has "
    "a quote that does not stand exactly once in the present text. Check it again on a new page, and save the labels "
    "anew; or set input.on_bad_row: skip",
)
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


def character_edges(offsets: Any, first: Array, size: Array) -> Array:
    """Return the characters at which runs of tokens start and end. Each has `size` tokens from `first` on."""
    return np.stack([offsets[first][:, 0], offsets[first + size - 1][:, 1]], axis=1)


def tokenize(rows: Rows, tokenizer: Tokenizer, target: Target) -> tuple[pa.RecordBatch, TokenPool]:
    """Return the columns of `Samples`, and the tokens that they refer to."""
    problems = [row.problem for row in rows.rows]
    document_bytes = text_bytes(rows.documents)
    documents = list(map(bytes.decode, document_bytes))
    placed = _place_answers(rows, documents, target, problems)
    label_columns = {}
    if target.labelled and target.config.input.columns.digest:
        label_columns["followed"] = to_arrow(_follow_labels(rows, documents, target, placed, problems))
    questions: dict[str, int] = {}
    question_number = np.array([questions.setdefault(row.question, len(questions)) for row in rows.rows], np.int64)
    tokens = tokenizer.encode(target.to_encode([*document_bytes, *map(str.encode, questions)]))
    # Which of the encoded texts are each row's context and question.
    context = rows.document
    question = question_number + len(documents)

    lengths = np.diff(tokens.bounds)
    is_shifted = np.array(list(map(tokenizer.shifts_offsets, documents)), bool)[context]
    too_long = tokens.too_long[context] | tokens.too_long[question]
    for has_problem, problem in (
        (too_long, _TOO_LONG),
        (lengths[context] == 0, _NO_TOKEN),
        (is_shifted, _SHIFTED_OFFSETS),
    ):
        for at in np.flatnonzero(has_problem).tolist():
            problems[at] = problems[at] or problem
    answers = _AnswerTable(placed, context, documents, tokens, tokenizer, target)
    for at, problem in answers.problems():
        problems[at] = problems[at] or problem

    special = tokenizer.yields_specials(tokens)
    numeric = {
        "sample_offset": rows.sample_offset.astype(np.int64),
        "file_offset": rows.file_offset.astype(np.int32),
        "line": rows.line.astype(np.int64),
        "document_hash": np.frombuffer(b"".join(map(digests.raw, document_bytes)), np.int64)[2 * context],
        "context_at": tokens.bounds[context].astype(np.int32),
        "context_length": lengths[context].astype(np.int32),
        "question_at": tokens.bounds[question].astype(np.int32),
        "question_length": lengths[question].astype(np.int32),
        "unknown_tokens": tokenizer.count_unknown(tokens.ids, tokens.bounds)[context].astype(np.int32),
        "special_text": special[context] | special[question],
        "offset_drift": is_shifted,
    }
    aliases = [alias_texts(row.aliases) if row.aliases else () for row in rows.rows]
    columns = {
        **{name: to_arrow(values) for name, values in numeric.items()},
        "example_id": text_array([row.id for row in rows.rows]),
        "document_id": text_array([row.document_id for row in rows.rows]),
        "question": pa.DictionaryArray.from_arrays(_int32(question_number), text_array(list(questions))),
        "context": pa.DictionaryArray.from_arrays(_int32(context), rows.documents),
        "answers": answers.column(),
        "aliases": list_array(list(map(len, aliases)), text_array(list(chain.from_iterable(aliases)))),
        "only_aliases": to_arrow(np.array([row.only_aliases for row in rows.rows], bool)),
        **label_columns,
        **problem_columns(problems),
        **{KEPT + name: column for name, column in rows.kept.items()},
    }
    ids = np.concatenate([tokens.ids, answers.targets.ids]) if len(answers.targets.ids) else tokens.ids
    return pa.RecordBatch.from_pydict(columns, metadata=rows.metadata), TokenPool(ids, tokens.offsets)


def problem_columns(problems: list[Problem | None]) -> dict[str, pa.Array]:
    if not any(problems):
        return dict.fromkeys(("rejected", "rejected_kind"), pa.nulls(len(problems), pa.string()))
    return {
        "rejected": text_array([problem and problem.reason for problem in problems]),
        "rejected_kind": text_array([problem and problem.kind for problem in problems]),
    }


def _place_answers(
    rows: Rows, documents: list[str], target: Target, problems: list[Problem | None]
) -> list[Sequence[AnswerFields]]:
    """Find each row's answers in its context. A row whose answers cannot be parsed gets an entry in `problems`."""
    settings = target.config.input
    counts_characters = settings.offset_unit == "characters"
    needs_label = target.labelled and settings.missing_answers == "bad_row"
    answers: list[Sequence[AnswerFields]] = [()] * len(problems)
    context = Context("")
    for at, (row, number) in enumerate(zip(rows.rows, rows.document.tolist(), strict=True)):
        if row.is_unlabelled and needs_label:
            problems[at] = row.problem or _UNLABELLED
        if row.problem or (row.answers is None and row.starts is None and row.ends is None):
            continue
        placed = place_plain(row.answers, documents[number]) if counts_characters else None
        if placed is None:
            if context.text is not documents[number]:
                context = Context(documents[number])
            try:
                given = parse_answers(row.answers, row.starts, row.ends, context.text)
            except UnreadableError as error:
                problems[at] = Problem("unreadable answers", str(error))
                continue
            placed = [each for answer in given for each in target.place(answer, context)]
        if settings.no_answer:
            placed = [answer for answer in placed if PlacedAnswer._make(answer).text.strip() not in settings.no_answer]
        answers[at] = placed
    return answers


def _follow_labels(
    rows: Rows,
    documents: list[str],
    target: Target,
    placed: list[Sequence[AnswerFields]],
    problems: list[Problem | None],
) -> Array:
    """Place anew the labels whose document has changed, and tell which those are. An outdated one gets a problem."""
    no_answer = target.config.input.no_answer
    is_followed = np.zeros(len(problems), bool)
    for at, (row, number) in enumerate(zip(rows.rows, rows.document.tolist(), strict=True)):
        context = documents[number]
        if problems[at] or row.digest in (None, text_digest(context)):
            continue
        # The quotes are parsed again, since a placed answer may have taken its text from an offset that is stale.
        given = parse_answers(row.answers, row.starts, row.ends, context)
        texts = [answer.text.strip() for answer in given]
        followed = follow_quotes([text for text in texts if text not in no_answer], context)
        if followed is None:
            placed[at] = ()
            problems[at] = _OUTDATED
        else:
            placed[at] = [PlacedAnswer(text, start, start, start + len(text)) for text, start in followed]
            is_followed[at] = True
    return is_followed


class _AnswerTable:
    """A unit's answers with the tokens that they cover. Its arrays have one entry an answer.

    `context` tells which of `documents`, and of the texts in `tokens`, is each row's.
    """

    def __init__(
        self,
        of_rows: list[Sequence[AnswerFields]],
        context: Array,
        documents: list[str],
        tokens: Tokens,
        tokenizer: Tokenizer,
        target: Target,
    ) -> None:
        self._documents = documents
        self._tokens = tokens
        self._target = target
        self._per_row = np.array(list(map(len, of_rows)), np.int64)
        self._document = np.repeat(context, self._per_row)
        answers = list(chain.from_iterable(of_rows))
        self._fields = {name: list(map(itemgetter(at), answers)) for at, name in enumerate(PlacedAnswer._fields)}
        self._start, has_place = _optional_numbers(self._fields["start"])
        self._end, _ = _optional_numbers(self._fields["end"])
        self._first, self._last = _covering_tokens(tokens, self._document, self._start, self._end)
        self._placed = has_place & (self._first <= self._last)
        self._free = np.zeros(len(answers), bool)
        notes = self._fields["note"]
        for at in np.flatnonzero(~self._placed).tolist():
            if has_place[at]:
                notes[at] = "it gives no token"
            self._free[at] = notes[at] is None
        self.targets = target.encode(self._fields["text"], tokenizer)

    def problems(self) -> Iterator[tuple[int, Problem]]:
        """Yield the rows that have answers, but none that can be a label."""
        bounds = bounds_of(self._per_row)
        usable_per_row = np.diff(bounds_of(self._placed | self._free)[bounds])
        for row in np.flatnonzero((self._per_row > 0) & (usable_per_row == 0)).tolist():
            text, offset, note = (self._fields[name][bounds[row]] for name in ("text", "answer_start", "note"))
            where = "" if offset is None else f" at {offset}"
            remedy = 'correct its text or offset, list it in input.no_answer if it means "none"'
            if self._target.expects_offsets:
                remedy += ", or set labels.target: text if answers need not be spans"
            reason = f"its answer {quote(text)}{where} cannot be placed ({note}); {remedy}"
            yield row, Problem("answer cannot be placed", reason)

    def column(self) -> pa.Array:
        """Make the `answers` column of the samples."""
        context_at = self._tokens.bounds[self._document]
        fields = {
            "text": text_array(self._fields["text"]),
            "answer_start": to_arrow(*_optional_numbers(self._fields["answer_start"])),
            "start": _int32(self._start, self._placed),
            "end": _int32(self._end, self._placed),
            "note": text_array(self._fields["note"]),
            "first_token": _int32(np.where(self._placed, self._first - context_at, -1)),
            "last_token": _int32(np.where(self._placed, self._last - context_at, -1)),
            "target_at": _int32(len(self._tokens.ids) + self.targets.at),  # in the pool, targets follow all texts
            "target_length": _int32(self.targets.length),
            "free": to_arrow(self._free),
            "widened": to_arrow(self._widened()),
            "target_cut": to_arrow(self.targets.is_truncated),
            "again": to_arrow(np.array(self._fields["again"], bool)),
            "cuts_word": to_arrow(np.array(self._fields["cuts_word"], bool)),
            "target_unknown": to_arrow(self.targets.has_unknown),
        }
        if self.targets.further_length is not None:
            fields["further_length"] = _int32(self.targets.further_length)
        return list_array(self._per_row, pa.StructArray.from_arrays(fields.values(), list(fields)))

    def _widened(self) -> Array:
        """Tell whether each answer's tokens cover more than its text and white space."""
        placed = np.flatnonzero(self._placed)
        low = self._tokens.offsets[self._first[placed], 0]
        high = self._tokens.offsets[self._last[placed], 1]
        wider = (low < self._start[placed]) | (high > self._end[placed])
        widened = np.zeros(len(self._placed), bool)
        for at, start, end in zip(placed[wider].tolist(), low[wider].tolist(), high[wider].tolist(), strict=True):
            text = self._documents[self._document[at]]
            surplus = text[start : self._start[at]] + text[self._end[at] : end]
            widened[at] = bool(surplus.strip())
        return widened


def _int32(numbers: Array, valid: Array | None = None) -> pa.Array:
    return to_arrow(numbers.astype(np.int32), valid)


def _optional_numbers(values: list[int | None]) -> tuple[Array, Array]:
    """Return the numbers, and which are given: [7, None, -1] gives [7, 0, 0] and [True, False, False]."""
    if None in values:
        values = [-1 if each is None else each for each in values]
    numbers = np.array(values, np.int64)
    return numbers.clip(0), numbers >= 0


def _covering_tokens(tokens: Tokens, text: Array, start: Array, end: Array) -> tuple[Array, Array]:
    """Find the first and last token that overlap each span of a text. Where none does, the last is before the first."""
    low = tokens.bounds[text]
    high = tokens.bounds[text + 1]
    starts, ends = tokens.offsets.T
    first = _first_above(ends, start, low, high)
    last = _first_above(starts, end - 1, low, high) - 1
    # Offsets are nearly always sorted. The texts in which they are not are searched token by token.
    for at in np.flatnonzero(_has_unsorted_offsets(tokens)[text]).tolist():
        own = slice(low[at], high[at])
        covered = low[at] + np.flatnonzero((ends[own] > start[at]) & (starts[own] < end[at]))
        first[at], last[at] = (covered[0], covered[-1]) if len(covered) else (0, -1)
    return first, last


def _first_above(values: Array, limit: Array, low: Array, high: Array) -> Array:
    """Bisect each sorted range `values[low:high]` for its first value above the limit. Return `high` if it has none."""
    is_open = low < high
    while is_open.any():
        middle = (low + high) // 2
        is_above = values[np.minimum(middle, len(values) - 1)] > limit
        low = np.where(is_open & ~is_above, middle + 1, low)
        high = np.where(is_open & is_above, middle, high)
        is_open = low < high
    return low


def _has_unsorted_offsets(tokens: Tokens) -> Array:
    """Tell for each text whether any of its tokens starts or ends before the previous one does."""
    flat = tokens.offsets.ravel()
    steps_back = np.flatnonzero(flat[2:] < flat[:-2]) // 2 + 1
    text = np.searchsorted(tokens.bounds, steps_back, "right") - 1
    unsorted = np.zeros(len(tokens.bounds), bool)
    unsorted[text[steps_back > tokens.bounds[text]]] = True  # a text's first token may step back
    return unsorted

"""Rows as samples and tokens: all that can be known before a window length is chosen."""

from collections.abc import Callable, Iterator, Sequence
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
from chunker.inputs.placing import AnswerFields, Context, PlacedAnswer, place_plain
from chunker.inputs.rows import DRIFTS, NO_TOKENS, TOO_LONG, Problem, Row
from chunker.text import quote
from chunker.tokens.encoder import MAX_PIECE_BYTES, Tokens
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.samples import dictionary_array
from chunker.windows.targets import Target

# A unit's answers with the tokens that they cover, as the `answers` column of its samples.


class AnswerTable:
    """Its arrays have one entry an answer. `context` numbers each row's text among `documents` and `tokens`."""

    def __init__(
        self,
        of_rows: list[Sequence[AnswerFields]],
        context: Array,
        documents: list[str],
        tokens: Tokens,
        tokenizer: Tokenizer,
        target: Target,
    ) -> None:
        answers, self._per_row = list(chain.from_iterable(of_rows)), np.array(list(map(len, of_rows)), np.int64)
        names = enumerate(PlacedAnswer._fields)
        self._fields: dict[str, list[Any]] = {name: list(map(itemgetter(at), answers)) for at, name in names}
        self._document, self._documents, self._tokens = np.repeat(context, self._per_row), documents, tokens
        self._start, has_place = _numbers_or_none(self._fields["start"])
        self._end, _ = _numbers_or_none(self._fields["end"])
        self._first, self._last = _covering_tokens(tokens, self._document, self._start, self._end)
        self._placed = has_place & (self._first <= self._last)
        self._free = np.zeros(len(answers), bool)
        notes = self._fields["note"]
        for at in np.flatnonzero(~self._placed).tolist():
            notes[at] = "it gives no token" if has_place[at] else notes[at]
            self._free[at] = notes[at] is None
        self._expects_offsets = target.expects_offsets
        self.targets = target.encode(self._fields["text"], tokenizer)

    def problems(self) -> Iterator[tuple[int, Problem]]:
        """The rows that have answers, but none that can be a label."""
        bounds = bounds_of(self._per_row)
        usable = np.diff(bounds_of(self._placed | self._free)[bounds])
        for row in np.flatnonzero((self._per_row > 0) & (usable == 0)).tolist():
            text, offset, note = (self._fields[name][bounds[row]] for name in ("text", "answer_start", "note"))
            as_text = ", or set labels.target: text if answers need not be spans" if self._expects_offsets else ""
            reason = (
                f"its answer {quote(text)}{'' if offset is None else f' at {offset}'} cannot be placed ({note}); "
                f'correct its text or offset, list it in input.no_answer if it means "none"{as_text}'
            )
            yield row, Problem("answer cannot be placed", reason)

    def column(self) -> pa.Array:
        """`target_at` counts from the start of the unit's tokens, where the targets come after all texts."""
        placed, context_at = self._placed, self._tokens.bounds[self._document]
        fields = {
            "text": text_array(self._fields["text"]),
            "answer_start": to_arrow(*_numbers_or_none(self._fields["answer_start"])),
            "start": to_arrow(self._start.astype(np.int32), placed),
            "end": to_arrow(self._end.astype(np.int32), placed),
            "note": text_array(self._fields["note"]),
            "first_token": to_arrow(np.where(placed, self._first - context_at, -1).astype(np.int32)),
            "last_token": to_arrow(np.where(placed, self._last - context_at, -1).astype(np.int32)),
            "target_at": to_arrow((len(self._tokens.ids) + self.targets.at).astype(np.int32)),
            "target_length": to_arrow(self.targets.length.astype(np.int32)),
            "free": to_arrow(self._free),
            "widened": to_arrow(self._widened()),
            "target_cut": to_arrow(self.targets.cut),
            "again": to_arrow(np.array(self._fields["again"], bool)),
            "cuts_word": to_arrow(np.array(self._fields["cuts_word"], bool)),
            "target_unknown": to_arrow(self.targets.unknown),
        }
        return list_array(self._per_row, pa.StructArray.from_arrays(fields.values(), list(fields)))

    def _widened(self) -> Array:
        """Whether an answer's tokens cover more than its text and white space."""
        (placed,), widened = self._placed.nonzero(), np.zeros(len(self._placed), bool)
        low, high = self._tokens.offsets[self._first[placed], 0], self._tokens.offsets[self._last[placed], 1]
        wider = (low < self._start[placed]) | (high > self._end[placed])
        for at, before, after in zip(placed[wider].tolist(), low[wider].tolist(), high[wider].tolist(), strict=True):
            text = self._documents[self._document[at]]
            widened[at] = bool((text[before : self._start[at]] + text[self._end[at] : after]).strip())
        return widened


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
    return low


_NO_TOKEN = Problem(NO_TOKENS, "its context gives no token")
_DRIFTS = Problem(
    DRIFTS,
    "its context has a control character at its start or after an added token, which makes this tokenizer give wrong "
    "offsets for all that follows; remove that character",
)
_UNLABELLED = Problem(
    "not labelled",
    "it lacks the column of answers, or nobody has annotated it, although other rows have answers. If such rows really "
    "have no answer, set input.missing_answers: unanswerable",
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


def tokenize(rows: Rows, tokenizer: Tokenizer, target: Target) -> tuple[pa.RecordBatch, TokenPool]:
    """The columns of `Samples`, and the tokens that they refer to."""
    problems = [row.problem for row in rows.rows]
    documents = text_bytes(rows.documents)
    texts = list(map(bytes.decode, documents))
    placed = _place_answers(rows, texts, target, problems)
    numbers: dict[str, int] = {}
    question = np.array([numbers.setdefault(row.question, len(numbers)) for row in rows.rows], np.int64)
    tokens = tokenizer.encode(target.to_encode([*documents, *map(str.encode, numbers)]))
    context, asked, lengths = rows.document, question + len(rows.documents), np.diff(tokens.bounds)

    answers = AnswerTable(placed, context, texts, tokens, tokenizer, target)
    too_long = tokens.too_long[context] | tokens.too_long[asked]
    for at in np.flatnonzero(too_long | (lengths[context] == 0)).tolist():
        problems[at] = problems[at] or (_TOO_LONG if too_long[at] else _NO_TOKEN)
    drifts = np.array(list(map(tokenizer.drifts, texts)), bool)[context]
    for at in np.flatnonzero(drifts).tolist():
        problems[at] = problems[at] or _DRIFTS
    for at, problem in answers.problems():
        problems[at] = problems[at] or problem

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
        "offset_drift": drifts,
    }
    aliases = [alias_texts(row.aliases) if row.aliases else () for row in rows.rows]
    columns = {
        **{name: to_arrow(values) for name, values in numeric.items()},
        "example_id": text_array([row.id for row in rows.rows]),
        "document_id": text_array([row.document_id for row in rows.rows]),
        "question": dictionary_array(question, text_array(list(numbers))),
        "context": dictionary_array(context, rows.documents),
        "answers": answers.column(),
        "aliases": list_array(list(map(len, aliases)), text_array([each for row in aliases for each in row])),
        "only_aliases": to_arrow(np.array([row.only_aliases for row in rows.rows], bool)),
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
    """The answers of each row. A row whose answers cannot be read gets its problem."""
    counts_characters, no_answer = target.config.input.offset_unit == "characters", target.config.input.no_answer
    answers: list[Sequence[AnswerFields]] = [()] * len(problems)
    needs_label = target.labelled and target.config.input.missing_answers == "bad_row"
    context = Context("")
    for at, (row, number) in enumerate(zip(rows.rows, rows.document.tolist(), strict=True)):
        if row.is_unlabelled and needs_label:
            problems[at] = row.problem or _UNLABELLED
        if row.problem or (row.answers is None and row.starts is None and row.ends is None):
            continue
        placed = place_plain(row.answers, documents[number]) if counts_characters else None
        if placed is None:
            context = context if context.text is documents[number] else Context(documents[number])
            try:
                given = parse_answers(row.answers, row.starts, row.ends, context.text)
            except UnreadableError as error:
                problems[at] = Problem("unreadable answers", str(error))
                continue
            placed = [each for answer in given for each in target.place(answer, context)]
        if no_answer:
            placed = [answer for answer in placed if PlacedAnswer._make(answer).text.strip() not in no_answer]
        answers[at] = placed
    return answers

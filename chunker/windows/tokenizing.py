"""Rows as samples and tokens: all that can be known before a window length is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from chunker import digests
from chunker.arrays import Array, list_array, text_array, text_bytes, to_arrow
from chunker.inputs.answers import UnreadableError, alias_texts, parse_answers
from chunker.inputs.blocks import KEPT
from chunker.inputs.placing import AnswerFields, Context, PlacedAnswer, place_plain
from chunker.inputs.rows import DRIFTS, NO_TOKENS, TOO_LONG, Problem, Row
from chunker.tokens.encoder import MAX_PIECE_BYTES
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.samples import dictionary_array
from chunker.windows.targets_base import Target
from chunker.windows.tokenizing_answer_table import AnswerTable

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

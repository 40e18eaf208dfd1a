"""A unit's files, held against its texts tokenized afresh.

The rules are written out a second time here, plainly, so that a fault in the fast code cannot hide.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, column_to_numpy, ranges, to_arrow, to_numpy
from chunker.encoding.spec import single_text_ids, target_room
from chunker.inputs.blocks import KEPT
from chunker.store.folder import samples_name
from chunker.store.manifest import UnitFacts
from chunker.store.output import Output
from chunker.store.shards import unpack_tokens
from chunker.verifying.whole_texts import encode_whole
from chunker.windows.layout import first_tokens
from chunker.windows.source import cls_positions
from chunker.windows.tokenizing import to_encode

_LIST_COLUMNS = ("input_ids", "token_type_ids", "global_attention_mask", "offset_mapping")


class _Gold(NamedTuple):
    first: int  # tokens of the context; -1 for an answer without a place
    last: int
    number: int  # among the answers of its row; the same for all places of a text target
    target: list[int]


class _Expected:
    """What a unit's samples give. `context` and `question` are each row's texts among `tokens`."""

    def __init__(self, output: Output, unit: UnitFacts) -> None:
        self.samples, self.config, self.spec = output.samples(unit), output.config, output.manifest.tokenizer
        self._backend, self._target = output.tokenizer.backend, cache(self._encode_target)
        contexts, questions = self.samples.batch["context"], self.samples.batch["question"]
        if not pa.types.is_dictionary(questions.type):  # as in format 1
            questions = questions.dictionary_encode(null_encoding="encode")
        texts = [text or "" for text in (*contexts.dictionary.to_pylist(), *questions.dictionary.to_pylist())]
        self.tokens = encode_whole(output.tokenizer, to_encode(list(map(str.encode, texts)), self.config.labels))
        self.context, self.question = to_numpy(contexts.indices), to_numpy(questions.indices) + len(contexts.dictionary)
        self._edges = lru_cache(1)(self._token_edges)
        self.misplaced: int | None = None  # a row with an answer that is not at its place
        self.gold = [
            list(self._gold(row, answers, texts[self.context[row]])) if self.samples.readable[row] else []
            for row, answers in enumerate(self.samples.values("answers"))
        ]

    def _token_edges(self, text: int) -> tuple[Array, Array]:
        """Sorted, whatever the offsets: the latest end up to each token, and the earliest start from it on."""
        starts, ends = self.tokens.offsets[self.tokens.bounds[text] : self.tokens.bounds[text + 1]].T
        return np.maximum.accumulate(ends, dtype=int), np.minimum.accumulate(starts[::-1], dtype=int)[::-1].copy()

    def _gold(self, row: int, answers: list[dict[str, Any]], context: str) -> Iterator[_Gold]:
        labels = self.config.labels
        for number, answer in _numbered(answers):
            text, start, end = answer["text"].strip(), answer["start"], answer["end"]
            target = self._target(text) if labels.target == "text" else []
            if start is not None:
                self.misplaced = self.misplaced if _is_at(context[start:end], text, labels.target) else row
                ends, starts = self._edges(self.context[row])
                yield _Gold(int(ends.searchsorted(start, "right")), int(starts.searchsorted(end)) - 1, number, target)
            elif not answer["note"] and labels.target == "text":
                yield _Gold(-1, -1, number, target)

    def _encode_target(self, text: str) -> list[int]:
        before, after = single_text_ids(self._backend)
        room = target_room(self._backend, self.config.labels.max_target_tokens)
        return [*before, *self._backend.encode(text)[0][:room], *after]

    def lengths(self, texts: Array) -> Array:
        lengths: Array = self.tokens.bounds[texts + 1] - self.tokens.bounds[texts]
        return lengths


def _numbered(answers: list[dict[str, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    return zip(accumulate(int(not answer["again"]) for answer in answers), answers, strict=True)


def _is_at(span: str, text: str, target: str) -> bool:
    """A text target may differ from its place in case, white space and punctuation."""
    given, found = (re.sub(r"\W", "", unicodedata.normalize("NFC", each)) for each in (text, span))
    return span == text or (target == "text" and bool(re.fullmatch(given, found, re.IGNORECASE)))


def broken_rule(output: Output, unit: UnitFacts) -> str | None:
    """The first that is found."""
    expected, table = _Expected(output, unit), output.shard(unit)
    if expected.misplaced is not None:
        return f"an answer of sample {expected.samples.sample_index[expected.misplaced]} is not at its place"
    check = _check_tokens if output.manifest.layout == "compact" else _check_windows
    return next(check(expected, table, unit), None)


def _check_tokens(expected: _Expected, table: pa.Table, unit: UnitFacts) -> Iterator[str]:
    pool, samples, tokens = unpack_tokens(table), expected.samples, expected.tokens
    if not np.array_equal(pool.ids[: len(tokens.ids)], tokens.ids):
        yield "it does not hold the tokens of its documents and questions"
    if pool.offsets and not np.array_equal(pool.offsets[: len(tokens.ids)], tokens.offsets):
        yield "it has wrong offsets"
    for name, texts in (("context", expected.context), ("question", expected.question)):
        places = tokens.bounds[texts], expected.lengths(texts)
        if not np.array_equal((samples.array(f"{name}_at"), samples.array(f"{name}_length")), places):
            yield f"{samples_name(unit.key)} points to other tokens than those of a {name}"
    if samples.array("sample_offset")[0] != 0 or (np.diff(np.sort(samples.array("sample_offset"))) < 1).any():
        yield f"{samples_name(unit.key)} numbers its samples wrongly"
    for row, answers in enumerate(samples.values("answers")):
        stored = [
            _Gold(a["first_token"], a["last_token"], number, pool.ids[a["target_at"] :][: a["target_length"]].tolist())
            for number, a in _numbered(answers)
            if a["first_token"] >= 0 or a["free"]
        ]
        if samples.readable[row] and stored != expected.gold[row]:
            yield f"sample {samples.sample_index[row]} has a label that is not its answer"


def _check_windows(expected: _Expected, table: pa.Table, unit: UnitFacts) -> Iterator[str]:
    chunked, counts = expected.samples.readable, unit.counts
    if (len(table), len(chunked), chunked.sum()) != (counts.windows, counts.rows, counts.samples):
        yield f"it and {samples_name(unit.key)} do not hold the rows and windows that the manifest counts"
    rows, numbers, begin, stop, length = (
        column_to_numpy(table[name])
        for name in ("sample_index", "window_index", "context_start", "context_end", "length")
    )
    rows = rows - unit.first_sample
    if not np.isin(rows, np.flatnonzero(chunked)).all():
        yield "a window belongs to no chunked sample"
    # Full windows that start one step apart overlap by exactly the stride.
    first = first_tokens(numbers, length - (stop - begin), expected.config.windows)
    done = 0
    for batch in table.to_batches():
        part, done = slice(done, done + len(batch)), done + len(batch)
        for rule, flags in _window_rules(expected, batch, rows[part], first[part]):
            if flags.any():
                at = part.start + int(flags.argmax())
                yield f"window {numbers[at]} of sample {unit.first_sample + rows[at]} {rule}"
    is_last = first + stop - begin == expected.lengths(expected.context[rows])
    yield from _check_sequence(expected, unit, rows, numbers, is_last)
    wrong = _wrong_label(expected, table, rows, first) if "has_answer" in table.column_names else None
    if wrong is not None:
        window = f"window {numbers[wrong]} of sample {unit.first_sample + rows[wrong]}"
        yield f"{window} has a label that is not its first whole answer"


def _window_rules(expected: _Expected, batch: pa.RecordBatch, rows: Array, first: Array) -> Iterator[tuple[str, Array]]:
    """Each rule, with the windows that break it. A rule counts on those before it."""
    settings, spec, tokens, names = expected.config.windows, expected.spec, expected.tokens, batch.schema.names
    begin, stop, length, number = (
        to_numpy(batch[n]) for n in ("context_start", "context_end", "length", "window_index")
    )
    size, left = stop - begin, expected.lengths(expected.context[rows]) - first
    differ = [np.diff(to_numpy(batch[name].offsets)) != length for name in _LIST_COLUMNS if name in names]
    yield "has columns of different lengths", np.any(differ, axis=0)
    yield "has its context out of bounds", (begin < 0) | (size < 1) | (stop > length) | (length > settings.max_length)
    is_short = ((size < left) & (length != settings.max_length)) | ((number > 0) & (size <= settings.stride))
    yield "does not overlap its neighbour by the stride", (size > left) | is_short | (number < 0)

    question, context = spec.slot("question") or 0, spec.slot("context") or 0
    widths = np.ones((len(rows), len(spec.slots)), np.int64)
    widths[:, question] = expected.lengths(expected.question[rows]).clip(0, settings.max_question_tokens)
    widths[:, context] = size
    yield "has its parts in the wrong places", (widths.sum(1) != length) | (widths[:, :context].sum(1) != begin)

    slot = np.repeat(np.tile(np.arange(len(spec.slots), dtype=np.int16), len(rows)), widths.ravel())
    starts, in_context = to_numpy(batch["input_ids"].offsets)[:-1], slot == context
    fresh = ranges(tokens.bounds[expected.context[rows]] + first, size)

    def anywhere(differs: Array) -> Array:
        windows: Array = np.logical_or.reduceat(differs, starts)
        return windows

    ids = np.array([each.token_id or 0 for each in spec.slots], np.int32)[slot]
    ids[in_context] = tokens.ids[fresh]
    ids[slot == question] = tokens.ids[ranges(tokens.bounds[expected.question[rows]], widths[:, question])]
    wrong = to_numpy(batch["input_ids"].values) != ids
    yield "does not hold its context's tokens", anywhere(wrong & in_context)
    yield "does not hold its question and special tokens", anywhere(wrong)
    if "token_type_ids" in names:
        types = np.array([each.type_id for each in spec.slots], np.int8)[slot]
        yield "has wrong token types", anywhere(to_numpy(batch["token_type_ids"].values) != types)
    if "global_attention_mask" in names:
        is_global = (slot <= question) & ~in_context & (settings.global_attention == "question")
        is_global[starts + cls_positions(spec, begin, stop, length)] |= settings.global_attention == "cls"
        yield "has a wrong global mask", anywhere(to_numpy(batch["global_attention_mask"].values) != is_global)
    if "offset_mapping" in names:
        pairs = batch["offset_mapping"].values
        wrong = to_numpy(pairs.is_valid()) != in_context
        stored = to_numpy(pairs.values).view(np.int64)[in_context]
        wrong[in_context] |= stored != tokens.offsets.view(np.int64).ravel()[fresh]
        yield "has wrong offsets", anywhere(wrong)
    for name in ("example_id", "document_id", *expected.samples.kept_schema.names):
        if name in names:
            own = expected.samples.column(KEPT + name if name in expected.samples.kept_schema.names else name)
            if not batch[name].equals(own := own.take(to_arrow(rows))):  # by `repr`, since NaN equals nothing
                same = [repr(a) == repr(b) for a, b in zip(batch[name].to_pylist(), own.to_pylist(), strict=True)]
                yield f"has another {name} than its sample", ~np.array(same)


def _check_sequence(expected: _Expected, unit: UnitFacts, rows: Array, numbers: Array, is_last: Array) -> Iterator[str]:
    steps, chunked, config = np.diff(rows), expected.samples.readable, expected.config
    least = 0 if config.labels.answers == "each" else 1
    if ((steps < 0) | ((steps == 0) & (np.diff(numbers) < least))).any():
        yield "its windows are out of order"
    if not unit.counts.dropped_windows and len(rows):
        # A sample has all its windows if the one that ends it has the number that their count implies.
        is_last = is_last | (numbers + 1 == config.windows.max_windows)
        due = np.zeros(len(chunked), np.int64)
        due[rows[is_last]] = numbers[is_last] + 1
        is_new = np.append(True, (steps != 0) | (np.diff(numbers) != 0))
        uncovered = chunked & ((due == 0) | (due != np.bincount(rows[is_new], minlength=len(chunked))))
        if uncovered.any():
            yield f"the windows of sample {unit.first_sample + uncovered.argmax()} do not cover its context"


def _wrong_label(expected: _Expected, table: pa.Table, rows: Array, first: Array) -> int | None:
    """The first window whose label is not what the label rule gives."""
    begin, stop, length = (column_to_numpy(table[name]) for name in ("context_start", "context_end", "length"))
    cls, writes = cls_positions(expected.spec, begin, stop, length).tolist(), "labels" in table.column_names
    columns = ("labels",) if writes else ("start_positions", "end_positions")
    stored = list(zip(*(table[name].to_pylist() for name in ("has_answer", *columns)), strict=True))
    in_order = lru_cache(1)(lambda row: sorted(expected.gold[row]))
    at = 0
    for (row, low, size), copies in groupby(zip(rows.tolist(), first.tolist(), (stop - begin).tolist(), strict=True)):
        whole = _whole_answers(in_order(row), low, low + size)[
            : None if expected.config.labels.answers == "each" else 1
        ]
        shift = int(begin[at]) - low
        due = [(True, g.target) if writes else (True, g.first + shift, g.last + shift) for g in whole]
        due = due or [(False, list(expected.spec.no_answer_ids)) if writes else (False, cls[at], cls[at])]
        if stored[at : at + len(list(copies))] != due:
            return at
        at += len(due)
    return None


def _whole_answers(gold: list[_Gold], low: int, high: int) -> list[_Gold]:
    """The distinct answers inside these tokens, in the input's order. `gold` is sorted."""
    free, starting = gold[: bisect_left(gold, (0,))], gold[bisect_left(gold, (low,)) : bisect_left(gold, (high,))]
    distinct: dict[object, _Gold] = {}
    for each in sorted((*free, *starting), key=lambda each: each.number):
        if each.last < high:
            distinct.setdefault(each[:2] if each.first >= 0 else tuple(each.target), each)
    return [next(places) for _, places in groupby(distinct.values(), lambda each: each.number)]

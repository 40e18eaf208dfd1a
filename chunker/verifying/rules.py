"""A unit's files, held against what its texts are expected to give."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, column_to_numpy, ranges, to_arrow, to_numpy
from chunker.inputs.blocks import KEPT
from chunker.store.folder import samples_name
from chunker.store.manifest import UnitFacts
from chunker.store.output import Output
from chunker.store.shards import unpack_tokens
from chunker.verifying.expected import Expected, numbered
from chunker.verifying.labels import Gold

_LIST_COLUMNS = ("input_ids", "token_type_ids", "global_attention_mask", "offset_mapping")
_CHAT_LIST_COLUMNS = ("attention_mask", "labels")


def broken_rule(output: Output, unit: UnitFacts) -> str | None:
    """The first that is found."""
    expected, table = Expected(output, unit), output.shard(unit)
    if expected.misplaced is not None:
        return f"an answer of sample {expected.samples.sample_index[expected.misplaced]} is not at its place"
    check = _check_tokens if output.manifest.layout == "compact" else _check_windows
    return next(check(expected, table, unit), None)


def _check_tokens(expected: Expected, table: pa.Table, unit: UnitFacts) -> Iterator[str]:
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
            Gold(a["first_token"], a["last_token"], number, pool.ids[a["target_at"] :][: a["target_length"]].tolist())
            for number, a in numbered(answers)
            if a["first_token"] >= 0 or a["free"]
        ]
        if samples.readable[row] and stored != expected.gold[row]:
            yield f"sample {samples.sample_index[row]} has a label that is not its answer"


def _check_windows(expected: Expected, table: pa.Table, unit: UnitFacts) -> Iterator[str]:
    chunked, counts = expected.samples.readable, unit.counts
    if (len(table), len(chunked), chunked.sum()) != (counts.windows, counts.rows, counts.samples):
        yield f"it and {samples_name(unit.key)} do not hold the rows and windows that the manifest counts"
    rows, numbers = column_to_numpy(table["sample_index"]) - unit.first_sample, column_to_numpy(table["window_index"])
    if not np.isin(rows, np.flatnonzero(chunked)).all():
        yield "a window belongs to no chunked sample"

    def window(at: int | np.intp) -> str:
        return f"window {numbers[at]} of sample {unit.first_sample + rows[at]}"

    bounds, first, size, is_kept = expected.cuts()
    if (is_surplus := (numbers < 0) | (numbers >= np.diff(bounds)[rows])).any():
        yield f"{window(is_surplus.argmax())} is not cut where the settings say"
    places, done = bounds[rows] + numbers, 0  # among all the windows that are expected
    if not is_kept[places].all():
        yield f"{window(is_kept[places].argmin())} is not among the best for its question"
    for batch in table.to_batches():
        part, done = slice(done, done + len(batch)), done + len(batch)
        for rule, flags in _window_rules(expected, batch, rows[part], first[places[part]], size[places[part]]):
            if flags.any():
                yield f"{window(part.start + flags.argmax())} {rule}"
    if (np.diff(places) < (0 if expected.config.labels.answers == "each" else 1)).any():
        yield "its windows are out of order"
    if not counts.dropped_windows and len(missing := np.setdiff1d(np.flatnonzero(is_kept), places)):
        sample = unit.first_sample + bounds.searchsorted(missing[0], "right") - 1
        yield f"sample {sample} lacks a window"
    if "has_answer" in table.column_names and (wrong := _wrong_label(expected, table, rows, first[places])) is not None:
        yield f"{window(wrong)} has a label that is not its first whole answer"


def _window_rules(
    expected: Expected, batch: pa.RecordBatch, rows: Array, first: Array, size: Array
) -> Iterator[tuple[str, Array]]:
    """Each rule, with the windows that break it. A rule counts on those before it."""
    settings, spec, tokens, names = expected.config.windows, expected.spec, expected.tokens, batch.schema.names
    begin, stop, length = (to_numpy(batch[name]) for name in ("context_start", "context_end", "length"))
    is_chat = expected.config.is_chat
    lists = [name for name in _LIST_COLUMNS + _CHAT_LIST_COLUMNS * is_chat if name in names]
    differ = [np.diff(to_numpy(batch[name].offsets)) != length for name in lists]
    yield "has columns of different lengths", np.any(differ, axis=0)
    is_outside = (begin < 0) | (stop <= begin) | (stop > length) | (length > settings.max_length)
    yield "has its context out of bounds", is_outside
    yield "is not cut where the settings say", stop - begin != size

    question, context, answer = spec.slot("question") or 0, spec.slot("context") or 0, len(spec.slots)
    prompt = to_numpy(batch["prompt_length"]) if is_chat else length
    widths = np.ones((len(rows), answer + 1), np.int64)
    widths[:, question] = expected.lengths(expected.question[rows]).clip(0, settings.max_question_tokens)
    widths[:, context] = size
    widths[:, answer] = (length - prompt).clip(0) if "labels" in lists else 0
    ends = widths[:, :context].sum(1), widths[:, :answer].sum(1), widths.sum(1)
    yield "has its parts in the wrong places", np.any(np.not_equal(ends, (begin, prompt, length)), axis=0)

    slot = np.repeat(np.tile(np.arange(answer + 1), len(rows)).astype(np.min_scalar_type(answer)), widths.ravel())
    starts, in_context = to_numpy(batch["input_ids"].offsets)[:-1], slot == context
    fresh = ranges(tokens.bounds[expected.context[rows]] + first, size)

    def anywhere(differs: Array) -> Array:
        windows: Array = np.logical_or.reduceat(differs, starts)
        return windows

    ids = np.array([*(each.token_id or 0 for each in spec.slots), 0], np.int32)[slot]
    ids[in_context] = tokens.ids[fresh]
    ids[slot == question] = tokens.ids[ranges(tokens.bounds[expected.question[rows]], widths[:, question])]
    stored_ids = to_numpy(batch["input_ids"].values)
    wrong = stored_ids != ids
    yield "does not hold its context's tokens", anywhere(wrong & in_context)
    yield "does not hold its question and special tokens", anywhere(wrong & (slot != answer))
    if "labels" in lists:
        labels = np.where(slot == answer, stored_ids, -100)
        yield "has labels that are not its answer's tokens", anywhere(to_numpy(batch["labels"].values) != labels)
    if "attention_mask" in lists:
        yield "has a wrong attention mask", anywhere(to_numpy(batch["attention_mask"].values) != 1)
    if "token_type_ids" in names:
        types = np.array([*(each.type_id for each in spec.slots), 0], np.int8)[slot]
        yield "has wrong token types", anywhere(to_numpy(batch["token_type_ids"].values) != types)
    if "global_attention_mask" in names:
        is_global = (slot <= question) & ~in_context & (settings.global_attention == "question")
        is_global[starts + spec.cls_positions(begin, stop, length)] |= settings.global_attention == "cls"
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


def _wrong_label(expected: Expected, table: pa.Table, rows: Array, first: Array) -> int | None:
    """The first window whose label is not what the label rule gives."""
    begin, stop, length = (column_to_numpy(table[name]) for name in ("context_start", "context_end", "length"))
    cls, rule = expected.spec.cls_positions(begin, stop, length).tolist(), expected.rule
    stored = list(zip(table["has_answer"].to_pylist(), *rule.stored(table), strict=True))
    at = 0
    for (row, low, size), copies in groupby(zip(rows.tolist(), first.tolist(), (stop - begin).tolist(), strict=True)):
        labels = [(True, *rule.label(each, int(begin[at]) - low)) for each in expected.labels(row, low, low + size)]
        due = labels or [(False, *rule.no_label(cls[at]))]
        if stored[at : at + len(list(copies))] != due:
            return at
        at += len(due)
    return None

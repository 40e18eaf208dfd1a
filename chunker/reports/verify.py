"""`chunker verify`: checksums, and then the rules themselves, held against the stored texts tokenized afresh."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from chunker import digests
from chunker.arrays import Array, offset_pairs, ranges, to_numpy
from chunker.encoding.encoder import Tokens
from chunker.jobs.cpus import usable_cpus
from chunker.jobs.pool import map_unordered
from chunker.jobs.reporter import Reporter
from chunker.store.folder import samples_name, shard_name
from chunker.store.manifest import UnitFacts
from chunker.store.output import Output, has_size, open_splits
from chunker.windows.columns import cls_positions
from chunker.windows.counts import Counts
from chunker.windows.layout import first_tokens

_LIST_COLUMNS = ("input_ids", "token_type_ids", "global_attention_mask", "offset_mapping")


def verify_output(path: Path, reporter: Reporter, workers: int | None) -> dict[str, Any]:
    outputs = open_splits(path, check_sizes=False)
    splits = {name: _verify(output, reporter, workers or usable_cpus()) for name, output in outputs.items()}
    return splits.get("") or {"output": str(path), "ok": all(each["ok"] for each in splits.values()), "splits": splits}


def _verify(output: Output, reporter: Reporter, workers: int) -> dict[str, Any]:
    manifest, faults = output.manifest, []
    workers = min(workers, len(manifest.units))
    reporter.begin("checksums", manifest.size)
    with closing(map_unordered(partial(_file_fault, output), manifest.files, workers)) as results:
        for name, fault in results:
            faults += [fault] if fault else []
            reporter.advance(manifest.files[name].size)
    if sum((unit.counts for unit in manifest.units), Counts()) != manifest.counts:
        faults.append("manifest.json: its counts do not add up. Run `chunker run --force`.")
    if not faults:
        _ = output.tokenizer  # loaded once, before the workers are forked
        reporter.begin("rules", sum(manifest.files[shard_name(unit.key)].size for unit in manifest.units))
        with closing(map_unordered(lambda unit: list(_broken_rules(output, unit)), manifest.units, workers)) as checked:
            for unit, broken in checked:
                faults += [f"{shard_name(unit.key)}: {rule}. Run `chunker run --force`." for rule in broken]
                reporter.advance(manifest.files[shard_name(unit.key)].size)
    return {
        "output": str(output.folder),
        "ok": not faults,
        "files": len(manifest.files),
        "windows": manifest.counts.windows,
        "faults": sorted(faults),
    }


def _file_fault(output: Output, name: str) -> str | None:
    path, facts = output.path(name), output.manifest.files[name]
    if not has_size(path, facts):
        state = f"has {path.stat().st_size:,} bytes, not {facts.size:,}" if path.exists() else "is missing"
        return f"{name} {state}. The next `chunker run` rebuilds it."
    if digests.of_file(path) != facts.checksum:
        return f"{name} is corrupt: its checksum is wrong. Delete it, and the next `chunker run` rebuilds it."
    return None


def _broken_rules(output: Output, unit: UnitFacts) -> Iterator[str]:
    samples, table = output.samples(unit), output.shard(unit)
    contexts, context_numbers = samples.contexts()
    chunked = np.array([reason is None for reason in samples.values("rejected")])
    if (len(table), len(chunked), chunked.sum()) != (unit.counts.windows, unit.counts.rows, unit.counts.samples):
        yield f"it and {samples_name(unit.key)} do not hold the rows and windows that the manifest counts"
        return
    answers = [[(a["start"], a["end"]) for a in row if a["start"] is not None] for row in samples.values("answers")]
    seen: list[tuple[Array, Array, Array]] = []
    for batch in table.to_batches():
        rows = to_numpy(batch["sample_index"]) - unit.first_sample
        if not np.isin(rows, np.flatnonzero(chunked)).all():
            yield "a window belongs to no chunked sample"
            return
        needed, text = np.unique(context_numbers[rows], return_inverse=True)
        tokens = output.tokenizer.encode([contexts[number] for number in needed])
        broken, is_last = _check_windows(output, batch, tokens, text, [answers[row] for row in rows])
        for rule, flags in broken.items():
            if flags.any():
                at = int(flags.argmax())
                yield f"window {batch['window_index'][at]} of sample {batch['sample_index'][at]} {rule}"
                return
        seen.append((rows, to_numpy(batch["window_index"]), is_last))
    if seen:
        yield from _check_sequence(unit, chunked, *map(np.concatenate, zip(*seen, strict=True)))


def _check_windows(
    output: Output, batch: pa.RecordBatch, tokens: Tokens, text: Array, answers: list[list[tuple[int, int]]]
) -> tuple[dict[str, Array], Array]:
    """The windows that break each rule, and those that reach their context's end."""
    settings = output.config.windows
    begin, stop, length, number = (
        to_numpy(batch[name]) for name in ("context_start", "context_end", "length", "window_index")
    )
    size, bounds = stop - begin, to_numpy(batch["input_ids"].offsets)
    # Full windows that start one step apart overlap by exactly the stride.
    first = tokens.bounds[text] + first_tokens(number, length - size, settings)
    left = tokens.bounds[text + 1] - first
    wrong_length = [
        np.diff(to_numpy(batch[name].offsets)) != length for name in _LIST_COLUMNS if name in batch.schema.names
    ]
    broken = {
        "has columns of different lengths": np.any(wrong_length, axis=0),
        "has its context out of bounds": (begin < 0) | (size < 1) | (stop > length) | (length > settings.max_length),
        "does not overlap its neighbour by the stride": (size > left)
        | ((size < left) & (length != settings.max_length))
        | ((number > 0) & (size <= settings.stride)),
    }
    if np.any(list(broken.values())):
        return broken, size == left

    stored, fresh = ranges(bounds[:-1] + begin, size), ranges(first, size)
    window = np.repeat(np.arange(len(size)), size)

    def anywhere(differs: Array) -> Array:
        return np.bincount(window[differs], minlength=len(size)) > 0

    broken["does not hold its context's tokens"] = anywhere(
        to_numpy(batch["input_ids"].values)[stored] != tokens.ids[fresh]
    )
    if "offset_mapping" in batch.schema.names:
        pairs = offset_pairs(batch["offset_mapping"])[0].view(np.int64).ravel()
        broken["has wrong offsets"] = anywhere(pairs[stored] != tokens.offsets.view(np.int64).ravel()[fresh])
    if output.manifest.labelled:
        cls = cls_positions(output.manifest.tokenizer, begin, stop, length)
        expected = _expected_labels(tokens, text, answers, first, size)
        has_answer = expected[:, 0] >= 0
        expected = np.where(has_answer[:, None], expected + begin[:, None], cls[:, None])
        labels = np.stack([to_numpy(batch["start_positions"]), to_numpy(batch["end_positions"])], axis=1)
        broken["has a label that is not its first whole answer"] = (labels != expected).any(axis=1) | (
            to_numpy(batch["has_answer"]) != has_answer
        )
    return broken, size == left


def _expected_labels(
    tokens: Tokens, text: Array, answers: list[list[tuple[int, int]]], first: Array, size: Array
) -> Array:
    """The label rule once more, window by window, so that a fault in the fast version cannot hide here."""
    expected = np.full((len(text), 2), -1)
    spans: dict[tuple[int, int, int], Array] = {}
    for at, (number, low, high) in enumerate(zip(text.tolist(), first.tolist(), (first + size).tolist(), strict=True)):
        for start, end in answers[at]:
            if (covered := spans.get((number, start, end))) is None:
                offsets = tokens.offsets[tokens.bounds[number] : tokens.bounds[number + 1]]
                covered = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end)) + tokens.bounds[number]
                spans[number, start, end] = covered
            if len(covered) and low <= covered[0] and covered[-1] < high:
                expected[at] = covered[0] - low, covered[-1] - low
                break
    return expected


def _check_sequence(unit: UnitFacts, chunked: Array, rows: Array, numbers: Array, is_last: Array) -> Iterator[str]:
    steps = np.diff(rows)
    if ((steps < 0) | ((steps == 0) & (np.diff(numbers) <= 0))).any():
        yield "its windows are out of order"
    elif not unit.counts.dropped_windows:
        # A sample has all its windows if the one that reaches the end has the number that their count implies.
        due = np.zeros(len(chunked), np.int64)
        due[rows[is_last]] = numbers[is_last] + 1
        uncovered = chunked & ((due == 0) | (due != np.bincount(rows, minlength=len(chunked))))
        if uncovered.any():
            yield f"the windows of sample {unit.first_sample + uncovered.argmax()} do not cover its context"

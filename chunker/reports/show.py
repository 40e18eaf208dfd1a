"""`chunker show`: one sample and its windows. Only the shard that holds it is opened."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, column_to_numpy, offset_pairs
from chunker.errors import ConfigError, OutputError
from chunker.store.output import Output, open_splits
from chunker.text import count, listing, quote
from chunker.windows.layout import first_tokens


def describe_sample(
    path: Path, id: str | None, index: int | None, split: str | None, chosen: list[int], tokens: bool
) -> dict[str, Any]:
    if id is not None and index is not None:
        raise ConfigError("give an ID or --index, not both")
    outputs = open_splits(path)
    if split is not None and split not in outputs:
        raise ConfigError(f"--split {split}: the splits of {path} are: {listing(list(outputs), 20) or 'none'}")
    matches = [(name, found) for name in ([split] if split else outputs) for found in _find(outputs[name], id, index)]
    if not matches:
        wanted = f"the id {quote(id, 120)}" if id is not None else f"sample_index {index}"
        raise OutputError(f"no sample in {path} has {wanted}. Ids are example_id values; --index takes a row's number.")
    name, index = matches[0]
    output = outputs[name]
    unit = output.unit_of(index)
    sample = output.samples(unit).row(index - unit.first_sample)
    shard = output.shard(unit)
    low, high = np.searchsorted(column_to_numpy(shard["sample_index"]), [index, index + 1]).tolist()
    stored = shard.slice(low, high - low)
    numbers = column_to_numpy(stored["window_index"]).tolist()
    if unknown := [number for number in chosen if number not in numbers]:
        last = f", the last being {numbers[-1]}" if numbers else ""
        raise ConfigError(
            f"--window {unknown[0]}: no such window; the sample has {count(len(numbers), 'window')}{last}"
        )

    windows = []
    for at, offsets in enumerate(_context_offsets(output, stored, sample["context"])):
        with_tokens = tokens and (not chosen or numbers[at] in chosen)
        windows.append(_describe_window(output, stored.slice(at, 1), offsets, with_tokens))
    return {
        **sample,
        "split": name or None,
        "file": output.manifest.inputs[unit.input].name,
        "labelled": output.manifest.labelled,
        "same_id": [{"split": other or None, "sample_index": at} for other, at in matches[1:] if id is not None],
        "windows": windows,
    }


def _find(output: Output, id: str | None, index: int | None) -> list[int]:
    if index is not None:
        return [index] if index < output.manifest.counts.rows else []
    if id is None:
        unit = next(unit for unit in output.manifest.units if unit.counts.samples)
        return [unit.first_sample + output.samples(unit).values("rejected").index(None)]
    return [
        unit.first_sample + at
        for unit in output.manifest.units
        for at, other in enumerate(output.samples(unit).values("example_id"))
        if other == id
    ]


def _context_offsets(output: Output, stored: pa.Table, context: str) -> list[Array]:
    """Those of each window's context tokens: as stored, or else from the saved tokenizer."""
    begin, stop, length, number = (
        column_to_numpy(stored[name]) for name in ("context_start", "context_end", "length", "window_index")
    )
    if not len(stored):
        return []
    if "offset_mapping" in stored.column_names:
        pairs, bounds = offset_pairs(stored["offset_mapping"].combine_chunks())
        starts = bounds[:-1] + begin
    else:
        pairs = output.tokenizer.encode([context]).offsets
        starts = first_tokens(number, length - (stop - begin), output.config.windows)
    return [pairs[start : start + size] for start, size in zip(starts, stop - begin, strict=True)]


def _describe_window(output: Output, row: pa.Table, offsets: Array, with_tokens: bool) -> dict[str, Any]:
    def value(name: str) -> Any:
        return row[name][0].as_py()

    begin = value("context_start")
    window = {name: value(name) for name in ("window_index", "length", "context_start", "context_end")}
    window |= {"start": int(offsets[0, 0]), "end": int(offsets[-1, 1]), "answer": None}
    if output.manifest.labelled and value("has_answer"):
        first, last = value("start_positions"), value("end_positions")
        characters = {"start": int(offsets[first - begin, 0]), "end": int(offsets[last - begin, 1])}
        window["answer"] = {"start_position": first, "end_position": last, **characters}
    if with_tokens:
        pairs = dict(enumerate(offsets.tolist(), begin))
        window["tokens"] = [
            {"id": id, "token": output.tokenizer.backend.token_of(id), "offset": pairs.get(at)}
            for at, id in enumerate(value("input_ids"))
        ]
    return window

"""`chunker show`: one sample and its windows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from chunker.arrays import Array
from chunker.errors import ConfigError, OutputError
from chunker.remote.urls import public_url
from chunker.store.opening import open_splits
from chunker.store.sources import open_source
from chunker.text import count, listing, quote
from chunker.windows.layout import first_tokens
from chunker.windows.source import WindowSource


def describe_sample(
    path: str,
    id: str | None,
    index: int | None,
    split: str | None,
    chosen: list[int],
    tokens: bool,
    overrides: Mapping[str, Any],
) -> dict[str, Any]:
    if id is not None and index is not None:
        raise ConfigError("give an ID or --index, not both")
    outputs, path = open_splits(path), public_url(path)
    if split is not None and split not in outputs:
        raise ConfigError(f"--split {split}: the splits of {path} are: {listing(list(outputs), 20) or 'none'}")
    sources = {name: open_source(outputs[name], overrides) for name in ([split] if split else outputs)}
    matches = [(name, found) for name, source in sources.items() for found in _find(source, id, index)]
    if not matches:
        wanted = f"the id {quote(id, 120)}" if id is not None else f"sample_index {index}"
        raise OutputError(
            f"no sample in {path} has {wanted}. Ids are example_id values; for a row's number, use --index."
        )
    name, index = matches[0]
    source = sources[name]
    samples, row = source.samples.find(index)
    sample = {key: samples.value(key, row) for key in ("example_id", "document_id", "line", "question", "context")}
    windows = _describe_windows(source, source.rows_of(index), sample["context"], chosen, tokens)
    return {
        "sample_index": index,
        **sample,
        "answers": [answer._asdict() for answer in samples.answers(row)],
        "rejected": source.rejection(index),
        "split": name or None,
        "file": outputs[name].manifest.inputs[samples.input_of(row)].name,
        "labelled": source.labelled,
        "same_id": [{"split": other or None, "sample_index": at} for other, at in matches[1:] if id is not None],
        "windows": windows,
    }


def _find(source: WindowSource, id: str | None, index: int | None) -> list[int]:
    if index is not None:
        return [index] if index < len(source.samples) else []
    if id is None:
        return [int(source.good.argmax())]
    return sorted(
        int(samples.sample_index[row])
        for samples in source.samples.units
        for row, other in enumerate(samples.values("example_id"))
        if other == id
    )


def _describe_windows(
    source: WindowSource, rows: Array, context: str, chosen: list[int], tokens: bool
) -> list[dict[str, Any]]:
    """A window that is there once for each of its answers is described once, with all its `labels`."""
    numbers = source.numbers("window_index")[rows].tolist()
    if unknown := [number for number in chosen if number not in numbers]:
        last = f", the last being {numbers[-1]}" if numbers else ""
        raise ConfigError(
            f"--window {unknown[0]}: no such window; the sample has {count(len(set(numbers)), 'window')}{last}"
        )
    windows: dict[int, dict[str, Any]] = {}
    for row, number, offsets in zip(rows.tolist(), numbers, _context_offsets(source, rows, context), strict=True):
        label = _label(source, row, offsets)
        window = {name: int(source.numbers(name)[row]) for name in ("length", "context_start", "context_end")}
        window |= {"start": int(offsets[0, 0]), "end": int(offsets[-1, 1])}
        windows.setdefault(number, {"window_index": number, **window, "answer": label, "labels": []})
        windows[number]["labels"] += [label] if label else []
        if tokens and (not chosen or number in chosen):
            pairs = dict(enumerate(offsets.tolist(), window["context_start"]))
            windows[number]["tokens"] = [
                {"id": id, "token": source.tokenizer().backend.token_of(id), "offset": pairs.get(at)}
                for at, id in enumerate(source.tokens("input_ids", np.array([row])).values.tolist())
            ]
    return list(windows.values())


def _context_offsets(source: WindowSource, rows: Array, context: str) -> list[Array]:
    """Those of each window's context tokens: as stored, or else from the saved tokenizer."""
    if source.config.output.offsets or not len(rows):
        return source.context_offsets(rows)
    sizes = source.numbers("context_end")[rows] - source.numbers("context_start")[rows]
    others = source.numbers("length")[rows] - sizes
    starts = first_tokens(source.numbers("window_index")[rows], others, source.config.windows)
    pairs = source.tokenizer().encode([context]).offsets
    return [pairs[start : start + size] for start, size in zip(starts, sizes, strict=True)]


def _label(source: WindowSource, row: int, offsets: Array) -> dict[str, Any] | None:
    if not (source.labelled and source.numbers("has_answer")[row]):
        return None
    if "labels" in source.token_columns:
        return {"text": source.tokenizer().target_text(source.tokens("labels", np.array([row])).values.tolist())}
    begin, first, last = (int(source.numbers(n)[row]) for n in ("context_start", "start_positions", "end_positions"))
    characters = {"start": int(offsets[first - begin, 0]), "end": int(offsets[last - begin, 1])}
    return {"start_position": first, "end_position": last, **characters}

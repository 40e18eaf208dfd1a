"""`chunker show`: one sample and its windows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from chunker.errors import ConfigError, OutputError
from chunker.files.urls import public_url
from chunker.reports.answer_files import read_answers
from chunker.reports.matching import paired
from chunker.reports.score import as_data_errors
from chunker.reports.shown_answers import shown_answer
from chunker.store.opening import open_source, open_splits
from chunker.text import comma_list, quote
from chunker.training.selection import Selection
from chunker.windows.passages import offsets_of
from chunker.windows.source import WindowSource


def describe_sample(
    path: str,
    id: str | None,
    index: int | None,
    split: str | None,
    chosen: list[int],
    tokens: bool,
    overrides: Mapping[str, Any],
    answers: Path | None = None,
) -> dict[str, Any]:
    if id is not None and index is not None:
        raise ConfigError("give an ID or --index, not both")
    outputs = open_splits(path)
    path = public_url(path)
    if split is not None and split not in outputs:
        raise ConfigError(f"--split {split}: the splits of {path} are: {comma_list(list(outputs), 20) or 'none'}")
    if answers and id is None and split is None and len(outputs) > 1:
        raise ConfigError(f"say which split {answers} is for, with --split: {comma_list(list(outputs), 20)}")
    sources = {name: open_source(outputs[name], overrides) for name in ([split] if split else outputs)}
    matches = [(name, found) for name, source in sources.items() for found in _find(source, id, index)]
    if not matches:
        wanted = f"the id {quote(id, 120)}" if id is not None else f"sample_index {index}"
        example = quote(_id_like(next(iter(sources.values())), id or ""), 120)
        raise OutputError(f"no sample in {path} has {wanted}. Give an example_id such as {example}, or --index.")
    name, index = matches[0]
    source = sources[name]
    samples, row = source.samples.find(index)
    sample = {key: samples.value(key, row) for key in ("example_id", "document_id", "line", "question", "context")}
    windows = _describe_windows(source.with_sample(index), index, chosen, tokens)
    return {
        "sample_index": index,
        **sample,
        "answers": [answer._asdict() for answer in samples.answers(row)],
        "rejected": source.rejection(index),
        "split": name or None,
        "file": outputs[name].manifest.inputs[int(samples.inputs[row])].name,
        "labelled": source.labelled,
        "top_k": source.config.windows.top_k,
        "same_id": [{"split": other or None, "sample_index": at} for other, at in matches[1:] if id is not None],
        "windows": windows,
        **({"predicted": _predicted(Selection(source, outputs[name]), index, answers)} if answers else {}),
    }


def _predicted(selection: Selection, index: int, path: Path) -> dict[str, Any] | None:
    """Return the file's answer for this sample, if it has one."""
    samples = selection.source.samples
    with as_data_errors(f"{path}: "):
        _, answer = next(paired(selection, read_answers([path]), np.arange(len(samples)) == index))
    unit, row = samples.find(index)
    return shown_answer(answer, samples.context(index), unit.answers(row))._asdict() if answer else None


def _find(source: WindowSource, id: str | None, index: int | None) -> list[int]:
    if index is not None:
        return [index] if index < len(source.samples) else []
    if id is None:
        return [int(source.good.argmax())]
    found = []
    for unit in source.samples.units:
        found += unit.sample_index[[each == id for each in unit.values("example_id")]].tolist()
    return sorted(found)


def _id_like(source: WindowSource, beginning: str) -> str:
    """Return the first id with that beginning, or else the first of all."""
    ids: list[str] = [each for unit in source.samples.units for each in unit.values("example_id") if each]
    return min(ids, key=lambda each: not each.startswith(beginning), default="")


def _describe_windows(source: WindowSource, index: int, chosen: list[int], tokens: bool) -> list[dict[str, Any]]:
    """Describe each window once. Its `labels` have an entry for each of its rows, or each line of its target."""
    rows = source.remaining_rows[source.numbers("sample_index", source.remaining_rows) == index]
    items = source.items(rows)
    numbers = [item["window_index"] for item in items]
    if unknown := [number for number in chosen if number not in numbers]:
        raise ConfigError(f"--window {unknown[0]}: no such window; those of the sample are: {_listed(numbers)}")
    windows: dict[int, dict[str, Any]] = {}
    for item, number, offsets in zip(items, numbers, offsets_of(source, rows), strict=True):
        label = source.target.describe(item, offsets, source.tokenizer) if item.get("has_answer") else None
        window = {name: item[name] for name in ("window_index", "length", "context_start", "context_end")}
        window |= {"start": int(offsets[0, 0]), "end": int(offsets[-1, 1]), "answer": label, "labels": []}
        window = windows.setdefault(number, window)
        if label and source.config.labels.quotes_all:
            window["labels"] = [{"text": line.strip()} for line in label["text"].splitlines()]
        elif label:
            window["labels"].append(label)
        if tokens and (not chosen or number in chosen):
            pairs = dict(enumerate(offsets.tolist(), item["context_start"]))
            window["tokens"] = [
                {"id": id, "token": source.tokenizer().backend.token_of(id), "offset": pairs.get(at)}
                for at, id in enumerate(item["input_ids"])
            ]
    return list(windows.values())


def _listed(numbers: list[int]) -> str:
    distinct = list(map(str, dict.fromkeys(numbers)))
    return ", ".join(distinct if len(distinct) <= 10 else [*distinct[:3], "...", distinct[-1]]) or "none"

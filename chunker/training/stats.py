"""`chunker stats`: what an output holds. Only the small columns are read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from chunker.arrays import Array
from chunker.config.resolved import UNSPLIT
from chunker.files.urls import public_url
from chunker.store.manifest import shaping_settings
from chunker.store.opening import open_splits
from chunker.store.output import Output
from chunker.store.summary import distribution, summarize_split
from chunker.training.batching import Order
from chunker.training.selection import Selection


def output_stats(path: str, split: str | None, batch_size: int, overrides: Mapping[str, Any]) -> dict[str, Any]:
    splits = {name: _stats(output, batch_size, overrides) for name, output in open_splits(path, split).items()}
    return splits.get(split or UNSPLIT) or {"output": public_url(path), "splits": splits}


def _stats(output: Output, batch_size: int, overrides: Mapping[str, Any]) -> dict[str, Any]:
    selection = Selection.open(output, overrides)
    source = selection.source
    counts = selection.counts
    lengths = selection.numbers("length")
    manifest = output.manifest.model_copy(update={"settings": shaping_settings(source.config)})
    per_sample = np.bincount(selection.numbers("sample_index"))
    padded = {
        "fixed": len(lengths) * source.config.windows.max_length,
        "per_batch": _padded_tokens(lengths, batch_size, group_by_length=False),
        "length_grouped": _padded_tokens(lengths, batch_size, group_by_length=True),
    }
    return {
        **summarize_split(str(output), manifest),
        **counts.model_dump(include=manifest.counts.model_fields_set),
        # Format 1 does not tell which windows those are, so they cannot be counted again.
        **({"partial_windows": None} if selection.overrides and manifest.format_version == 1 else {}),
        "settings": manifest.settings,
        "tokenizer": manifest.tokenizer.name,
        "columns": source.schema.names,
        "answer_share": counts.answer_windows / counts.windows if manifest.labelled and counts.windows else None,
        "windows_per_sample": distribution(per_sample[per_sample > 0]),
        "lengths": distribution(lengths),
        "batch_size": batch_size,
        "padding_share": {name: 1 - counts.tokens / total if total else 0.0 for name, total in padded.items()},
    }


def _padded_tokens(lengths: Array, batch_size: int, group_by_length: bool) -> int:
    """Count the tokens, with padding, in the first epoch of `chunker.batches(shuffle=True)`."""
    rows = Order(batch_size, 0, group_by_length).steps(len(lengths), lambda: lengths, epoch=0)
    return sum(len(batch) * int(lengths[batch].max()) for batch in rows)

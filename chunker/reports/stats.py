"""`chunker stats`: what an output holds. Only the small columns are read."""

from pathlib import Path
from typing import Any

import numpy as np

from chunker.arrays import Array, column_to_numpy
from chunker.jobs.summary import describe
from chunker.loading.sampling import batch_rows
from chunker.reports.histogram import distribution
from chunker.store.output import Output, open_splits


def output_stats(path: Path, batch_size: int) -> dict[str, Any]:
    splits = {name: _stats(output, batch_size) for name, output in open_splits(path).items()}
    return splits.get("") or {"output": str(path), "splits": splits}


def _stats(output: Output, batch_size: int) -> dict[str, Any]:
    manifest, table = output.manifest, output.windows()
    lengths, counts = column_to_numpy(table["length"]), manifest.counts
    _, per_sample = np.unique(column_to_numpy(table["sample_index"]), return_counts=True)
    padded = {
        "fixed": len(lengths) * output.config.windows.max_length,
        "per_batch": _padded_tokens(lengths, batch_size, group_by_length=False),
        "length_grouped": _padded_tokens(lengths, batch_size, group_by_length=True),
    }
    return {
        **describe(output.folder, manifest),
        "settings": manifest.settings,
        "tokenizer": manifest.tokenizer.name,
        "columns": table.column_names,
        "answer_share": counts.answer_windows / counts.windows if manifest.labelled and counts.windows else None,
        "windows_per_sample": distribution(per_sample),
        "lengths": distribution(lengths),
        "batch_size": batch_size,
        "padding_share": {name: 1 - counts.tokens / total if total else 0.0 for name, total in padded.items()},
    }


def _padded_tokens(lengths: Array, batch_size: int, group_by_length: bool) -> int:
    """For the batches of `chunker.batches(shuffle=True)` in its first epoch."""
    rows = batch_rows(lengths, batch_size, np.random.default_rng([0, 0]), group_by_length)
    return sum(len(batch) * int(lengths[batch].max()) for batch in rows)

"""What a run returns and prints."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chunker.config.resolved import ResolvedConfig
from chunker.store.manifest import Manifest
from chunker.text import count
from chunker.windows.counts import Counts


def summarize(resolved: ResolvedConfig, manifests: dict[str, Manifest] | None) -> dict[str, Any]:
    """Without manifests, other tasks are still at work."""
    if manifests is None:
        return {"output": str(resolved.output), "complete": False}
    splits = {name: describe(resolved.output / name, manifests[name]) for name in resolved.splits}
    if not resolved.has_splits:
        return splits[""]
    return {
        "output": str(resolved.output),
        "complete": True,
        **sum((manifest.counts for manifest in manifests.values()), Counts()).model_dump(),
        **{key: sum(split[key] for split in splits.values()) for key in ("bytes", "units")},
        "splits": splits,
    }


def describe(folder: Path, manifest: Manifest) -> dict[str, Any]:
    return {
        "output": str(folder),
        "complete": True,
        "labelled": manifest.labelled,
        **manifest.counts.model_dump(),
        "repeated_ids": manifest.repeated_ids,
        "bytes": manifest.size,
        "units": len(manifest.units),
        "vocab_size": manifest.tokenizer.vocab_size,
        "added_tokens": manifest.build_settings.config.tokenizer.special_tokens.tokens(),
    }


def result_warnings(manifest: Manifest) -> Iterator[str]:
    yield from row_warnings(manifest.counts, manifest.repeated_ids)
    if not manifest.counts.windows:
        yield "every window was dropped; raise labels.negatives"


def row_warnings(counts: Counts, repeated_ids: int) -> Iterator[str]:
    if repeated_ids:
        yield f"repeated ids: {count(repeated_ids, 'row')} with the id of an earlier one; sample_index tells them apart"
    if counts.special_text_rows:
        yield (
            f"in {count(counts.special_text_rows, 'row')}, text such as </s> became a special token, because the "
            "vocabulary itself has it; remove it from the data if that is not meant"
        )
    if counts.offset_drift_rows:
        yield (
            f"in {count(counts.offset_drift_rows, 'row')}, a control character at the start of the context or after "
            "an added token makes this tokenizer's offsets drift; remove it from the data"
        )

"""What a run returns and prints."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from chunker.arrays import Array
from chunker.config.resolved import UNSPLIT, ResolvedConfig
from chunker.config.schema import Config
from chunker.inputs.files import UTF_8
from chunker.store.folder import shard_name
from chunker.store.manifest import InputFacts, Manifest
from chunker.text import count
from chunker.windows.counts import Counts
from chunker.windows.targets import target_of

_MANY_UNKNOWN = 0.05  # of all tokens
_MANY_COPIES = 10  # of each context token
_QUESTION_TOKENS = 12


def summarize(resolved: ResolvedConfig, manifests: dict[str, Manifest] | None) -> dict[str, Any]:
    """Without manifests, other tasks are still at work."""
    if manifests is None:
        return {"output": resolved.place(), "complete": False}
    splits = {name: summarize_split(resolved.place(name), manifests[name]) for name in resolved.splits}
    if not resolved.has_splits:
        return splits[UNSPLIT]
    return {
        "output": resolved.place(),
        "complete": True,
        **sum((manifest.counts for manifest in manifests.values()), Counts()).model_dump(),
        **{key: sum(split[key] for split in splits.values()) for key in ("bytes", "units")},
        "splits": splits,
    }


def summarize_split(place: str, manifest: Manifest) -> dict[str, Any]:
    config, counts = manifest.build_settings.config, manifest.counts
    facts = {
        "output": place,
        "complete": True,
        "layout": manifest.layout,
        "labelled": manifest.labelled,
        **counts.model_dump(exclude_unset=True),  # an earlier format did not count everything
        "repeated_ids": manifest.repeated_ids,
        "unasked_documents": manifest.unasked_documents,
        **input_notes(manifest.inputs),
        "bytes": manifest.size,
        "units": len(manifest.units),
        "vocab_size": manifest.tokenizer.vocab_size,
        "added_tokens": config.tokenizer.special_tokens.tokens(),
        "new_tokens": manifest.tokenizer.new_tokens,
    }
    if manifest.layout == "windows" and counts.documents:
        shards = sum(manifest.files[shard_name(unit.key, "windows")].size for unit in manifest.units)
        tokens = counts.document_tokens + counts.samples * _QUESTION_TOKENS
        facts["compact_bytes"] = manifest.size - shards + compact_bytes(config, manifest.tokenizer.vocab_size, tokens)
    return facts


def input_notes(inputs: list[InputFacts]) -> dict[str, Any]:
    """List the files that were not UTF-8, and the lines that were no questions."""
    return {
        "encodings": {each.name: each.encoding for each in inputs if each.encoding != UTF_8},
        "skipped_lines": [f"{each.name}, {line}" for each in inputs for line in each.skipped_lines],
    }


def compact_bytes(config: Config, vocab_size: int, tokens: int) -> int:
    """What these tokens take in the compact layout."""
    return tokens * ((2 if vocab_size <= 1 << 16 else 4) + 5 * config.output.offsets)


def result_warnings(manifest: Manifest) -> Iterator[str]:
    config = manifest.build_settings.config
    yield from count_warnings(config, manifest.counts, manifest.repeated_ids)
    if not manifest.counts.windows:
        yield "every window was dropped; raise labels.negatives"


def unknown_tokens_warning(unknown: int, tokens: int) -> Iterator[str]:
    if unknown > _MANY_UNKNOWN * tokens:
        yield (
            f"{unknown / tokens:.0%} of the contexts' tokens are the tokenizer's unknown token, so a model cannot read "
            "them; choose a tokenizer for the language of the data"
        )


def count_warnings(config: Config, counts: Counts, repeated_ids: int) -> Iterator[str]:
    if repeated_ids:
        yield f"repeated ids: {count(repeated_ids, 'row')} with the id of an earlier one; sample_index tells them apart"
    if 2 * counts.rejected > counts.rows and counts.samples:
        yield f"most rows are bad ({counts.rejected:,} of {counts.rows:,}), so the config may not fit the data"
    if 2 * counts.repaired > counts.answers and target_of(config).expects_offsets:
        yield (
            f"most answers needed repair ({counts.repaired:,} of {counts.answers:,}), so some may be misplaced. "
            "If they have offsets, check input.columns.answer_start, and what these count: input.offset_unit"
        )
    if 2 * counts.widened_answers > counts.answers:
        yield (
            f"most answers start or end inside a token ({counts.widened_answers:,} of {counts.answers:,}). If they "
            "have no text, check input.offset_unit, and that each end is the place after the last character"
        )
    elif counts.word_cutting_spans:
        yield (
            f"a word is cut through by {count(counts.word_cutting_spans, 'span')} without a text, so the offsets may "
            "count something else; `chunker check` shows some. Look at input.offset_unit, which is utf16_crlf for "
            "doccano, and check that each end is the place after the last character"
        )
    if counts.unknown_targets:
        yield (
            f"the tokenizer cannot write {count(counts.unknown_targets, 'text target')}, so a model would learn its "
            "unknown token there; `chunker check` shows them. Choose another tokenizer, or add the characters"
        )
    yield from unknown_tokens_warning(counts.unknown_tokens, counts.document_tokens)
    if counts.windows > 2 * counts.samples and counts.tokens > _MANY_COPIES * counts.context_tokens:
        yield (
            f"the windows hold {counts.tokens / counts.context_tokens:.0f} times the tokens of their contexts, because "
            "each has few that are new. windows.stride is the overlap, not the step; lower it, or raise max_length"
        )
    if counts.special_text_rows:
        yield (
            f"in {count(counts.special_text_rows, 'row')}, text such as </s> became a special token, because the "
            "vocabulary itself has it; remove it from the data if that is not meant"
        )


# Lengths in a few round bins.


_BINS = 8


def distribution(values: Array) -> dict[str, Any] | None:
    """Bins double in width if the values have a long tail, and are even otherwise. Both ends are inclusive."""
    if not len(values):
        return None
    low, high, median = int(values.min()), int(values.max()), int(np.median(values))
    if high > 8 * max(median, 1):
        tops = [1 << power for power in range(max(low - 1, 0).bit_length(), (high - 1).bit_length() + 1)]
    else:
        width = 1 << ((high - low) // _BINS).bit_length()
        tops = list(range(-(-low // width) * width, high + width, width))
    counts = np.bincount(np.searchsorted(tops, values), minlength=len(tops)).tolist()
    starts = [low, *(top + 1 for top in tops)]
    return {
        "min": low,
        "median": median,
        "p95": int(np.percentile(values, 95, method="higher")),
        "max": high,
        "mean": round(float(values.mean()), 2),
        "bins": [{"from": a, "to": min(b, high), "count": n} for a, b, n in zip(starts, tops, counts, strict=False)],
    }

"""The figures and warnings that `run`, `check` and `stats` give about an output."""

import math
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
_QUESTION_TOKENS = 12  # a guess, for the size of the compact layout
_BINS = 8


def summarize(resolved: ResolvedConfig, manifests: dict[str, Manifest] | None) -> dict[str, Any]:
    """Return the result of a run. `manifests` is None while other tasks are still at work."""
    if manifests is None:
        return {"output": resolved.place(), "complete": False}
    splits = {name: summarize_split(resolved.place(name), manifests[name]) for name in resolved.splits}
    if not resolved.has_splits:
        return splits[UNSPLIT]
    return {
        "output": resolved.place(),
        "complete": True,
        **sum((manifest.counts for manifest in manifests.values()), Counts()).model_dump(),
        "bytes": sum(split["bytes"] for split in splits.values()),
        "units": sum(split["units"] for split in splits.values()),
        "splits": splits,
    }


def summarize_split(place: str, manifest: Manifest) -> dict[str, Any]:
    config = manifest.build_settings.config
    counts = manifest.counts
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
    """List the files that were not UTF-8, the lines that were no questions, and what had no text."""
    return {
        "encodings": {each.name: each.encoding for each in inputs if each.encoding != UTF_8},
        "skipped_lines": [f"{each.name}, {line}" for each in inputs for line in each.skipped_lines],
        "pages": sum(each.pages for each in inputs),
        "documents_with_pages_without_text": [
            {"document": each.name, "pages": each.pages_without_text} for each in inputs if each.pages_without_text
        ],
        "bad_documents": [{"document": each.name, "problem": each.problem} for each in inputs if each.problem],
    }


def compact_bytes(config: Config, vocab_size: int, tokens: int) -> int:
    """Return the size of so many tokens in the compact layout."""
    id_bytes = 2 if vocab_size <= 1 << 16 else 4
    offset_bytes = 5 if config.output.offsets else 0
    return tokens * (id_bytes + offset_bytes)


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
    asks_all = config.input.pairing == "all"  # where one bad document makes many bad rows
    if 2 * counts.rejected > counts.rows and counts.samples and not asks_all:
        yield f"most rows are bad ({counts.rejected:,} of {counts.rows:,}), so the config may not fit the data"
    if counts.followed_labels:
        yield (
            f"the document or question of {count(counts.followed_labels, 'label')} has changed. Each quote stands "
            "exactly once in the present text, and was placed there; if the changes may bear on the answers, check "
            "them again on a new page"
        )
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


def distribution(values: Array) -> dict[str, Any] | None:
    """Describe lengths by a few figures, and count them in bins. Both ends of a bin are inclusive."""
    if not len(values):
        return None
    low = int(values.min())
    high = int(values.max())
    median = int(np.median(values))
    ends = _bin_ends(low, median, high)
    starts = [low, *(end + 1 for end in ends[:-1])]
    counts = np.bincount(np.searchsorted(ends, values), minlength=len(ends)).tolist()
    bins = zip(starts, ends, counts, strict=True)
    return {
        "min": low,
        "median": median,
        "p95": int(np.percentile(values, 95, method="higher")),
        "max": high,
        "mean": round(float(values.mean()), 2),
        "bins": [{"from": start, "to": min(end, high), "count": number} for start, end, number in bins],
    }


def _bin_ends(low: int, median: int, high: int) -> list[int]:
    """Return powers of two if the values have a long tail, and otherwise the multiples of one such power."""
    if high > 8 * max(median, 1):
        powers = range(max(low - 1, 0).bit_length(), (high - 1).bit_length() + 1)
        return [1 << power for power in powers]
    width = 1 << ((high - low) // _BINS).bit_length()
    return list(range(math.ceil(low / width) * width, high + width, width))

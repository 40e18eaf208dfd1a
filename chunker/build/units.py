"""Dividing the samples into units, by the input alone, and giving each unit the key that names its files."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from pydantic import BaseModel

from chunker import digests
from chunker.arrays import Array, run_starts, seeded_fractions
from chunker.build.units_pairing import NONE, Pairing

_SMALLEST_UNIT, _LARGEST_UNIT = 1 << 20, 8 << 20
_ROW_BYTES = 200  # what a row costs beyond its texts


class Unit(BaseModel, frozen=True):
    """The work behind one shard: some documents, with their questions."""

    key: str
    input: int  # the position of its first sample's file
    first_sample: int
    pairs: tuple[int, int]  # where its pairs start and stop among those of the plan
    size: int  # a measure of the work, in bytes


def divide(pairing: Pairing, facts: Array, settings_digest: str, compact: bool) -> tuple[Pairing, list[Unit]]:
    """Returns the pairs in the order of the units.

    Units end between documents and with a file. A compact unit takes all questions on its documents, and has each text
    once. Stored windows are in input order, so their units cannot, and each of their samples costs its whole text.
    """
    owners = _first_pair_with_text(pairing.pairs)
    if compact:
        order = np.argsort(owners, kind="stable")
        pairing, owners = pairing[order], owners[order]
    texts, inputs = pairing.pairs["text"], facts["input"][pairing.pairs["question"]]
    starts_document = run_starts(owners) if compact else run_starts(owners) | run_starts(inputs)
    text_bytes = np.where(texts == NONE, 0, facts["text_size"][texts]).astype(np.int64)
    copies = starts_document if compact else pairing.samples_a_pair
    sizes = pairing.question_bytes(facts) + pairing.samples_a_pair * _ROW_BYTES + copies * text_bytes

    (documents,) = starts_document.nonzero()
    fractions = seeded_fractions(0, np.ascontiguousarray(facts["text"][texts[documents]]).view(np.uint64)[::2])
    ends = _unit_ends(np.add.reduceat(sizes, documents), fractions, run_starts(inputs[documents]))
    units = []
    for start, stop in pairwise([0, *documents[list(ends)].tolist(), len(texts)]):
        first_sample = int(pairing.pairs["sample"][start]) * pairing.samples_a_pair
        # Stored windows hold their `sample_index`, so their unit changes when it moves.
        key = digests.of_values(settings_digest, pairing[start:stop].digest(facts), None if compact else first_sample)
        size = int(sizes[start:stop].sum())
        units.append(Unit(key=key, input=inputs[start], first_sample=first_sample, pairs=(start, stop), size=size))
    return pairing, units


def _first_pair_with_text(pairs: Array) -> Array:
    """For each pair, the first that has its text. A pair without a text goes with the one before it."""
    _, first, inverse = np.unique(pairs["text"], return_index=True, return_inverse=True)
    latest_with_text = np.maximum.accumulate(np.where(pairs["text"] == NONE, 0, np.arange(len(pairs))))
    owners: Array = first[inverse][latest_with_text]
    return owners


def _unit_ends(sizes: Array, fractions: Array, starts_file: Array) -> Iterator[int]:
    """The documents before which a unit ends.

    Units start small, so that a small input uses every core, and grow, so that a large one has few shards. Within
    limits, a document's own digest says whether one ends with it, so a new document changes only the units near it.
    """
    size = before = 0
    usual, is_full = _SMALLEST_UNIT, False
    documents = zip(sizes.tolist(), fractions.tolist(), starts_file.tolist(), strict=True)
    for at, (own, fraction, new_file) in enumerate(documents):
        if at and (is_full or new_file):
            yield at
            size, before = 0, before + size
            usual = min(max(1 << (before // 32).bit_length(), _SMALLEST_UNIT), _LARGEST_UNIT)
        size += own
        is_full = size >= 2 * usual or (size >= usual / 2 and fraction * usual / 2 < own)

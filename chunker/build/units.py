"""Dividing the samples into units, by the input alone, and giving each unit the key that names its files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from chunker import digests
from chunker.arrays import Array, run_starts, seeded_fractions, to_numpy
from chunker.build.scanning import Scan
from chunker.build.split_job import SplitJob
from chunker.errors import DataError

# Which question goes with which document, worked out on digests.


NONE = -1
# A sample, by the rows of the spool that hold its parts. `AllQuestions` leaves `question` at 0.
PAIR = np.dtype([("sample", "i8"), ("question", "i8"), ("document", "i8"), ("text", "i8")])


@dataclass(frozen=True)
class Pairing:
    """Each pair is a sample."""

    pairs: Array  # PAIR
    samples_a_pair: int = 1

    def __getitem__(self, chosen: Array | slice) -> "Pairing":
        return replace(self, pairs=self.pairs[chosen])

    def samples(self) -> Array:
        """A PAIR for each."""
        return np.array(self.pairs)

    def question_facts(self, facts: Array) -> Array:
        """Those of the rows that hold its questions."""
        found: Array = facts[self.pairs["question"]]
        return found

    def question_bytes(self, facts: Array) -> Array:
        """For each pair, those of its questions and answers."""
        sizes: Array = facts["size"][self.pairs["question"]]
        return sizes

    def digest(self, facts: Array) -> str:
        """Of all that these samples are made from, wherever in the input they begin."""
        questions, hasher, pairs = self.question_facts(facts), digests.Hasher(), self.pairs
        for values in (questions["digest"], questions["line"], questions["input"] - questions["input"][0]):
            hasher.update(values.tobytes())
        for rows, field in ((pairs["document"], "digest"), (pairs["text"], "text")):
            hasher.update((rows == NONE).tobytes() + facts[field][rows[rows != NONE]].tobytes())
        hasher.update((pairs["sample"] - pairs["sample"][0]).tobytes())
        return hasher.hexdigest()


class AllQuestions(Pairing):
    """Each pair is a document with every question, which are the spool's first rows. `sample` counts documents."""

    def samples(self) -> Array:
        pairs = np.repeat(self.pairs, self.samples_a_pair)
        pairs["question"] = np.arange(len(pairs)) % self.samples_a_pair
        pairs["sample"] = pairs["sample"] * self.samples_a_pair + pairs["question"]
        return pairs

    def question_facts(self, facts: Array) -> Array:
        return facts[: self.samples_a_pair]

    def question_bytes(self, facts: Array) -> Array:
        return np.full(len(self.pairs), self.question_facts(facts)["size"].sum())


def pairing_of(job: SplitJob, pairs: Array, questions: int) -> Pairing:
    return AllQuestions(pairs, questions) if job.config.input.pairing == "all" else Pairing(pairs)


def pair_up(job: SplitJob, scan: Scan) -> tuple[Pairing, int]:
    """In the order of the samples, and how many documents no question names."""
    facts, pairing = scan.facts, job.config.input.pairing
    questions, documents = np.arange(scan.question_rows), np.arange(scan.question_rows, len(facts))
    text = _first_with_same(facts["text"], np.flatnonzero(facts["holds_text"]))
    document = _first_with_same(facts["document_id"], documents) if pairing else np.full(len(facts), NONE)
    if len(clashes := documents[text[documents] != text[document[documents]]]):
        places = (job.files[each["input"]].place(each["line"]) for each in facts[[document[clashes[0]], clashes[0]]])
        raise DataError(f"{', and '.join(places)}, give the same id to different texts. Change one of the ids.")

    pairs = np.zeros(len(documents if pairing == "all" else questions), PAIR)
    pairs["question"], pairs["document"] = (0, documents) if pairing == "all" else (questions, document[questions])
    pairs["text"] = np.append(text, NONE)[pairs["document"]] if pairing else text[questions]
    unasked = len(np.setdiff1d(document[documents], pairs["document"])) if pairing == "by_id" else 0
    if job.share:
        words = np.ascontiguousarray(facts["text"][pairs["text"]]).view(np.uint64)
        # Rows without a text are bad, and go to the first share, where they are reported.
        fractions = np.where(pairs["text"] == NONE, 0, seeded_fractions(job.config.input.seed, words[::2], words[1::2]))
        pairs = pairs[(job.share[0] <= fractions) & (fractions < job.share[1])]
    pairs["sample"] = np.arange(len(pairs))
    return pairing_of(job, pairs, scan.question_rows), unasked


def _first_with_same(keys: Array, candidates: Array) -> Array:
    """For each row, the first of the candidate rows that has its digest, or NONE."""
    starts = run_starts(keys)
    data = pa.py_buffer(np.ascontiguousarray(keys[starts]))
    distinct = pa.Array.from_buffers(pa.binary(16), int(starts.sum()), [None, data]).dictionary_encode()
    numbers = to_numpy(distinct.indices)[np.cumsum(starts) - 1]
    first = np.full(len(distinct.dictionary), NONE)
    used, at = np.unique(numbers[candidates], return_index=True)
    first[used] = candidates[at]
    rows: Array = first[numbers]
    return rows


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

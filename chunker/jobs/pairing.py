"""Which question goes with which document, worked out on digests."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, run_starts, seeded_fractions, to_numpy
from chunker.errors import DataError
from chunker.jobs.scanning import Scan
from chunker.jobs.split_job import SplitJob

NONE = -1
# A sample, by the rows of the spool that hold its parts. With `pairing: all`, a pair is a document with every
# question: `question` is then NONE, and `sample` counts documents.
PAIR = np.dtype([("sample", "i8"), ("question", "i8"), ("document", "i8"), ("text", "i8")])


class Pairs(NamedTuple):
    pairs: Array  # PAIR, in the order of the samples
    unasked_documents: int


def pair_up(job: SplitJob, scan: Scan) -> Pairs:
    facts, pairing = scan.facts, job.config.input.pairing
    questions, documents = np.arange(scan.question_rows), np.arange(scan.question_rows, len(facts))
    text = _first_with_same(facts["text"], np.flatnonzero(facts["holds_text"]))
    document = _first_with_same(facts["document_id"], documents) if pairing else np.full(len(facts), NONE)
    if len(clashes := documents[text[documents] != text[document[documents]]]):
        places = (job.files[each["input"]].place(each["line"]) for each in facts[[document[clashes[0]], clashes[0]]])
        raise DataError(f"{', and '.join(places)}, give the same id to different texts. Change one of the ids.")

    pairs = np.zeros(len(documents if pairing == "all" else questions), PAIR)
    pairs["question"], pairs["document"] = (NONE, documents) if pairing == "all" else (questions, document[questions])
    pairs["text"] = np.append(text, NONE)[pairs["document"]] if pairing else text[questions]
    unasked = len(np.setdiff1d(document[documents], pairs["document"])) if pairing == "by_id" else 0
    if job.share:
        words = np.ascontiguousarray(facts["text"][pairs["text"]]).view(np.uint64)
        # Rows without a text are bad, and go to the first share, where they are reported.
        fractions = np.where(pairs["text"] == NONE, 0, seeded_fractions(job.config.input.seed, words[::2], words[1::2]))
        pairs = pairs[(job.share[0] <= fractions) & (fractions < job.share[1])]
    pairs["sample"] = np.arange(len(pairs))
    return Pairs(pairs, unasked)


def first_pair_with_text(pairs: Array) -> Array:
    """For each pair, the first that has its text. A pair without a text goes with the one before it."""
    _, first, inverse = np.unique(pairs["text"], return_index=True, return_inverse=True)
    latest_with_text = np.maximum.accumulate(np.where(pairs["text"] == NONE, 0, np.arange(len(pairs))))
    owners: Array = first[inverse][latest_with_text]
    return owners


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

"""The plan of a split: pairing questions with documents, dividing the pairs into units, and saving that for tasks.

It is made from the rows' sizes and digests alone.
"""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, InstanceOf

from chunker import digests
from chunker.arrays import Array, run_starts, seeded_fractions, to_numpy
from chunker.build.repeated_labels import repeated_label_warnings
from chunker.build.scanning import Scan, Scanner
from chunker.build.split_job import SplitJob
from chunker.errors import DataError, raise_mistakes
from chunker.files.disk import is_there, sync, write_file
from chunker.files.urls import public_url
from chunker.inputs.blocks import Spool
from chunker.inputs.columns import column_mistakes, column_warnings, kept_schema
from chunker.inputs.files import changed_error, changed_objects
from chunker.store.commit import UnitFiles
from chunker.store.manifest import BuildSettings, InputFacts, as_json
from chunker.text import comma_list

NONE = -1
# A sample, by the rows of the spool that hold its question, its document and its text.
PAIR = np.dtype([("sample", "i8"), ("question", "i8"), ("document", "i8"), ("text", "i8")])
_SMALLEST_UNIT = 1 << 20
_LARGEST_UNIT = 8 << 20
_ROW_BYTES = 200  # what a row costs beyond its texts
_PLAN_FILE = "plan.json"


class Unit(BaseModel, frozen=True):
    """The work behind one shard: some documents, with their questions."""

    key: str
    input: int  # the position of its first sample's file
    first_sample: int
    pairs: tuple[int, int]  # where its pairs start and stop among those of the plan
    size: int  # a measure of the work, in bytes


@dataclass(frozen=True)
class Pairing:
    """Pairs of a question and a document, each of which is a sample.

    With `asks_all`, a pair is a document with all questions, which are the spool's first `samples_per_pair` rows. Its
    `sample` then counts documents.
    """

    pairs: Array  # PAIR
    asks_all: bool
    samples_per_pair: int

    def __getitem__(self, chosen: Array | slice) -> "Pairing":
        return replace(self, pairs=self.pairs[chosen])

    def samples(self) -> Array:
        """Return a PAIR for each sample."""
        if not self.asks_all:
            return np.array(self.pairs)
        pairs = np.repeat(self.pairs, self.samples_per_pair)
        pairs["question"] = np.arange(len(pairs)) % self.samples_per_pair
        pairs["sample"] = pairs["sample"] * self.samples_per_pair + pairs["question"]
        return pairs

    def question_bytes(self, facts: Array) -> Array:
        """Return the size of each pair's questions and answers."""
        if self.asks_all:
            return np.full(len(self.pairs), facts["size"][: self.samples_per_pair].sum())
        sizes: Array = facts["size"][self.pairs["question"]]
        return sizes

    def digest(self, facts: Array) -> str:
        """Hash all that these samples are made from, but not where in the input they begin."""
        pairs = self.pairs
        questions = facts[: self.samples_per_pair] if self.asks_all else facts[pairs["question"]]
        hasher = digests.Hasher()
        for values in (questions["digest"], questions["line"], questions["input"] - questions["input"][0]):
            hasher.update(values.tobytes())
        for rows, field in ((pairs["document"], "digest"), (pairs["text"], "text")):
            hasher.update((rows == NONE).tobytes() + facts[field][rows[rows != NONE]].tobytes())
        hasher.update((pairs["sample"] - pairs["sample"][0]).tobytes())
        return hasher.hexdigest()


def _pairing_of(job: SplitJob, pairs: Array, questions: int) -> Pairing:
    asks_all = job.config.input.pairing == "all"
    return Pairing(pairs, asks_all, questions if asks_all else 1)


def _pair_up(job: SplitJob, scan: Scan) -> tuple[Pairing, int]:
    """Return the pairs in the order of the samples, and how many documents no question names."""
    facts = scan.facts
    pairing = job.config.input.pairing
    questions = np.arange(scan.question_rows)
    documents = np.arange(scan.question_rows, len(facts))
    # For each row, the first row that holds its text, and the first that has its document's id.
    text = _first_with_same(facts["text"], np.flatnonzero(facts["holds_text"]))
    document = _first_with_same(facts["document_id"], documents) if pairing else np.full(len(facts), NONE)
    clashes = documents[text[documents] != text[document[documents]]]
    if len(clashes):
        both = facts[[document[clashes[0]], clashes[0]]]
        places = [job.files[each["input"]].place(each["line"]) for each in both]
        raise DataError(f"{', and '.join(places)}, give the same id to different texts. Change one of the ids.")

    if pairing == "all":
        pairs = np.zeros(len(documents), PAIR)
        pairs["document"] = documents
    else:
        pairs = np.zeros(len(questions), PAIR)
        pairs["question"] = questions
        pairs["document"] = document[questions]
    # NONE is -1, so a pair without a document gets the appended value.
    pairs["text"] = np.append(text, NONE)[pairs["document"]] if pairing else text[questions]
    unasked = len(np.setdiff1d(document[documents], pairs["document"])) if pairing == "by_id" else 0
    if job.share:
        halves = np.ascontiguousarray(facts["text"][pairs["text"]]).view(np.uint64)
        fractions = seeded_fractions(job.config.input.seed, halves[::2], halves[1::2])
        fractions[pairs["text"] == NONE] = 0  # rows without a text are bad, and are reported in the first share
        pairs = pairs[(job.share[0] <= fractions) & (fractions < job.share[1])]
    pairs["sample"] = np.arange(len(pairs))
    return _pairing_of(job, pairs, scan.question_rows), unasked


def _first_with_same(keys: Array, candidates: Array) -> Array:
    """Return for each row the first of the candidate rows that has its 16-byte key, or NONE."""
    starts = run_starts(keys)  # equal keys often follow each other, and need to be hashed only once
    data = pa.py_buffer(np.ascontiguousarray(keys[starts]))
    distinct = pa.Array.from_buffers(pa.binary(16), int(starts.sum()), [None, data]).dictionary_encode()
    numbers = to_numpy(distinct.indices)[np.cumsum(starts) - 1]
    first = np.full(len(distinct.dictionary), NONE)
    used, at = np.unique(numbers[candidates], return_index=True)
    first[used] = candidates[at]
    rows: Array = first[numbers]
    return rows


def _divide_into_units(
    pairing: Pairing, facts: Array, settings_digest: str, compact: bool
) -> tuple[Pairing, list[Unit]]:
    """Return the pairs in the order of the units, and the units.

    A unit ends between documents, and at the end of a file. A compact unit takes all questions on its documents, and
    holds each text once. Stored windows stay in input order, and each of their samples costs its whole text.
    """
    first_with_text = _first_pair_with_text(pairing.pairs)
    if compact:
        order = np.argsort(first_with_text, kind="stable")
        pairing = pairing[order]
        first_with_text = first_with_text[order]
    texts = pairing.pairs["text"]
    inputs = facts["input"][pairing.pairs["question"]]
    starts_document = run_starts(first_with_text) if compact else run_starts(first_with_text) | run_starts(inputs)
    text_bytes = np.where(texts == NONE, 0, facts["text_size"][texts]).astype(np.int64)
    copies = starts_document if compact else pairing.samples_per_pair
    sizes = pairing.question_bytes(facts) + pairing.samples_per_pair * _ROW_BYTES + copies * text_bytes

    documents = np.flatnonzero(starts_document)
    fractions = seeded_fractions(0, np.ascontiguousarray(facts["text"][texts[documents]]).view(np.uint64)[::2])
    ends = _unit_ends(np.add.reduceat(sizes, documents), fractions, run_starts(inputs[documents]))
    units = []
    for start, stop in pairwise([0, *documents[list(ends)].tolist(), len(texts)]):
        first_sample = int(pairing.pairs["sample"][start]) * pairing.samples_per_pair
        # Stored windows hold their `sample_index`, so their unit changes when it moves.
        key = digests.of_values(settings_digest, pairing[start:stop].digest(facts), None if compact else first_sample)
        size = int(sizes[start:stop].sum())
        units.append(Unit(key=key, input=inputs[start], first_sample=first_sample, pairs=(start, stop), size=size))
    return pairing, units


def _first_pair_with_text(pairs: Array) -> Array:
    """Return for each pair the first that has its text. A pair without a text goes with the one before it."""
    _, first, inverse = np.unique(pairs["text"], return_index=True, return_inverse=True)
    latest_with_text = np.maximum.accumulate(np.where(pairs["text"] == NONE, 0, np.arange(len(pairs))))
    first_with_text: Array = first[inverse][latest_with_text]
    return first_with_text


def _unit_ends(sizes: Array, fractions: Array, starts_file: Array) -> Iterator[int]:
    """Yield the documents before which a unit ends.

    Units start small, so that a small input uses every core, and grow, so that a large one has few shards. Within
    limits, a document's own digest says whether one ends with it, so a new document changes only the units near it.
    """
    usual = _SMALLEST_UNIT
    size = 0
    size_before = 0
    is_full = False
    documents = zip(sizes.tolist(), fractions.tolist(), starts_file.tolist(), strict=True)
    for at, (own_size, fraction, is_new_file) in enumerate(documents):
        if at and (is_full or is_new_file):
            yield at
            size_before += size
            size = 0
            usual = min(max(1 << (size_before // 32).bit_length(), _SMALLEST_UNIT), _LARGEST_UNIT)
        size += own_size
        is_full = size >= 2 * usual or (size >= usual / 2 and fraction * usual / 2 < own_size)


class Plan(BaseModel, frozen=True):
    """All that a worker needs to build any unit of a split."""

    build_settings: BuildSettings
    inputs: list[InputFacts]
    stamps: list[str]
    labelled: bool
    kept: str  # the Arrow schema of the kept columns, in hex
    kept_of_documents: list[str]
    question_rows: int
    unasked_documents: int
    bad_documents: list[int]  # the positions of their files, if a question is asked of them
    spool: Spool
    units: list[Unit]
    pairing: InstanceOf[Pairing] = Field(exclude=True)  # in the order of the units

    @cached_property
    def kept_schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(self.kept)))

    @cached_property
    def digest(self) -> str:
        """Return a digest that is equal for plans that lead to the same output."""
        return digests.of_values(self.model_dump(mode="json", exclude={"stamps", "spool"}))

    @property
    def samples(self) -> int:
        return len(self.pairing.pairs) * self.pairing.samples_per_pair

    def document_place(self, sample_index: int) -> tuple[int, int] | None:
        """Return the file number and the line of a sample's document, if that is apart from its question."""
        pair = self.pairing.pairs[self._pair_of_sample[sample_index // self.pairing.samples_per_pair]]
        if pair["document"] == NONE:
            return None
        place = self.spool.take(np.array([pair["document"]]), lambda block: block.select(["input", "line"]))
        return place["input"][0].as_py(), place["line"][0].as_py()

    @cached_property
    def _pair_of_sample(self) -> Array:
        return np.argsort(self.pairing.pairs["sample"])

    def samples_of(self, unit: Unit) -> Array:
        return self.pairing[slice(*unit.pairs)].samples()


def make_plan(job: SplitJob, scanner: Scanner) -> Plan:
    settings = job.config.input
    scan = scanner.scan(job)
    lacks_documents = settings.documents and scan.question_rows == len(scan.facts)
    if not scan.question_rows or lacks_documents:
        paths = settings.documents.path if settings.documents and scan.question_rows else settings.path
        places = comma_list(list(map(public_url, paths))) or "the data"
        raise DataError(job.about(f"no row in {places}. Check that the input is there and whole."))
    raise_mistakes(map(job.about, column_mistakes(job.config, scan.questions, scan.documents)))
    job.warn(*column_warnings(settings, scan.questions, scan.documents))
    if settings.columns.digest and scanner.folder:  # without a folder, no row was kept
        job.warn(*repeated_label_warnings(scan, job.files))
    pairing, unasked = _pair_up(job, scan)
    if not len(pairing.pairs):
        raise DataError(job.about("no document falls into this share. Raise it, or try another input.seed."))

    tables = {name: scan.questions if name in scan.questions.present else scan.documents for name in settings.kept}
    labels = {name: table.class_labels[name] for name, table in tables.items() if name in table.class_labels}
    types = {name: table.kept_types[name] for name, table in tables.items()}
    kept = kept_schema(types, labels).serialize().hex()
    of_documents = [name for name, table in tables.items() if table is scan.documents]
    digest = digests.of_values(job.build_settings.of_units(), scan.questions.labelled, kept.decode(), of_documents)
    pairing, units = _divide_into_units(pairing, scan.facts, digest, compact=job.config.output.layout == "compact")
    check_unchanged(job, scan.stamps)
    return Plan(
        build_settings=job.build_settings,
        inputs=scan.inputs,
        stamps=scan.stamps,
        labelled=scan.questions.labelled,
        kept=kept,
        kept_of_documents=of_documents,
        question_rows=scan.question_rows,
        unasked_documents=unasked,
        bad_documents=_bad_documents(scan, pairing),
        spool=scan.spool,
        units=units,
        pairing=pairing,
    )


def _bad_documents(scan: Scan, pairing: Pairing) -> list[int]:
    bad = [at for at, facts in enumerate(scan.inputs) if facts.problem]
    if not bad:
        return []
    documents = pairing.pairs["document"]
    asked = scan.facts["input"][documents[documents != NONE]]
    return list(np.intersect1d(bad, asked).tolist())


def save_plan(job: SplitJob, plan: Plan) -> None:
    """Save the plan for other tasks, which may run on other machines and after a loss of power."""
    folder = plan.spool.folder
    for name in plan.spool.blocks:
        sync(folder / name)
    pairs = io.BytesIO()
    np.save(pairs, plan.pairing.pairs)
    write_file(folder / f"{plan.spool.blocks[0]}.{job.name}.npy", pairs.getvalue(), folder)
    job.workspace.write(_PLAN_FILE, as_json(plan))


def load_plan(job: SplitJob) -> Plan | None:
    try:
        saved = json.loads((job.workspace.path / _PLAN_FILE).read_bytes())
        spool = Spool.model_validate(saved["spool"])
        pairs = np.load(spool.folder / f"{spool.blocks[0]}.{job.name}.npy", mmap_mode="r")
        return Plan.model_validate(saved | {"pairing": _pairing_of(job, pairs, saved["question_rows"])})
    except (FileNotFoundError, ValueError, KeyError):
        return None


def is_still_valid(job: SplitJob, plan: Plan) -> bool:
    """Tell, without scanning the input, whether another process's plan serves this one."""
    return (
        plan.build_settings == job.build_settings
        and job.has_files(plan.inputs)
        and [file.stamp for file in job.files] == plan.stamps
        and all(is_there(plan.spool.folder / name) for name in plan.spool.blocks)
    )


def finished_units(job: SplitJob, plan: Plan) -> dict[str, UnitFiles]:
    return job.workspace.finished(unit.key for unit in plan.units)


def check_unchanged(job: SplitJob, stamps: list[str]) -> None:
    """Raise an error if an input file changed since these stamps were taken."""
    local = [file for file, stamp in zip(job.files, stamps, strict=True) if file.stamp != stamp]
    if changed := local or changed_objects(job.files):
        raise changed_error(changed[0])

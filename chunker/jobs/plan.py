"""Cutting the samples into units, by the input alone, and giving each unit the key that names its files."""

import io
import json
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from chunker import digests
from chunker.arrays import Array, run_starts, seeded_fractions
from chunker.errors import DataError, raise_mistakes
from chunker.freshness import is_there
from chunker.inputs.columns import column_mistakes, column_warnings
from chunker.inputs.kept import kept_schema
from chunker.inputs.remote_files import changed_error, changed_objects
from chunker.inputs.spool import Spool
from chunker.jobs.pairing import NONE, first_pair_with_text, pair_up
from chunker.jobs.scanning import Scan, Scanner
from chunker.jobs.split_job import SplitJob
from chunker.remote.urls import public_url
from chunker.store.manifest import BuildSettings, InputFacts, as_json
from chunker.store.workspace import UnitResult
from chunker.store.writing import sync, write_file
from chunker.text import listing

_PLAN = "plan.json"
_SMALLEST_UNIT, _LARGEST_UNIT = 1 << 20, 8 << 20
_ROW_BYTES = 200  # what a row costs beyond its texts


class Unit(BaseModel, frozen=True):
    """The work behind one shard: some documents, with their questions."""

    key: str
    input: int  # the position of its first sample's file
    first_sample: int
    pairs: tuple[int, int]  # its stretch of the plan's
    size: int  # a measure of the work, in bytes


class Plan(BaseModel, frozen=True):
    """All that a worker needs to build any unit of a split."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    build_settings: BuildSettings
    inputs: list[InputFacts]
    stamps: list[str]
    labelled: bool
    kept: str  # an Arrow schema, in hex
    kept_of_documents: list[str]
    asked_of_each: int  # with `pairing: all`, the number of questions; otherwise 0
    unasked_documents: int
    spool: Spool
    units: list[Unit]
    pairs: np.ndarray = Field(exclude=True)  # PAIR, unit by unit

    @cached_property
    def kept_schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(self.kept)))

    @cached_property
    def digest(self) -> str:
        """Equal for plans that lead to the same output."""
        return digests.of_values(self.model_dump(mode="json", exclude={"stamps", "spool"}))

    @property
    def samples(self) -> int:
        return len(self.pairs) * (self.asked_of_each or 1)

    def document_place(self, sample_index: int) -> tuple[int, int] | None:
        """The input and the line of a sample's document, if that is kept apart from it."""
        pair = self.pairs[self._pair_of_sample[sample_index // (self.asked_of_each or 1)]]
        if pair["document"] == NONE:
            return None
        place = self.spool.take(np.array([pair["document"]]), lambda block: block.select(["input", "line"]))
        return place["input"][0].as_py(), place["line"][0].as_py()

    @cached_property
    def _pair_of_sample(self) -> Array:
        return np.argsort(self.pairs["sample"])

    def samples_of(self, unit: Unit) -> Array:
        """The unit's pairs, with one for each of its samples."""
        pairs = np.array(self.pairs[slice(*unit.pairs)])
        if questions := self.asked_of_each:
            pairs = np.repeat(pairs, questions)
            pairs["question"] = np.arange(len(pairs)) % questions
            pairs["sample"] = pairs["sample"] * questions + pairs["question"]
        return pairs


def make_plan(job: SplitJob, scanner: Scanner) -> Plan:
    scan, settings = scanner.scan(job), job.config.input
    if not scan.question_rows or (settings.documents and scan.question_rows == len(scan.facts)):
        paths = settings.documents.path if settings.documents and scan.question_rows else settings.path
        places = listing(list(map(public_url, paths))) or "the data"
        raise DataError(job.about(f"no row in {places}. Check that the input is there and whole."))
    raise_mistakes(map(job.about, column_mistakes(job.config, scan.questions, scan.documents)))
    for message in column_warnings(settings, scan.questions, scan.documents):
        scanner.reporter.warn(job.about(message))
    pairs, unasked = pair_up(job, scan)
    if not len(pairs):
        raise DataError(job.about("no document falls into this share. Raise it, or try another input.seed."))

    tables = {name: scan.questions if name in scan.questions.present else scan.documents for name in settings.kept}
    labels = {name: table.class_labels[name] for name, table in tables.items() if name in table.class_labels}
    kept = kept_schema({name: table.kept_types[name] for name, table in tables.items()}, labels).serialize().hex()
    of_documents = [name for name, table in tables.items() if table is scan.documents]
    asked = scan.question_rows if settings.pairing == "all" else 0
    shape = digests.of_values(job.build_settings.of_units(), scan.questions.labelled, kept.decode(), of_documents)
    pairs, units = _cut(pairs, scan, asked, shape, compact=job.config.output.layout == "compact")
    check_unchanged(job, scan.stamps)
    return Plan(
        build_settings=job.build_settings,
        inputs=scan.inputs,
        stamps=scan.stamps,
        labelled=scan.questions.labelled,
        kept=kept,
        kept_of_documents=of_documents,
        asked_of_each=asked,
        unasked_documents=unasked,
        spool=scan.spool,
        units=units,
        pairs=pairs,
    )


def _cut(pairs: Array, scan: Scan, asked: int, shape: str, compact: bool) -> tuple[Array, list[Unit]]:
    """Units end between documents and with a file.

    A compact unit takes all questions on its documents. Stored windows are in input order, so their units cannot.
    """
    facts, owners = scan.facts, first_pair_with_text(pairs)
    if compact:
        order = np.argsort(owners, kind="stable")
        pairs, owners = pairs[order], owners[order]
    inputs = np.zeros(len(pairs), np.int32) + facts["input"][0 if asked else pairs["question"]]
    starts = run_starts(owners) if compact else run_starts(owners) | run_starts(inputs)
    text = np.where(pairs["text"] == NONE, 0, facts["text_size"][pairs["text"]]).astype(np.int64)
    rows = (
        int(facts["size"][:asked].sum()) + asked * _ROW_BYTES
        if asked
        else facts["size"][pairs["question"]] + _ROW_BYTES
    )
    sizes = rows + (text * starts if compact else text * (asked or 1))

    (documents,) = starts.nonzero()
    words = np.ascontiguousarray(facts["text"][pairs["text"][documents]]).view(np.uint64)
    ends = _unit_ends(np.add.reduceat(sizes, documents), seeded_fractions(0, words[::2]), run_starts(inputs[documents]))
    units = []
    for start, stop in pairwise([0, *documents[list(ends)].tolist(), len(pairs)]):
        first_sample = int(pairs["sample"][start]) * (asked or 1)
        content = _content(pairs[start:stop], facts, asked, int(inputs[start]))
        key = digests.of_values(shape, content, None if compact else first_sample)
        size = int(sizes[start:stop].sum())
        units.append(Unit(key=key, input=inputs[start], first_sample=first_sample, pairs=(start, stop), size=size))
    return pairs, units


def _unit_ends(sizes: Array, lots: Array, starts_file: Array) -> Iterator[int]:
    """The documents before which a unit ends.

    Units start small, so that a small input uses every core, and grow, so that a large one has few shards. Within
    limits, a document's own digest says whether one ends with it, so a new document changes only the units near it.
    """
    size = before = 0
    usual, is_full = _SMALLEST_UNIT, False
    for at, (own, lot, new_file) in enumerate(zip(sizes.tolist(), lots.tolist(), starts_file.tolist(), strict=True)):
        if at and (is_full or new_file):
            yield at
            size, before = 0, before + size
            usual = min(max(1 << (before // 32).bit_length(), _SMALLEST_UNIT), _LARGEST_UNIT)
        size += own
        is_full = size >= 2 * usual or (size >= usual / 2 and lot * usual / 2 < own)


def _content(pairs: Array, facts: Array, asked: int, first_input: int) -> str:
    """A digest of all that a unit's files are made from."""
    questions = facts[:asked] if asked else facts[pairs["question"]]
    hasher = digests.Hasher()
    for values in (questions["digest"], questions["line"], questions["input"] - first_input):
        hasher.update(values.tobytes())
    for column, field in (("document", "digest"), ("text", "text")):
        hasher.update((pairs[column] == NONE).tobytes() + facts[field][pairs[column][pairs[column] != NONE]].tobytes())
    hasher.update((pairs["sample"] - pairs["sample"][0]).tobytes())
    return hasher.hexdigest()


def save_plan(job: SplitJob, plan: Plan) -> None:
    """For other tasks, which may run on other machines and after a loss of power."""
    folder, pairs = plan.spool.folder, io.BytesIO()
    for name in plan.spool.blocks:
        sync(folder / name)
    np.save(pairs, plan.pairs)
    write_file(folder / f"{plan.spool.blocks[0]}.{job.name}.npy", pairs.getvalue(), folder)
    job.workspace.write(_PLAN, as_json(plan))


def saved_plan(job: SplitJob) -> Plan | None:
    try:
        saved = json.loads((job.workspace.path / _PLAN).read_bytes())
        spool = Spool.model_validate(saved["spool"])
        pairs = np.load(spool.folder / f"{spool.blocks[0]}.{job.name}.npy", mmap_mode="r")
        return Plan.model_validate(saved | {"pairs": pairs})
    except (FileNotFoundError, ValueError, KeyError):
        return None


def still_holds(job: SplitJob, plan: Plan) -> bool:
    """Whether a plan made by another process serves this one, judged without reading the input."""
    return (
        plan.build_settings == job.build_settings
        and job.has_files(plan.inputs)
        and [file.stamp for file in job.files] == plan.stamps
        and all(is_there(plan.spool.folder / name) for name in plan.spool.blocks)
    )


def finished(job: SplitJob, plan: Plan) -> dict[str, UnitResult]:
    return job.workspace.results(unit.key for unit in plan.units)


def check_unchanged(job: SplitJob, stamps: list[str]) -> None:
    local = [file for file, stamp in zip(job.files, stamps, strict=True) if file.stamp != stamp]
    if changed := local or changed_objects(job.files):
        raise changed_error(changed[0])

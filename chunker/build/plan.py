"""The plan of a split: making it, and saving it for other tasks."""

import io
import json
from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, InstanceOf

from chunker import digests
from chunker.arrays import Array
from chunker.build.scanning import Scanner
from chunker.build.split_job import SplitJob
from chunker.build.units import NONE, Pairing, Unit, divide_into_units, pair_up, pairing_of
from chunker.errors import DataError, raise_mistakes
from chunker.files.disk import is_there, sync, write_file
from chunker.files.urls import public_url
from chunker.inputs.blocks import Spool
from chunker.inputs.columns import column_mistakes, column_warnings, kept_schema
from chunker.inputs.files import changed_error, changed_objects
from chunker.store.commit import UnitFiles
from chunker.store.manifest import BuildSettings, InputFacts, as_json
from chunker.text import comma_list

_PLAN_FILE = "plan.json"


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
    pairing, unasked = pair_up(job, scan)
    if not len(pairing.pairs):
        raise DataError(job.about("no document falls into this share. Raise it, or try another input.seed."))

    tables = {name: scan.questions if name in scan.questions.present else scan.documents for name in settings.kept}
    labels = {name: table.class_labels[name] for name, table in tables.items() if name in table.class_labels}
    types = {name: table.kept_types[name] for name, table in tables.items()}
    kept = kept_schema(types, labels).serialize().hex()
    of_documents = [name for name, table in tables.items() if table is scan.documents]
    digest = digests.of_values(job.build_settings.of_units(), scan.questions.labelled, kept.decode(), of_documents)
    pairing, units = divide_into_units(pairing, scan.facts, digest, compact=job.config.output.layout == "compact")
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
        spool=scan.spool,
        units=units,
        pairing=pairing,
    )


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
        return Plan.model_validate(saved | {"pairing": pairing_of(job, pairs, saved["question_rows"])})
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

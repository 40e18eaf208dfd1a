"""One pass over the input cuts it into units, by the input alone, and gives each unit the key that names its files."""

import json
from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa
from pydantic import BaseModel

from chunker import digests
from chunker.errors import DataError, raise_mistakes
from chunker.inputs.blocks import Block, read_blocks
from chunker.inputs.files import InputFile
from chunker.inputs.survey import Survey
from chunker.jobs.reporter import Reporter
from chunker.jobs.split_job import SplitJob
from chunker.store.manifest import FORMAT_VERSION, BuildSettings, InputFacts, as_json
from chunker.store.workspace import Receipt

_PLAN = "plan.json"
_SPOOL_CODEC = "zstd"


class Unit(BaseModel, frozen=True):
    key: str
    input: int  # a position in the job's files
    first_sample: int
    block: Block


class Plan(BaseModel, frozen=True):
    build_settings: BuildSettings
    inputs: list[InputFacts]
    stamps: list[str]
    labelled: bool
    kept: str  # an Arrow schema, in hex
    units: list[Unit]

    @cached_property
    def kept_schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(self.kept)))

    def work_files(self) -> set[str]:
        """The stems of the files in the work folder that this plan has a use for."""
        return {"plan", *(unit.key for unit in self.units), *(unit.block.digest for unit in self.units)}


def stamps(files: list[InputFile]) -> list[str]:
    """These change whenever a file does: an edit can restore the modification time, but not the change time."""
    stats = (file.path.stat() for file in files)
    return [f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" for stat in stats]


def input_facts(files: list[InputFile]) -> Iterator[InputFacts]:
    for file in files:
        yield InputFacts(name=file.name, size=file.path.stat().st_size, checksum=digests.of_file(file.path))


def make_plan(job: SplitJob, reporter: Reporter, spool: bool) -> Plan:
    """With `spool`, blocks that cannot be read in place are set down in the work folder, for any worker to take."""
    before, survey, placed = stamps(job.files), Survey(job.config.input), []
    reporter.begin(job.about("reading"))
    for number, file in enumerate(job.files):
        for block, payload in read_blocks(file, job.config.input):
            placed.append((number, survey.rows, block))
            survey.add(file, block, payload)
            if spool and block.offset is None:
                job.workspace.write(_spool_name(block), pa.compress(payload, _SPOOL_CODEC, asbytes=True))
            reporter.advance(block.size)
    pa.default_memory_pool().release_unused()  # or every forked worker would carry what reading Parquet took
    raise_mistakes(map(job.about, survey.mistakes(job.config)))
    for message in survey.warnings():
        reporter.warn(job.about(message))

    # A unit without bad rows is the same under either policy, so a change of policy must not discard it.
    settings = job.build_settings.settings | {"input": job.build_settings.settings["input"] | {"on_bad_row": None}}
    kept = survey.kept_schema.serialize().hex().decode()
    shape = digests.of_values(
        FORMAT_VERSION, settings, job.build_settings.tokenizer, job.build_settings.versions, survey.labelled, kept
    )
    units = [
        Unit(
            key=digests.of_values(shape, block.digest, block.first, first),
            input=number,
            first_sample=first,
            block=block,
        )
        for number, first, block in placed
    ]
    inputs = list(input_facts(job.files))
    plan = Plan(
        build_settings=job.build_settings,
        inputs=inputs,
        stamps=before,
        labelled=survey.labelled,
        kept=kept,
        units=units,
    )
    check_unchanged(job, before)
    return plan


def save_plan(job: SplitJob, plan: Plan) -> None:
    job.workspace.write(_PLAN, as_json(plan))


def saved_plan(job: SplitJob) -> Plan | None:
    try:
        return Plan.model_validate(json.loads((job.workspace.path / _PLAN).read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def still_holds(job: SplitJob, plan: Plan) -> bool:
    """Whether a plan made by another process serves this one, judged without reading the input."""
    same_files = [facts.name for facts in plan.inputs] == [file.name for file in job.files]
    return plan.build_settings == job.build_settings and same_files and plan.stamps == stamps(job.files)


def finished(job: SplitJob, plan: Plan) -> dict[str, Receipt]:
    receipts = job.workspace.receipts(unit.key for unit in plan.units)
    may_reject = job.config.input.on_bad_row == "skip"
    return {key: receipt for key, receipt in receipts.items() if may_reject or not receipt.counts.rejected}


def check_unchanged(job: SplitJob, before: list[str]) -> None:
    for file, then, now in zip(job.files, before, stamps(job.files), strict=True):
        if then != now:
            raise _changed(file)


def read_payload(job: SplitJob, unit: Unit) -> bytes:
    block, file = unit.block, job.files[unit.input]
    if block.offset is not None:
        with file.path.open("rb") as stream:
            stream.seek(block.offset)
            payload = stream.read(block.size)
        if digests.of_bytes(payload) != block.digest:
            raise _changed(file)
        return payload
    spooled = job.workspace.path / _spool_name(block)
    try:
        payload = pa.decompress(spooled.read_bytes(), block.size, _SPOOL_CODEC, asbytes=True)
    except OSError:
        payload = b""
    if digests.of_bytes(payload) != block.digest:
        (job.workspace.path / _PLAN).unlink(missing_ok=True)
        raise DataError(f"the work file {spooled} is missing or damaged. Run the same command again.")
    return payload


def _spool_name(block: Block) -> str:
    return f"{block.digest}.block"


def _changed(file: InputFile) -> DataError:
    return DataError(f"{file.path} changed during the run. Run the same command again once it is at rest.")

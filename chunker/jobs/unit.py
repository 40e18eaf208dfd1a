"""One unit, from its bytes to its two files. Every way of running ends here."""

from typing import NamedTuple

import pyarrow as pa

from chunker.errors import DataError
from chunker.inputs.blocks import Block, read_records
from chunker.inputs.files import InputFile
from chunker.inputs.kept import kept_columns
from chunker.inputs.rows import Problem, Row, parse_rows
from chunker.jobs.plan import Plan, Unit, read_payload
from chunker.jobs.split_job import SplitJob
from chunker.store.folder import samples_name, shard_name
from chunker.store.samples import write_samples
from chunker.store.workspace import Receipt
from chunker.store.writing import TempFile
from chunker.text import quote
from chunker.windows.columns import WindowColumns
from chunker.windows.counts import Counts
from chunker.windows.layout import lay_out
from chunker.windows.measure import measure, row_batches


class Built(NamedTuple):
    receipt: Receipt
    drafts: dict[str, TempFile]  # not yet synced, so that the worker need not wait for the disk


def build_unit(job: SplitJob, plan: Plan, unit: Unit) -> Built:
    config, file, tokenizer = job.config, job.files[unit.input], job.load_tokenizer()
    payload = read_payload(job, unit)
    records = list(read_records(file, unit.block, payload, config.input))
    kept = kept_columns(file.path, unit.block, payload, records, plan.kept_schema) if config.input.keep else []
    columns = WindowColumns(
        tokenizer.spec, config.windows.global_attention, config.output.offsets, plan.labelled, plan.kept_schema
    )
    counts, samples = Counts(), []
    shard_draft, samples_draft = TempFile.inside(job.workspace.path), TempFile.inside(job.workspace.path)
    with shard_draft.open() as shard_file, pa.ipc.new_stream(shard_file, columns.schema) as writer:
        for rows in row_batches(parse_rows(records, unit.first_sample, config.input.columns)):
            measured = measure(rows, tokenizer, repair=config.labels.misaligned == "repair")
            layout = lay_out(measured, tokenizer.spec.specials, config.windows, config.labels)
            if layout.problems and config.input.on_bad_row == "fail":
                at, problem = next(iter(layout.problems.items()))
                raise DataError(
                    f"{describe_bad_row(file, unit.block, rows[at], problem)}.\n"
                    "To leave out bad rows and list them, set input.on_bad_row: skip. `chunker check` shows them all."
                )
            for batch in columns.batches(measured, layout, [column.slice(counts.rows, len(rows)) for column in kept]):
                writer.write_batch(batch)
            samples += [(row, measured.placed[at], layout.problems.get(at)) for at, row in enumerate(rows)]
            counts += layout.counts
    with samples_draft.open() as samples_file:
        write_samples(samples_file, samples)
    shard, texts = shard_name(unit.key), samples_name(unit.key)
    receipt = Receipt(key=unit.key, counts=counts, files={shard: shard_file.facts(), texts: samples_file.facts()})
    return Built(receipt, {shard: shard_draft, texts: samples_draft})


def describe_bad_row(file: InputFile, block: Block, row: Row, problem: Problem) -> str:
    named = "" if row.id == str(row.index) else f" (id {quote(row.id, 120)})"
    return f"{file.path}, {block.counted_in} {row.line}{named}: {problem.reason}"

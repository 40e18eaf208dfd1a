"""Building one unit: from the spool's rows to its shard and its file of samples."""

import shutil
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, column_to_numpy, text_array, to_arrow
from chunker.build.plan import NONE, Plan, Unit
from chunker.build.split_job import SplitJob
from chunker.build.tally import stop_at_bad_row
from chunker.errors import ChunkerError
from chunker.files.disk import FileFacts, TempFile
from chunker.inputs.blocks import KEPT, decode_rows
from chunker.inputs.columns import kept_array
from chunker.inputs.rows import Problem, Row
from chunker.store.folder import samples_name, shard_name
from chunker.store.output import pack_tokens, write_stream
from chunker.text import quote, size
from chunker.windows.assembly import AssembledWindows
from chunker.windows.cutting import ContextCapacity
from chunker.windows.samples import Samples
from chunker.windows.targets import target_of
from chunker.windows.tokenizing import Rows, TokenPool, problem_columns, tokenize
from chunker.windows.unit_windows import Cutter

# A unit's files by their names in the output. They are not yet synced, so that the worker need not wait for the disk.
BuiltUnit: TypeAlias = dict[str, tuple[TempFile, FileFacts]]


def build_unit(job: SplitJob, plan: Plan, unit: Unit) -> BuiltUnit:
    setup = job.setup(plan.labelled)
    layout = job.config.output.layout
    samples, pool = tokenize_unit(job, plan, unit, plan.samples_of(unit))
    capacity = ContextCapacity(samples, setup)
    stop_at_bad_row(job, plan, capacity)
    if layout == "compact":
        tokens = pack_tokens(pool, setup.spec.vocab_size, job.config.output.offsets)
        shard = write_stream(job.workspace.path, tokens.schema, [tokens])
    else:
        if not capacity.good.all():  # stored windows keep their settings, so a row without room stays bad
            problems = [None if good else capacity.problem(row) for row, good in enumerate(capacity.good)]
            samples = samples.with_columns(problem_columns(problems))
        samples = Cutter(samples, pool, setup).samples_to_store()
        windows = AssembledWindows(setup, [samples], [pool])
        check_disk_space(job, int(windows.numbers("length", windows.remaining_rows).sum()) * job.bytes_per_token)
        shard = write_stream(job.workspace.path, windows.schema, windows.record_batches(windows.remaining_rows))
    samples_file = write_stream(job.workspace.path, samples.batch.schema, [samples.batch])
    return {shard_name(unit.key, layout): shard, samples_name(unit.key): samples_file}


def tokenize_unit(job: SplitJob, plan: Plan, unit: Unit, pairs: Array) -> tuple[Samples, TokenPool]:
    """Tokenize `pairs`, which are the unit's samples or some of them."""
    target = target_of(job.config, plan.labelled)
    batch, pool = tokenize(_load_rows(job, plan, unit, pairs), job.load_tokenizer(), target)
    return Samples(batch, unit.first_sample, unit.input), pool


def _load_rows(job: SplitJob, plan: Plan, unit: Unit, pairs: Array) -> Rows:
    texts, text_numbers = _take_texts(plan, pairs["text"])
    of_questions = [name for name in plan.kept_schema.names if name not in plan.kept_of_documents]
    table, rows = _take_rows(plan, pairs["question"], of_questions)
    kept = {name: table[KEPT + name] for name in of_questions}
    if job.config.input.documents:
        is_known = pairs["document"] != NONE
        of_documents, documents = _take_rows(plan, pairs["document"][is_known], plan.kept_of_documents)
        places = np.cumsum(is_known) - 1
        kept |= {name: of_documents[KEPT + name].take(to_arrow(places, is_known)) for name in plan.kept_of_documents}
        rows = [
            _with_document(row, documents[place] if known else None, number if plan.pairing.asks_all else None)
            for row, place, known, number in zip(
                rows, places.tolist(), is_known, pairs["question"].tolist(), strict=True
            )
        ]
    return Rows(
        rows,
        document=text_numbers,
        documents=texts,
        sample_offset=pairs["sample"] - unit.first_sample,
        file_offset=column_to_numpy(table["input"]) - unit.input,
        line=column_to_numpy(table["line"]),
        kept={name: kept[name].combine_chunks() for name in plan.kept_schema.names},
        metadata=plan.kept_schema.metadata,
    )


def _take_texts(plan: Plan, text_rows: Array) -> tuple[pa.Array, Array]:
    """Return the distinct texts in these rows of the spool, and the number of each row's text."""
    # Texts are numbered as they come, since it depends on the workers which row of the spool holds one.
    distinct, first, numbers = np.unique(text_rows, return_index=True, return_inverse=True)
    order = np.argsort(first)
    distinct = distinct[order]
    texts = plan.spool.take(distinct[distinct != NONE], lambda block: block.select(["text"]))["text"].combine_chunks()
    if NONE in distinct:  # rows without a text share an empty one
        at = int((distinct == NONE).argmax())
        texts = pa.concat_arrays([texts[:at], text_array([""]), texts[at:]])
    return texts, np.argsort(order)[numbers]


def _take_rows(plan: Plan, numbers: Array, kept: list[str]) -> tuple[pa.Table, list[Row]]:
    def select(block: pa.Table) -> pa.Table:
        columns = {name: block[name] for name in ("input", "line", "row")}
        for name in kept:
            own = block[KEPT + name]
            kind = plan.kept_schema.field(name).type
            columns[KEPT + name] = own if own.type == kind else kept_array("input", name, own.to_pylist(), kind)
        return pa.table(columns)

    table = plan.spool.take(numbers, select)
    return table, decode_rows(table["row"].to_pylist())


def _with_document(question: Row, document: Row | None, number: int | None) -> Row:
    """Join a question and its document. `number` is the question's, if it is asked of every document."""
    if document is None:
        reason = (
            f"no document has the id {quote(question.document_id, 120)}; a text file's id has no ending such as .txt"
        )
        return question._replace(problem=question.problem or Problem("unknown document", reason))
    id = question.id if number is None else f"{document.document_id}/{question.id or number}"
    return question._replace(id=id, document_id=document.document_id, problem=question.problem or document.problem)


def check_disk_space(job: SplitJob, needed: float) -> None:
    free = shutil.disk_usage(job.folder).free
    if needed > free:
        is_compact = job.config.output.layout == "compact"
        advice = "" if is_compact else ", lower windows.stride, or set output.layout: compact"
        raise ChunkerError(
            f"{job.folder} needs about {size(needed)} more, but its disk has {size(free)} free. "
            f"Free some space{advice}; the same command then resumes."
        )

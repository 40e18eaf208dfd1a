"""What a split's units add up to: its manifest, its lists of bad rows and repairs, and its overlap with others."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from chunker.arrays import Array, to_arrow
from chunker.build.plan import Plan, Unit, finished_units
from chunker.build.split_job import SplitJob
from chunker.errors import DataError
from chunker.inputs.files import InputFile
from chunker.inputs.rows import CONTEXT_PROBLEMS
from chunker.store.folder import RANKER, REJECTED, REPAIRED, samples_name, shard_name
from chunker.store.manifest import Manifest, TokenizerFacts, UnitFacts
from chunker.store.output import map_file, read_stream, unpack_tokens
from chunker.text import comma_list, count, quote
from chunker.windows.counts import Counts, UnitCounts, count_unit, with_documents
from chunker.windows.cutting import ContextCapacity
from chunker.windows.samples import Samples
from chunker.windows.setup import OUTPUT_VERSION
from chunker.windows.unit_windows import Cutter
from chunker.workers import map_all

_EXAMPLES = 3
_SAMPLES_WORTH_A_WORKER = 10_000
_UNITS_WORTH_A_WORKER = 16


class _Tally(NamedTuple):
    """The counts and lists of one unit."""

    counts: UnitCounts
    ids_and_documents: pa.Table
    rejected: list[dict[str, Any]]
    repaired: list[dict[str, Any]]


def draft_manifest(job: SplitJob, plan: Plan, workers: int) -> tuple[Manifest, dict[str, bytes]]:
    """Return the manifest and the small files of a split whose units are all done."""
    done = finished_units(job, plan)
    tokenizer = job.load_tokenizer()
    worthwhile = 1 + plan.samples // _SAMPLES_WORTH_A_WORKER + len(plan.units) // _UNITS_WORTH_A_WORKER
    tallies = map_all(partial(_tally, job, plan), plan.units, min(workers, worthwhile))
    unit_counts = list(with_documents(tally.counts for tally in tallies))
    counts = sum(unit_counts, Counts())
    lists = {
        REJECTED: [entry for tally in tallies for entry in tally.rejected],
        REPAIRED: [entry for tally in tallies for entry in tally.repaired],
    }
    if not counts.samples:
        first = to_json(lists[REJECTED][0]).decode()
        raise DataError(job.about(f"every row is bad ({count(counts.rows, 'row')} read). The first: {first}"))
    small_files = {name: _as_lines(entries) for name, entries in lists.items() if entries}
    for name, data in tokenizer.files(job.tokenizer_files.length_limit).items():
        small_files[f"tokenizer/{name}"] = data
    if job.ranker:
        small_files[RANKER] = job.ranker.to_json()
    draft = Manifest(
        format_version=OUTPUT_VERSION,
        fingerprint="",
        settings=job.build_settings.settings,
        share=job.share,
        versions=job.build_settings.versions,
        tokenizer=TokenizerFacts(
            **job.tokenizer_origin,
            **dict(tokenizer.spec),
            fingerprint=job.tokenizer_files.fingerprint,
            new_tokens=tokenizer.new_tokens,
        ),
        labelled=plan.labelled,
        counts=counts,
        repeated_ids=repeated_ids([tally.ids_and_documents for tally in tallies]),
        unasked_documents=plan.unasked_documents,
        inputs=plan.inputs,
        units=[
            UnitFacts(key=unit.key, input=unit.input, first_sample=unit.first_sample, counts=own)
            for unit, own in zip(plan.units, unit_counts, strict=True)
        ],
        files={name: facts for unit in plan.units for name, facts in done[unit.key].items()},
    )
    return draft, small_files


def _tally(job: SplitJob, plan: Plan, unit: Unit) -> _Tally:
    def load(name: str) -> pa.Table:
        path = job.workspace.locate(name)
        return read_stream(map_file(path), path)

    (batch,) = load(samples_name(unit.key)).to_batches()
    samples = Samples(batch, unit.first_sample, unit.input)
    layout = job.config.output.layout
    pool = unpack_tokens(load(shard_name(unit.key, layout))) if layout == "compact" else None
    windows = Cutter(samples, pool, job.setup(plan.labelled)).windows()
    capacity = windows.capacity
    stop_at_bad_row(job, plan, capacity)
    bad = np.flatnonzero(~capacity.good).tolist()
    rejected = [place_of(job, plan, samples, row) | {"reason": capacity.problem(row).reason} for row in bad]
    return _Tally(
        count_unit(windows), ids_and_documents(samples, capacity.good), rejected, list(_repairs(job, plan, capacity))
    )


def _as_lines(entries: list[dict[str, Any]]) -> bytes:
    return b"".join(to_json(entry) + b"\n" for entry in sorted(entries, key=lambda entry: entry["sample_index"]))


def _repairs(job: SplitJob, plan: Plan, capacity: ContextCapacity) -> Iterator[dict[str, Any]]:
    noted = capacity.samples.answer_rows[capacity.samples.answers_have("note")]
    for row in dict.fromkeys(noted[capacity.good[noted]].tolist()):
        place = place_of(job, plan, capacity.samples, row)
        for answer in capacity.samples.answers(row):
            if answer.note:
                given = {"text": answer.text, "answer_start": answer.answer_start, "start": answer.start}
                action = "dropped" if answer.start is None else "repaired"
                yield place | given | {"action": action, "reason": answer.note}


def origin_of(job: SplitJob, plan: Plan, samples: Samples, row: int) -> tuple[InputFile, int]:
    """Return the file and line of a sample's question, or those of its document if that is what makes it bad."""
    is_of_context = job.config.input.documents and samples.value("rejected_kind", row) in CONTEXT_PROBLEMS
    document = plan.document_place(samples.value("sample_index", row)) if is_of_context else None
    input, line = document or (int(samples.inputs[row]), samples.value("line", row))
    return job.files[input], line


def place_of(job: SplitJob, plan: Plan, samples: Samples, row: int) -> dict[str, Any]:
    file, line = origin_of(job, plan, samples, row)
    own = {"sample_index": samples.value("sample_index", row), "id": samples.value("example_id", row)}
    return {"file": file.name, "line": line} | own


def stop_at_bad_documents(job: SplitJob, plan: Plan) -> None:
    """Raise one error that lists every bad document, unless they are to be skipped and a good one is left."""
    bad = plan.bad_documents
    are_all_bad = len(bad) == sum(file.holds_documents for file in job.files)
    if not bad or (job.config.input.on_bad_row == "skip" and not are_all_bad):
        return
    lines = [job.about(f"{count(len(bad), 'document')} cannot be read:")]
    lines += [f"  {job.files[at]}: {plan.inputs[at].problem}." for at in bad]
    if not are_all_bad:
        lines.append("To go on with the others, set input.on_bad_row: skip.")
    raise DataError("\n".join(lines))


def stop_at_bad_row(job: SplitJob, plan: Plan, capacity: ContextCapacity) -> None:
    """Raise an error for the first bad row, unless bad rows are to be skipped."""
    if job.config.input.on_bad_row == "skip" or capacity.good.all():
        return
    samples = capacity.samples
    bad = np.flatnonzero(~capacity.good)
    row = int(bad[samples.sample_index[bad].argmin()])
    file, line = origin_of(job, plan, samples, row)
    id = samples.batch["example_id"][row].as_py()
    named = f" (id {quote(id, 120)})" if id else ""
    raise DataError(
        f"{file.place(line)}{named}: {capacity.problem(row).reason}.\n"
        f"{bad_row_advice(len(bad), len(samples))} `chunker check` shows them all."
    )


def bad_row_advice(bad: int, rows: int) -> str:
    if 2 * bad > rows:
        return "Most rows are bad, so the config may not fit the data: look at input.columns and the settings named."
    return "To leave out bad rows and list them, set input.on_bad_row: skip."


def ids_and_documents(samples: Samples, good: Array) -> pa.Table:
    """Return the id and the document of each good sample."""
    columns = {
        "id": samples.column("example_id"),
        "id_is_given": samples.batch["example_id"].is_valid(),
        "document": samples.batch["document_hash"],
    }
    return pa.table(columns) if good.all() else pa.table(columns).filter(to_arrow(good))


def repeated_ids(tables: list[pa.Table]) -> int:
    ids = pa.concat_tables(tables)["id"]
    return len(ids) - len(ids.unique())


def overlap_warnings(splits: dict[str, list[pa.Table]]) -> Iterator[str]:
    """Warn of documents and ids that are in two splits, so that evaluation would see what training saw."""
    import pyarrow.compute as pc  # slow to import, and only splits need it

    tables = {name: pa.concat_tables(units) for name, units in splits.items()}
    for (first, ours), (second, theirs) in combinations(tables.items(), 2):
        shared = theirs.filter(pc.is_in(theirs["document"], ours["document"]))
        if len(shared):
            _, rows = np.unique(shared["document"].to_pylist(), return_index=True)
            examples = comma_list([quote(shared["id"][row].as_py()) for row in np.sort(rows)[:_EXAMPLES].tolist()])
            yield (
                f"{first} and {second} share {count(len(rows), 'document')}, which skews evaluation; in {second}, "
                f"see the samples {examples}. Splits by `share` keep documents apart"
            )
        our_ids = ours.filter(ours["id_is_given"])["id"]
        their_ids = theirs.filter(theirs["id_is_given"])["id"]
        ids = their_ids.filter(pc.is_in(their_ids, our_ids)).unique()
        if len(ids):
            examples = comma_list(list(map(quote, ids[:_EXAMPLES].to_pylist())))
            yield f"{first} and {second} share {count(len(ids), 'id')}, such as {examples}"

"""What a split's units add up to: counts, the lists of bad rows and repairs, and who its samples are."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import to_arrow
from chunker.build.plan import Plan
from chunker.build.split_job import SplitJob
from chunker.errors import DataError
from chunker.inputs.files import InputFile
from chunker.inputs.rows import CONTEXT_PROBLEMS
from chunker.text import count, listing, quote
from chunker.windows.counts import UnitCounts, count_unit
from chunker.windows.cutting_room import Room
from chunker.windows.samples import Samples
from chunker.windows.unit_windows import UnitWindows

_EXAMPLES = 3


class Tally(NamedTuple):
    """Of one unit."""

    counts: UnitCounts
    identities: pa.Table
    rejected: list[dict[str, Any]]
    repaired: list[dict[str, Any]]


def tally_unit(job: SplitJob, plan: Plan, windows: UnitWindows) -> Tally:
    samples, room = windows.samples, windows.room
    stop_at_bad_row(job, plan, room)
    bad = np.flatnonzero(~room.good).tolist()
    rejected = [place_of(job, plan, samples, row) | {"reason": room.problem(row).reason} for row in bad]
    return Tally(count_unit(windows), identities(samples, room.good), rejected, list(_repairs(job, plan, room)))


def _repairs(job: SplitJob, plan: Plan, room: Room) -> Iterator[dict[str, Any]]:
    noted = room.samples.answer_rows[room.samples.answers_have("note")]
    for row in dict.fromkeys(noted[room.good[noted]].tolist()):
        place = place_of(job, plan, room.samples, row)
        for answer in room.samples.answers(row):
            if answer.note:
                given = {"text": answer.text, "answer_start": answer.answer_start, "start": answer.start}
                action = "dropped" if answer.start is None else "repaired"
                yield place | given | {"action": action, "reason": answer.note}


def origin_of(job: SplitJob, plan: Plan, samples: Samples, row: int) -> tuple[InputFile, int]:
    """The file and line of a sample's question, or those of its document if that is what makes it bad."""
    is_of_context = job.config.input.documents and samples.value("rejected_kind", row) in CONTEXT_PROBLEMS
    document = plan.document_place(samples.value("sample_index", row)) if is_of_context else None
    input, line = document or (samples.input_of(row), samples.value("line", row))
    return job.files[input], line


def place_of(job: SplitJob, plan: Plan, samples: Samples, row: int) -> dict[str, Any]:
    file, line = origin_of(job, plan, samples, row)
    own = {"sample_index": samples.value("sample_index", row), "id": samples.value("example_id", row)}
    return {"file": file.name, "line": line} | own


def stop_at_bad_row(job: SplitJob, plan: Plan, room: Room) -> None:
    """Unless bad rows are to be skipped."""
    if job.config.input.on_bad_row == "skip" or room.good.all():
        return
    samples, (bad,) = room.samples, (~room.good).nonzero()
    row = int(bad[samples.sample_index[bad].argmin()])
    (file, line), id = origin_of(job, plan, samples, row), samples.batch["example_id"][row].as_py()
    named = f" (id {quote(id, 120)})" if id else ""
    raise DataError(
        f"{file.place(line)}{named}: {room.problem(row).reason}.\n"
        f"{bad_row_advice(len(bad), len(samples))} `chunker check` shows them all."
    )


def bad_row_advice(bad: int, rows: int) -> str:
    if 2 * bad > rows:
        return "Most rows are bad, so the config may not fit the data: look at input.columns and the settings named."
    return "To leave out bad rows and list them, set input.on_bad_row: skip."


def identities(samples: Samples, good: Any) -> pa.Table:
    """The id and the document of each good sample."""
    columns = {
        "id": samples.column("example_id"),
        "id_is_given": samples.batch["example_id"].is_valid(),
        "document": samples.batch["document_hash"],
    }
    return pa.table(columns) if good.all() else pa.table(columns).filter(to_arrow(good))


def repeated_ids(identities: list[pa.Table]) -> int:
    ids = pa.concat_tables(identities)["id"]
    return len(ids) - len(ids.unique())


def overlap_warnings(splits: dict[str, list[pa.Table]]) -> Iterator[str]:
    """Documents and ids that are in two splits, so that evaluation would see what training saw."""
    import pyarrow.compute as pc  # slow to import, and only splits need it

    tables = {name: pa.concat_tables(parts) for name, parts in splits.items()}
    for (first, ours), (second, theirs) in combinations(tables.items(), 2):
        shared = theirs.filter(pc.is_in(theirs["document"], ours["document"]))
        if len(shared):
            _, rows = np.unique(shared["document"].to_pylist(), return_index=True)
            examples = listing([quote(shared["id"][row].as_py()) for row in np.sort(rows)[:_EXAMPLES].tolist()])
            yield (
                f"{first} and {second} share {count(len(rows), 'document')}, which skews evaluation; in {second}, "
                f"see the samples {examples}. Splits by `share` keep documents apart"
            )
        given = [table.filter(table["id_is_given"])["id"] for table in (ours, theirs)]
        if len(ids := given[1].filter(pc.is_in(given[1], given[0])).unique()):
            examples = listing(list(map(quote, ids[:_EXAMPLES].to_pylist())))
            yield f"{first} and {second} share {count(len(ids), 'id')}, such as {examples}"

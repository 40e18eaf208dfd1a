"""What `check` learns from one block: tokenized once, then laid out under every setting of the grid."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chunker.arrays import Array
from chunker.config.schema import WindowSettings
from chunker.inputs.blocks import Block, read_records
from chunker.inputs.files import InputFile
from chunker.inputs.rows import Row, parse_rows
from chunker.jobs.split_job import SplitJob
from chunker.text import quote
from chunker.windows.counts import Counts
from chunker.windows.layout import Layout, lay_out
from chunker.windows.measure import Measured, measure, row_batches

EXAMPLES = 3


@dataclass
class Findings:
    """Adds up over blocks. A finding's key is its group and its kind, such as ("repairs", "nearest occurrence")."""

    grid: list[Counts]
    tally: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    arrays: dict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))
    text_bytes: int = 0
    id_bytes: int = 0  # over all windows

    def add(self, other: "Findings") -> None:
        self.grid = [ours + theirs for ours, theirs in zip(self.grid, other.grid, strict=True)]
        self.tally += other.tally
        for key, examples in other.examples.items():
            self.examples[key] = sorted(self.examples[key] + examples, key=lambda e: e["sample_index"])[:EXAMPLES]
        for name, arrays in other.arrays.items():
            self.arrays[name] += arrays
        self.text_bytes += other.text_bytes
        self.id_bytes += other.id_bytes


@dataclass(frozen=True)
class Portion:
    file: InputFile
    block: Block
    payload: bytes
    first_sample: int
    chosen: frozenset[int] | None  # the sample_index of the rows to examine, if not all


def examine(job: SplitJob, grid: list[WindowSettings], portion: Portion) -> Findings:
    config, tokenizer = job.config, job.load_tokenizer()
    records = read_records(portion.file, portion.block, portion.payload, config.input)
    parsed = parse_rows(records, portion.first_sample, config.input.columns)
    rows = [row for row in parsed if portion.chosen is None or row.index in portion.chosen]
    findings = Findings([Counts()] * len(grid))
    texts = [*{row.context for row in rows}, *(row.question + row.id for row in rows)]
    findings.text_bytes = sum(len(text.encode()) for text in texts)
    for batch in row_batches(rows):
        measured = measure(batch, tokenizer, repair=config.labels.misaligned == "repair")
        for at, windows in enumerate(grid):
            layout = lay_out(measured, tokenizer.spec.specials, windows, config.labels)
            findings.grid[at] += layout.counts
            if windows == config.windows:
                _note_rows(findings, portion, measured, layout)
    return findings


def _note_rows(findings: Findings, portion: Portion, measured: Measured, layout: Layout) -> None:
    def note(key: tuple[str, str], row: Row, detail: str) -> None:
        findings.tally[key] += 1
        if len(findings.examples[key]) < EXAMPLES:
            place = {"file": portion.file.name, "line": row.line, "counted_in": portion.block.counted_in}
            findings.examples[key].append(place | {"sample_index": row.index, "id": row.id, "detail": detail})

    for at, row in enumerate(measured.rows):
        if problem := layout.problems.get(at):
            note(("bad_rows", problem.kind), row, problem.reason)
            continue
        for (text, offset), start, _, how in measured.placed[at]:
            given = quote(text, 32) + ("" if offset is None else f" at {offset}")
            if how and start is None:
                note(("dropped_answers", how), row, given)
            elif how and start is not None:
                start -= len(text) - len(text.lstrip())
                note(("repairs", how), row, f"{given}, found at {start}")

    readable = np.array([not row.problem for row in measured.rows])
    findings.arrays["question"].append(measured.question_length[readable])
    findings.arrays["context"].append(measured.context_length[readable])
    findings.arrays["answer"].append(measured.spans[:, 2] - measured.spans[:, 1] + 1)
    chunked = [row.id for at, row in enumerate(measured.rows) if at not in layout.problems]
    findings.arrays["id"].append(np.array(list(map(hash, chunked)), np.int64))
    findings.id_bytes += int(np.array([len(row.id.encode()) for row in measured.rows])[layout.row].sum())

"""What `check` learns from one unit: tokenized once, then laid out under every setting of the grid."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, to_numpy
from chunker.config.schema import WindowSettings
from chunker.encoding.tokenizer import Tokenizer
from chunker.inputs.end_markers import EndMarkers
from chunker.jobs.plan import Plan
from chunker.jobs.split_job import SplitJob
from chunker.jobs.tally import identities, origin_of, place_of
from chunker.text import quote
from chunker.windows.counts import Counts, UnitCounts, count_unit, count_windows
from chunker.windows.room import Room
from chunker.windows.samples import Samples
from chunker.windows.tokenizing import TokenPool
from chunker.windows.unit_windows import UnitWindows

EXAMPLES = 3


@dataclass
class Findings:
    """Adds up over units. A finding's key is its group and its kind, such as ("repairs", "nearest occurrence")."""

    grid: list[Counts]
    tally: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    lengths: dict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))
    units: list[UnitCounts] = field(default_factory=list)
    identities: list[pa.Table] = field(default_factory=list)
    markers: EndMarkers = field(default_factory=EndMarkers)
    sizes: Counter[str] = field(default_factory=Counter)  # for the estimate of the output's size

    def add(self, other: "Findings") -> None:
        self.grid = [ours + theirs for ours, theirs in zip(self.grid, other.grid, strict=True)]
        self.tally += other.tally
        for key, examples in other.examples.items():
            self.examples[key] = sorted(self.examples[key] + examples, key=lambda e: e["sample_index"])[:EXAMPLES]
        for name, arrays in other.lengths.items():
            self.lengths[name] += arrays
        self.units += other.units
        self.identities += other.identities
        self.markers.merge(other.markers)
        self.sizes += other.sizes

    def kinds(self, group: str) -> list[dict[str, Any]]:
        keys = sorted((key for key in self.tally if key[0] == group), key=lambda key: (-self.tally[key], key))
        return [{"kind": key[1], "count": self.tally[key], "examples": self.examples[key]} for key in keys]


def examine(job: SplitJob, plan: Plan, grid: list[WindowSettings], samples: Samples, pool: TokenPool) -> Findings:
    spec, configs = job.load_tokenizer().spec, [job.config.model_copy(update={"windows": each}) for each in grid]
    findings = Findings([count_windows(UnitWindows(samples, spec, config)) for config in configs])
    windows, documents = UnitWindows(samples, spec, job.config), samples.batch["context"].dictionary.to_pylist()
    _note_rows(findings, job, plan, windows.room, pool, documents)

    first, last = samples.answer_array("first_token"), samples.answer_array("last_token")
    findings.lengths["question"].append(samples.array("question_length")[samples.readable])
    findings.lengths["context"].append(samples.array("context_length")[samples.readable])
    findings.lengths["answer"].append((last - first + 1)[first >= 0])
    findings.units.append(count_unit(windows))
    findings.identities.append(identities(samples, windows.room.good))
    answered = to_numpy(samples.batch["context"].indices)[samples.answer_rows].tolist()
    texts = samples.batch["answers"].values.field("text").to_pylist()
    findings.markers.add(documents, zip(map(documents.__getitem__, answered), texts, strict=True))

    id_sizes = np.diff(np.frombuffer(samples.column("example_id").buffers()[1], np.int32))
    _, with_document = np.unique(samples.array("context_at"), return_index=True)
    findings.sizes["ids_of_windows"] = int(id_sizes[windows.cuts.row[windows.kept]].sum())
    findings.sizes["rows"] = samples.batch.nbytes - samples.batch["context"].dictionary.nbytes
    findings.sizes["other_tokens"] = len(pool.ids) - int(samples.array("context_length")[with_document].sum())
    return findings


def _note_rows(
    findings: Findings, job: SplitJob, plan: Plan, room: Room, pool: TokenPool, documents: list[str]
) -> None:
    samples = room.samples

    def note(key: tuple[str, str], row: int, detail: str, number: int = 1) -> None:
        findings.tally[key] += number
        if len(findings.examples[key]) < EXAMPLES:
            about = {"counted_in": origin_of(job, plan, samples, row)[0].counted_in, "detail": detail}
            findings.examples[key].append(place_of(job, plan, samples, row) | about)

    for row in np.flatnonzero(~room.good).tolist():
        problem = room.problem(row)
        note(("bad_rows", problem.kind), row, problem.reason)

    document, context_at = to_numpy(samples.batch["context"].indices), samples.array("context_at")
    flags = [samples.answers_have("note"), *map(samples.answer_array, ("widened", "cuts_word", "target_unknown"))]
    is_notable = np.any(flags, axis=0) & ~samples.answer_array("again") & room.good[samples.answer_rows]
    for at in np.flatnonzero(is_notable).tolist():
        row, answer = int(samples.answer_rows[at]), samples.batch["answers"].values[at].as_py()
        text, offset = answer["text"], answer["answer_start"]
        given = quote(text, 32) + ("" if offset is None else f" at {offset}")
        if answer["note"] and answer["start"] is None:
            note(("dropped_answers", answer["note"]), row, given)
        elif answer["note"]:
            start = answer["start"] - (len(text) - len(text.lstrip()))
            note(("repairs", answer["note"]), row, f"{given}, found at {start}")
        if answer["target_unknown"] and (answer["free"] or answer["start"] is not None):
            target = pool.ids[answer["target_at"] :][: answer["target_length"]].tolist()
            written = quote(job.load_tokenizer().target_text(target), 32)
            note(("unknown_tokens", "text targets that hold one"), row, f"{given} becomes {written}")
        if answer["cuts_word"] and not answer["widened"]:
            note(("widened_answers", "has no text, and starts or ends inside a word"), row, given)
        if answer["widened"]:
            tokens = pool.offsets[context_at[row] + answer["first_token"] : context_at[row] + answer["last_token"] + 1]
            covered = documents[document[row]][tokens[0, 0] : tokens[-1, 1]].strip()
            note(("widened_answers", "starts or ends inside a token"), row, f"{given} becomes {quote(covered, 32)}")

    (with_unknown,) = (room.good & (samples.array("unknown_tokens") > 0)).nonzero()
    for row in with_unknown[np.unique(document[with_unknown], return_index=True)[1]].tolist():
        tokens = slice(context_at[row], context_at[row] + samples.array("context_length")[row])
        detail = _unknown_texts(job.load_tokenizer(), pool, tokens, documents[document[row]])
        note(("unknown_tokens", "not in the vocabulary"), row, detail, int(samples.array("unknown_tokens")[row]))


def _unknown_texts(tokenizer: Tokenizer, pool: TokenPool, tokens: slice, document: str) -> str:
    offsets = pool.offsets[tokens][pool.ids[tokens] == tokenizer.unknown_id][:EXAMPLES]
    return ", ".join(quote(document[start:end], 20) for start, end in offsets.tolist())

"""What `check` learns from one unit: tokenized once, then laid out under every alternative setting."""

from collections import Counter
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, to_numpy
from chunker.build.alternatives import Alternatives
from chunker.build.check_prompts import compare_prompts
from chunker.build.plan import Plan
from chunker.build.split_job import SplitJob
from chunker.build.tally import identities, origin_of, place_of
from chunker.config.schema import WindowSettings
from chunker.inputs.placing_end_markers import end_words
from chunker.text import quote
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.counts import Counts, UnitCounts, count_unit
from chunker.windows.cutting_room import Room
from chunker.windows.samples import Samples
from chunker.windows.tokenizing import TokenPool
from chunker.windows.unit_windows_cutter import Cutter

EXAMPLES = 3
# A group and a kind, such as ("repairs", "nearest occurrence"), with its count and its first examples.
Notes: TypeAlias = dict[tuple[str, str], tuple[int, list[dict[str, Any]]]]


class Findings(NamedTuple):
    alternatives: dict[WindowSettings, Counts]
    counts: UnitCounts
    identities: pa.Table
    notes: Notes
    lengths: dict[str, Array]
    end_words: Counter[tuple[str, str]]
    sizes: Counter[str]  # for the estimate of the output's size
    prompts: Counter[str]


def examine(job: SplitJob, plan: Plan, alternatives: Alternatives, samples: Samples, pool: TokenPool) -> Findings:
    cutter = Cutter(samples, pool, setup := job.setup(plan.labelled))
    windows, documents = cutter.windows(), samples.batch["context"].dictionary.to_pylist()
    lengths = {name: samples.array(f"{name}_length")[samples.readable] for name in ("question", "context")}
    answered = to_numpy(samples.batch["context"].indices)[samples.answer_rows].tolist()
    texts = samples.batch["answers"].values.field("text").to_pylist()
    id_sizes = np.diff(np.frombuffer(samples.column("example_id").buffers()[1], np.int32))
    _, with_document = np.unique(samples.array("context_at"), return_index=True)
    return Findings(
        alternatives=alternatives.count(cutter),
        counts=count_unit(windows),
        identities=identities(samples, windows.room.good),
        notes=_notes(job, plan, windows.room, pool, documents),
        lengths=lengths | {"answer": samples.answer_tokens},
        end_words=end_words(documents, zip(map(documents.__getitem__, answered), texts, strict=True)),
        sizes=Counter(
            ids_of_windows=int(id_sizes[windows.cuts.sample[windows.remaining]].sum()),
            rows=samples.batch.nbytes - samples.batch["context"].dictionary.nbytes,
            other_tokens=len(pool.ids) - int(samples.array("context_length")[with_document].sum()),
        ),
        prompts=compare_prompts(setup, samples, pool, len(plan.units)) if job.config.is_chat else Counter(),
    )


def kinds_in(group: str, found: list[Findings]) -> list[dict[str, Any]]:
    """The notes of all units together, the commonest first."""
    kinds: list[dict[str, Any]] = []
    for key in sorted({key for each in found for key in each.notes if key[0] == group}):
        counts, examples = zip(*(each.notes[key] for each in found if key in each.notes), strict=True)
        first = sorted(chain(*examples), key=lambda each: each["sample_index"])[:EXAMPLES]
        kinds.append({"kind": key[1], "count": sum(counts), "examples": first})
    return sorted(kinds, key=lambda each: -each["count"])


def _notes(job: SplitJob, plan: Plan, room: Room, pool: TokenPool, documents: list[str]) -> Notes:
    samples, notes = room.samples, Notes()

    def note(key: tuple[str, str], row: int, detail: str, number: int = 1) -> None:
        before, examples = notes.get(key, (0, []))
        notes[key] = before + number, examples
        if len(examples) < EXAMPLES:
            about = {"counted_in": origin_of(job, plan, samples, row)[0].counted_in, "detail": detail}
            examples.append(place_of(job, plan, samples, row) | about)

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
    return notes


def _unknown_texts(tokenizer: Tokenizer, pool: TokenPool, tokens: slice, document: str) -> str:
    offsets = pool.offsets[tokens][pool.ids[tokens] == tokenizer.unknown_id][:EXAMPLES]
    return ", ".join(quote(document[start:end], 20) for start, end in offsets.tolist())

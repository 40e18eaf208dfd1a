"""`chunker check`: what a run would find, and what other window settings would give."""

import tempfile
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, to_arrow, to_numpy
from chunker.build.alternatives import Alternatives
from chunker.build.building import tokenize_unit
from chunker.build.plan import Plan, make_plan
from chunker.build.scanning import Scanner
from chunker.build.split_job import SplitJob, open_jobs
from chunker.build.tally import identities, origin_of, overlap_warnings, place_of, repeated_ids
from chunker.build.units import NONE, Unit
from chunker.config.resolved import UNSPLIT, ResolvedConfig
from chunker.config.schema import WindowSettings
from chunker.errors import warn
from chunker.inputs.placing import end_marker, end_words
from chunker.reporter import Reporter
from chunker.store.summary import compact_bytes, count_warnings, distribution, input_notes
from chunker.text import quote
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.assembly import AssembledWindows
from chunker.windows.counts import Counts, UnitCounts, count_unit, with_documents
from chunker.windows.cutting import ContextCapacity
from chunker.windows.passages import passages_of
from chunker.windows.samples import Samples
from chunker.windows.setup import Setup
from chunker.windows.tokenizing import TokenPool
from chunker.windows.unit_windows import Cutter
from chunker.workers import map_all, usable_cpus

_BYTES_PER_WINDOW = 50
_GROUPS = ("bad_rows", "repairs", "dropped_answers", "widened_answers", "unknown_tokens")


def check_config(resolved: ResolvedConfig, reporter: Reporter, sample: int | None) -> dict[str, Any]:
    splits, identities = {}, {}
    with tempfile.TemporaryDirectory(prefix="chunker-") as spool:
        scanner = Scanner(Path(spool), resolved.run.workers or usable_cpus(), reporter)
        for job in open_jobs(resolved):
            splits[job.name], identities[job.name] = _check_job(job, scanner, sample)
    warn(*overlap_warnings(identities))
    return splits.get(UNSPLIT) or {"ok": all(split["ok"] for split in splits.values()), "splits": splits}


def _check_job(job: SplitJob, scanner: Scanner, sample: int | None) -> tuple[dict[str, Any], list[pa.Table]]:
    plan, config, reporter = make_plan(job, scanner), job.config, scanner.reporter
    job.warn_of_tokenizer(job.load_tokenizer().spec)
    alternatives = Alternatives(config, job.tokenizer_files.length_limit)
    # A sample is spread over the whole input, since data is often sorted by source or length.
    chosen = np.arange(sample) * plan.samples // sample if sample and sample < plan.samples else None

    def pairs_of(unit: Unit) -> Array:
        pairs = plan.samples_of(unit)
        return pairs if chosen is None else pairs[np.isin(pairs["sample"], chosen)]

    def examine_unit(unit: Unit) -> Findings:
        return examine(job, plan, alternatives, *tokenize_unit(job, plan, unit, pairs_of(unit)))

    units = [unit for unit in plan.units if len(pairs_of(unit))]
    reporter.begin(job.about("examining"), sum(unit.size for unit in units))
    found = map_all(examine_unit, units, scanner.workers, lambda unit, _: reporter.advance(unit.size))
    counts, identities = sum(with_documents(f.counts for f in found), Counts()), [f.identities for f in found]
    job.warn(*count_warnings(config, counts, repeated_ids(identities)))
    if marker := end_marker(sum((f.end_words for f in found), Counter())):
        hint = f'if it means "no answer", set input.no_answer: [{quote(marker)}]'
        job.warn(f"the contexts end in {quote(marker)}, which is also an answer; {hint}")
    examined = np.concatenate([pairs_of(unit)["text"] for unit in units])
    text_bytes = [_text_bytes(scanner.scan(job).facts, texts) for texts in (plan.pairing.pairs["text"], examined)]
    sizes = _estimated_sizes(job, plan, counts, sum((f.sizes for f in found), Counter()), *text_bytes)
    return {
        "split": job.name or None,
        "ok": bool(counts.samples) and (config.input.on_bad_row == "skip" or not counts.rejected),
        "files": len(job.files),
        "input_rows": plan.samples,
        "layout": config.output.layout,
        "labelled": plan.labelled,
        **counts.model_dump(),
        "unasked_documents": plan.unasked_documents,
        **input_notes(plan.inputs),
        "findings": {group: kinds_in(group, found) for group in _GROUPS},
        "lengths": {name: distribution(np.concatenate([f.lengths[name] for f in found])) for name in found[0].lengths},
        "prompts": _prompts(sum((f.prompts for f in found), Counter())),
        "estimated_windows": round(counts.windows * plan.samples / counts.rows),
        "estimated_bytes": sizes[config.output.layout],
        "compact_bytes": sizes["compact"],
        "length_limit": job.tokenizer_files.length_limit,
        **alternatives.tables([f.alternatives for f in found]),
    }, identities


def _prompts(counts: Counter[str]) -> dict[str, Any] | None:
    compared, differing = counts["compared"], counts["differing"]
    return {"compared": compared, "differing": differing, "differing_share": differing / compared} if compared else None


def _text_bytes(facts: Array, text_rows: Array) -> int:
    return int(facts["text_size"][np.unique(text_rows[text_rows != NONE])].sum(dtype=np.int64))


def _estimated_sizes(
    job: SplitJob, plan: Plan, counts: Counts, sizes: Counter[str], text_bytes: int, examined_bytes: int
) -> dict[str, int]:
    """By layout. What grows with the documents and what grows with the rows are scaled apart."""
    scale = plan.samples / counts.rows
    shared = text_bytes + sizes["rows"] * scale + len(job.tokenizer_files.definition)
    windows = counts.tokens * job.bytes_per_token + counts.windows * _BYTES_PER_WINDOW + sizes["ids_of_windows"]
    tokens = round(counts.document_tokens * text_bytes / max(examined_bytes, 1) + sizes["other_tokens"] * scale)
    compact = compact_bytes(job.config, job.load_tokenizer().spec.vocab_size, tokens)
    return {"windows": round(shared + windows * scale), "compact": round(shared + compact)}


# What `check` learns from one unit: tokenized once, then laid out under every alternative setting.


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


def _notes(job: SplitJob, plan: Plan, room: ContextCapacity, pool: TokenPool, documents: list[str]) -> Notes:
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


# Whether chat prompts have the ids that a server would make of their messages.


_COMPARED = 2000  # windows of a split, at most, since each has to be tokenized whole


def compare_prompts(setup: Setup, samples: Samples, pool: TokenPool, units: int) -> Counter[str]:
    """Counts the `compared` and the `differing` among evenly spread windows of one unit, out of `units`."""
    from chunker.tokens.chat import template_of  # only chat pays for importing Jinja

    without_gaps = samples.with_columns({"sample_offset": to_arrow(np.arange(len(samples)))})
    source = AssembledWindows(setup, [without_gaps], [pool])
    number = min(max(_COMPARED // units, 1), len(source))
    if not number:
        return Counter()
    rows, template = np.arange(number) * len(source) // number, template_of(setup.spec, setup.config)
    encode = setup.tokenizer().backend.encode_with_specials
    theirs = (encode(template.render(passage.messages or [])) for passage in passages_of(source, rows))
    ours = (ids.tolist() for ids in source.inputs(rows)["input_ids"])
    return Counter(compared=number, differing=sum(a != b for a, b in zip(ours, theirs, strict=True)))

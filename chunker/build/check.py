"""`chunker check`: what a run would find, and what other window settings would give."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, to_arrow, to_numpy
from chunker.build.alternatives import Alternatives
from chunker.build.building import tokenize_unit
from chunker.build.plan import NONE, Plan, Unit, make_plan
from chunker.build.scanning import Scanner, texts_of
from chunker.build.split_job import SplitJob, open_jobs
from chunker.build.tally import ids_and_documents, origin_of, overlap_warnings, place_of, repeated_ids
from chunker.config.resolved import UNSPLIT, ResolvedConfig
from chunker.config.schema import WindowSettings
from chunker.errors import warn
from chunker.inputs.placing import end_marker, end_words
from chunker.reporter import Reporter
from chunker.store.learned import describe_learned_from, describe_unknown_questions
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
_EXAMPLES = 3  # of each kind of finding
_COMPARED_PROMPTS = 2000  # of a split, at most, since each has to be tokenized whole
_GROUPS = ("bad_rows", "repairs", "dropped_answers", "widened_answers", "unknown_tokens")


class _Finding(NamedTuple):
    """Something to report about one sample of a unit."""

    group: str  # one of _GROUPS
    kind: str
    row: int
    detail: str
    times: int = 1


class _UnitReport(NamedTuple):
    """What `check` learns from one unit."""

    alternatives: dict[WindowSettings, Counts]
    counts: UnitCounts
    ids_and_documents: pa.Table
    findings: Counter[tuple[str, str]]  # by group and kind
    examples: dict[tuple[str, str], list[dict[str, Any]]]  # the first of each of those
    lengths: dict[str, Array]
    end_words: Counter[tuple[str, str]]
    sizes: Counter[str]  # for the estimate of the output's size
    prompts: Counter[str]


def check_config(resolved: ResolvedConfig, reporter: Reporter, sample: int | None) -> dict[str, Any]:
    """Return what `chunker check --json` prints. `sample` is how many rows to examine, if not all."""
    splits = {}
    tables = {}
    with tempfile.TemporaryDirectory(prefix="chunker-") as spool:
        scanner = Scanner(Path(spool), texts_of(resolved), resolved.run.workers or usable_cpus(), reporter)
        for job in open_jobs(resolved):
            splits[job.name], tables[job.name] = _check_split(job, scanner, sample)
    warn(*overlap_warnings(tables))
    return splits.get(UNSPLIT) or {"ok": all(split["ok"] for split in splits.values()), "splits": splits}


def _check_split(job: SplitJob, scanner: Scanner, sample: int | None) -> tuple[dict[str, Any], list[pa.Table]]:
    """Return the split's result, and the ids and documents of each unit."""
    config = job.config
    plan = make_plan(job, scanner)
    job.warn_of_tokenizer(job.load_tokenizer().spec)
    alternatives = Alternatives(config, job.tokenizer_files.length_limit)
    # The examined rows are spread over the whole input, since data is often sorted by source or length.
    chosen = np.arange(sample) * plan.samples // sample if sample and sample < plan.samples else None

    def pairs_of(unit: Unit) -> Array:
        pairs = plan.samples_of(unit)
        return pairs if chosen is None else pairs[np.isin(pairs["sample"], chosen)]

    def examine(unit: Unit) -> _UnitReport:
        return _examine(job, plan, alternatives, *tokenize_unit(job, plan, unit, pairs_of(unit)))

    units = [unit for unit in plan.units if len(pairs_of(unit))]
    scanner.reporter.begin(job.about("examining"), sum(unit.size for unit in units))
    reports = map_all(examine, units, scanner.workers, lambda unit, _: scanner.reporter.advance(unit.size))
    counts = sum(with_documents(each.counts for each in reports), Counts())
    tables = [each.ids_and_documents for each in reports]
    job.warn(*count_warnings(config, counts, repeated_ids(tables)))
    if job.ranker and not counts.known_question_samples:
        job.warn(describe_unknown_questions(job.ranker))
    if counts.learned_from_samples and plan.labelled:
        job.warn(describe_learned_from(counts.learned_from_samples, counts.samples))
    if marker := end_marker(sum((each.end_words for each in reports), Counter())):
        hint = f'if it means "no answer", set input.no_answer: [{quote(marker)}]'
        job.warn(f"the contexts end in {quote(marker)}, which is also an answer; {hint}")
    examined_texts = np.concatenate([pairs_of(unit)["text"] for unit in units])
    sizes = _estimated_sizes(job, plan, counts, reports, scanner.scan(job).facts, examined_texts)
    result = {
        "split": job.name or None,
        "ok": bool(counts.samples) and (config.input.on_bad_row == "skip" or not counts.rejected),
        "files": len(job.files),
        "input_rows": plan.samples,
        "layout": config.output.layout,
        "labelled": plan.labelled,
        **counts.model_dump(),
        "unasked_documents": plan.unasked_documents,
        **input_notes(plan.inputs),
        "findings": _joined_findings(reports),
        "lengths": {
            name: distribution(np.concatenate([each.lengths[name] for each in reports])) for name in reports[0].lengths
        },
        "prompts": _joined_prompts(reports),
        "estimated_windows": round(counts.windows * plan.samples / counts.rows),
        "estimated_bytes": sizes[config.output.layout],
        "compact_bytes": sizes["compact"],
        "length_limit": job.tokenizer_files.length_limit,
        **alternatives.tables([each.alternatives for each in reports]),
    }
    return result, tables


def _joined_findings(reports: list[_UnitReport]) -> dict[str, list[dict[str, Any]]]:
    """Return each group's kinds of findings, the commonest first, with their counts and first examples."""
    totals = sum((each.findings for each in reports), Counter())
    groups: dict[str, list[dict[str, Any]]] = {group: [] for group in _GROUPS}
    for group, kind in sorted(totals, key=lambda key: (-totals[key], key)):
        examples = [example for each in reports for example in each.examples.get((group, kind), ())]
        examples.sort(key=lambda example: example["sample_index"])
        groups[group].append({"kind": kind, "count": totals[group, kind], "examples": examples[:_EXAMPLES]})
    return groups


def _joined_prompts(reports: list[_UnitReport]) -> dict[str, Any] | None:
    compared = sum(each.prompts["compared"] for each in reports)
    differing = sum(each.prompts["differing"] for each in reports)
    return {"compared": compared, "differing": differing, "differing_share": differing / compared} if compared else None


def _estimated_sizes(
    job: SplitJob, plan: Plan, counts: Counts, reports: list[_UnitReport], facts: Array, examined_texts: Array
) -> dict[str, int]:
    """Estimate each layout's bytes. What grows with the documents and what grows with the rows are scaled apart."""
    sizes = sum((each.sizes for each in reports), Counter())
    text_bytes = _text_bytes(facts, plan.pairing.pairs["text"])
    examined_bytes = _text_bytes(facts, examined_texts)
    scale = plan.samples / counts.rows
    shared = text_bytes + sizes["rows"] * scale + len(job.tokenizer_files.definition)
    windows = counts.tokens * job.bytes_per_token + counts.windows * _BYTES_PER_WINDOW + sizes["ids_of_windows"]
    tokens = round(counts.document_tokens * text_bytes / max(examined_bytes, 1) + sizes["other_tokens"] * scale)
    compact = compact_bytes(job.config, job.load_tokenizer().spec.vocab_size, tokens)
    return {"windows": round(shared + windows * scale), "compact": round(shared + compact)}


def _text_bytes(facts: Array, text_rows: Array) -> int:
    return int(facts["text_size"][np.unique(text_rows[text_rows != NONE])].sum(dtype=np.int64))


def _examine(job: SplitJob, plan: Plan, alternatives: Alternatives, samples: Samples, pool: TokenPool) -> _UnitReport:
    setup = job.setup(plan.labelled)
    cutter = Cutter(samples, pool, setup)
    windows = cutter.windows()
    documents = samples.batch["context"].dictionary.to_pylist()
    contexts = [documents[number] for number in to_numpy(samples.batch["context"].indices).tolist()]
    findings: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for group, kind, row, detail, times in _findings(job.load_tokenizer(), windows.capacity, pool, contexts):
        findings[group, kind] += times
        own = examples.setdefault((group, kind), [])
        if len(own) < _EXAMPLES:
            file, _ = origin_of(job, plan, samples, row)
            own.append(place_of(job, plan, samples, row) | {"counted_in": file.counted_in, "detail": detail})
    lengths = {name: samples.array(f"{name}_length")[samples.readable] for name in ("question", "context")}
    answer_contexts = [contexts[row] for row in samples.answer_rows.tolist()]
    answer_texts = samples.batch["answers"].values.field("text").to_pylist()
    id_sizes = np.diff(np.frombuffer(samples.column("example_id").buffers()[1], np.int32))
    _, first_of_document = np.unique(samples.array("context_at"), return_index=True)
    return _UnitReport(
        alternatives=alternatives.count(cutter),
        counts=count_unit(windows),
        ids_and_documents=ids_and_documents(samples, windows.capacity.good),
        findings=findings,
        examples=examples,
        lengths=lengths | {"answer": samples.answer_lengths},
        end_words=end_words(documents, zip(answer_contexts, answer_texts, strict=True)),
        sizes=Counter(
            ids_of_windows=int(id_sizes[windows.cuts.sample[windows.remaining]].sum()),
            rows=samples.batch.nbytes - samples.batch["context"].dictionary.nbytes,
            other_tokens=len(pool.ids) - int(samples.array("context_length")[first_of_document].sum()),
        ),
        prompts=_compare_prompts(setup, samples, pool, len(plan.units)) if job.config.is_chat else Counter(),
    )


def _findings(
    tokenizer: Tokenizer, capacity: ContextCapacity, pool: TokenPool, contexts: list[str]
) -> Iterator[_Finding]:
    """Yield the findings on a unit's bad rows, its answers and its documents. `contexts` has each row's text."""
    samples = capacity.samples
    for row in np.flatnonzero(~capacity.good).tolist():
        problem = capacity.problem(row)
        yield _Finding("bad_rows", problem.kind, row, problem.reason)

    context_at = samples.array("context_at")
    flags = [samples.answers_have("note"), *map(samples.answer_array, ("widened", "cuts_word", "target_unknown"))]
    is_notable = np.any(flags, axis=0) & ~samples.answer_array("again") & capacity.good[samples.answer_rows]
    for at in np.flatnonzero(is_notable).tolist():
        row = int(samples.answer_rows[at])
        answer = samples.batch["answers"].values[at].as_py()
        text = answer["text"]
        given = quote(text, 32) + ("" if answer["answer_start"] is None else f" at {answer['answer_start']}")
        if answer["note"] and answer["start"] is None:
            yield _Finding("dropped_answers", answer["note"], row, given)
        elif answer["note"]:
            start = answer["start"] - (len(text) - len(text.lstrip()))
            yield _Finding("repairs", answer["note"], row, f"{given}, found at {start}")
        if answer["target_unknown"] and (answer["free"] or answer["start"] is not None):
            ids = pool.ids[answer["target_at"] :][: answer["target_length"]].tolist()
            written = quote(tokenizer.target_text(ids), 32)
            yield _Finding("unknown_tokens", "text targets that hold one", row, f"{given} becomes {written}")
        if answer["widened"]:
            offsets = pool.offsets[context_at[row] :][answer["first_token"] : answer["last_token"] + 1]
            covered = quote(contexts[row][offsets[0, 0] : offsets[-1, 1]].strip(), 32)
            yield _Finding("widened_answers", "starts or ends inside a token", row, f"{given} becomes {covered}")
        elif answer["cuts_word"]:
            yield _Finding("widened_answers", "has no text, and starts or ends inside a word", row, given)

    unknown = samples.array("unknown_tokens")
    rows = np.flatnonzero(capacity.good & (unknown > 0))
    _, first_of_document = np.unique(to_numpy(samples.batch["context"].indices)[rows], return_index=True)
    for row in rows[first_of_document].tolist():
        tokens = slice(context_at[row], context_at[row] + samples.array("context_length")[row])
        offsets = pool.offsets[tokens][pool.ids[tokens] == tokenizer.unknown_id][:_EXAMPLES]
        detail = ", ".join(quote(contexts[row][start:end], 20) for start, end in offsets.tolist())
        yield _Finding("unknown_tokens", "not in the vocabulary", row, detail, int(unknown[row]))


def _compare_prompts(setup: Setup, samples: Samples, pool: TokenPool, units: int) -> Counter[str]:
    """Compare some of a unit's chat prompts with the ids that a server would make of their messages."""
    from chunker.tokens.chat import template_of  # only chat pays for importing Jinja

    without_gaps = samples.with_columns({"sample_offset": to_arrow(np.arange(len(samples)))})
    source = AssembledWindows(setup, [without_gaps], [pool])
    number = min(max(_COMPARED_PROMPTS // units, 1), len(source))
    if not number:
        return Counter()
    rows = np.arange(number) * len(source) // number
    template = template_of(setup.spec, setup.config)
    encode = setup.tokenizer().backend.encode_with_specials
    theirs = (encode(template.render(passage.messages or [])) for passage in passages_of(source, rows))
    ours = (ids.tolist() for ids in source.inputs(rows)["input_ids"])
    return Counter(compared=number, differing=sum(a != b for a, b in zip(ours, theirs, strict=True)))

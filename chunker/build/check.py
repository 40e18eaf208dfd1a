"""`chunker check`: what a run would find, and what other window settings would give."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array
from chunker.build.alternatives import Alternatives
from chunker.build.building import tokenize_unit
from chunker.build.check_findings import Findings, examine, kinds_in
from chunker.build.plan import Plan, make_plan
from chunker.build.scanning import Scanner
from chunker.build.split_job import SplitJob, open_jobs
from chunker.build.tally import overlap_warnings, repeated_ids
from chunker.build.units import Unit
from chunker.build.units_pairing import NONE
from chunker.config.resolved import UNSPLIT, ResolvedConfig
from chunker.errors import warn
from chunker.inputs.placing_end_markers import end_marker
from chunker.reporter import Reporter
from chunker.store.summary import compact_bytes, count_warnings, input_notes
from chunker.store.summary_histogram import distribution
from chunker.text import quote
from chunker.windows.counts import Counts, with_documents
from chunker.workers import map_all
from chunker.workers_cpus import usable_cpus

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

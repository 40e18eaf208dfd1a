"""`chunker check`: what a run would find, and what other window settings would give."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from chunker.config.resolved import ResolvedConfig
from chunker.config.schema import WindowSettings
from chunker.encoding.tokenizer import tokenizer_warnings
from chunker.inputs.blocks import read_blocks
from chunker.jobs.cpus import usable_cpus
from chunker.jobs.plan import Plan, make_plan
from chunker.jobs.pool import map_unordered
from chunker.jobs.reporter import Reporter
from chunker.jobs.split_job import SplitJob, open_jobs
from chunker.jobs.summary import row_warnings
from chunker.reports.examination import Findings, Portion, examine
from chunker.reports.histogram import distribution
from chunker.windows.counts import Counts

_LENGTH_FACTORS = (2 / 3, 1, 4 / 3, 2)
_STRIDE_FACTORS = (1 / 4, 1 / 2, 1, 3 / 2, 2)
_BYTES_PER_WINDOW, _BYTES_PER_ROW, _BYTES_PER_ANSWER = 50, 36, 45


def check_config(resolved: ResolvedConfig, reporter: Reporter, sample: int | None) -> dict[str, Any]:
    workers = resolved.run.workers or usable_cpus()
    splits = {job.name: _check_job(job, reporter, sample, workers) for job in open_jobs(resolved, reporter)}
    return (
        {"ok": all(split["ok"] for split in splits.values()), "splits": splits} if resolved.has_splits else splits[""]
    )


def _check_job(job: SplitJob, reporter: Reporter, sample: int | None, workers: int) -> dict[str, Any]:
    plan, config = make_plan(job, reporter, spool=False), job.config
    for message in tokenizer_warnings(job.source, job.load_tokenizer().spec, config):
        reporter.warn(message)
    total = sum(unit.block.rows for unit in plan.units)
    grid = _grid(config.windows, job.source.length_limit)
    findings = Findings([Counts()] * len(grid))
    reporter.begin(job.about("examining"), sum(unit.block.size for unit in plan.units))
    portions = _portions(job, plan, total, sample)
    with closing(map_unordered(partial(examine, job, grid), portions, min(workers, len(plan.units)))) as results:
        for portion, found in results:
            findings.add(found)
            reporter.advance(portion.block.size)

    counts = findings.grid[grid.index(config.windows)]
    arrays = {name: np.concatenate(parts) for name, parts in findings.arrays.items()}
    ids = arrays.pop("id")
    for message in row_warnings(counts, len(ids) - len(np.unique(ids))):
        reporter.warn(job.about(message))
    scale = total / counts.rows
    return {
        "split": job.name or None,
        "ok": bool(counts.samples) and (config.input.on_bad_row == "skip" or not counts.rejected),
        "files": len(job.files),
        "input_rows": total,
        "labelled": plan.labelled,
        **counts.model_dump(),
        "findings": {group: _kinds(findings, group) for group in ("bad_rows", "repairs", "dropped_answers")},
        "lengths": {name: distribution(values) for name, values in arrays.items()},
        "estimated_windows": round(counts.windows * scale),
        "estimated_bytes": round(_data_bytes(job, counts, findings) * scale) + len(job.source.definition),
        "length_limit": job.source.length_limit,
        "grid": _grid_rows(grid, findings.grid, config.windows, job.source.length_limit),
    }


def _portions(job: SplitJob, plan: Plan, total: int, sample: int | None) -> Iterator[Portion]:
    """A sample is spread over the whole input, since data is often sorted by source or length."""
    chosen = None if not sample or sample >= total else np.arange(sample) * total // sample
    blocks = ((file, *block) for file in job.files for block in read_blocks(file, job.config.input))
    for unit, (file, block, payload) in zip(plan.units, blocks, strict=False):
        first = unit.first_sample
        if chosen is None:
            yield Portion(file, block, payload, first, None)
        elif len(here := chosen[slice(*np.searchsorted(chosen, [first, first + block.rows]))]):
            yield Portion(file, block, payload, first, frozenset(here.tolist()))


def _grid(configured: WindowSettings, limit: int | None) -> list[WindowSettings]:
    """Round sizes near the configured ones, and none longer than the model takes."""

    def near(value: int, factors: tuple[float, ...]) -> list[int]:
        unit = 1 << max(value.bit_length() - 4, 0)
        return sorted({value, *(round(value * factor / unit) * unit for factor in factors if factor != 1)})

    longest = max(limit or 2**31 - 1, configured.max_length)
    lengths = sorted({min(length, longest) for length in near(configured.max_length, _LENGTH_FACTORS)})
    strides = sorted({configured.stride, *near(configured.stride or configured.max_length // 4, _STRIDE_FACTORS)})
    return [
        configured.model_copy(update={"max_length": length, "stride": stride})
        for length in lengths
        for stride in strides
        if stride <= length * 0.8 or (length, stride) == (configured.max_length, configured.stride)
    ]


def _grid_rows(
    grid: list[WindowSettings], counts: list[Counts], configured: WindowSettings, limit: int | None
) -> list[dict[str, Any]]:
    def cost(at: int) -> tuple[int, ...]:
        # The answers of a row that a setting rejects are lost too.
        reached = counts[at].answers - counts[at].lost_answers
        return bool(limit and grid[at].max_length > limit), -reached, counts[at].rejected, counts[at].tokens

    best = min(range(len(grid)), key=lambda at: (cost(at), grid[at] != configured))
    return [
        {
            **windows.model_dump(include={"max_length", "stride"}),
            **counts[at].model_dump(include={"windows", "tokens", "lost_answers", "rejected"}),
            "configured": windows == configured,
            "best": at == best,
        }
        for at, windows in enumerate(grid)
    ]


def _kinds(findings: Findings, group: str) -> list[dict[str, Any]]:
    keys = sorted((key for key in findings.tally if key[0] == group), key=lambda key: (-findings.tally[key], key))
    return [{"kind": key[1], "count": findings.tally[key], "examples": findings.examples[key]} for key in keys]


def _data_bytes(job: SplitJob, counts: Counts, findings: Findings) -> float:
    """Without kept columns."""
    has_types, has_global = job.load_tokenizer().spec.token_type_ids, job.config.windows.global_attention != "none"
    per_token = 4 + has_types + has_global + 8.125 * job.config.output.offsets
    shards = counts.tokens * per_token + counts.windows * _BYTES_PER_WINDOW + findings.id_bytes
    return shards + findings.text_bytes + counts.rows * _BYTES_PER_ROW + counts.answers * _BYTES_PER_ANSWER

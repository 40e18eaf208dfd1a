"""`chunker run`: plan, build the missing units on all cores, and commit."""

import os
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from chunker.build.building import BuiltUnit, build_unit, check_disk_space
from chunker.build.locked_output import LockedOutput, lock_output
from chunker.build.plan import Unit
from chunker.build.split_job import SplitJob, open_jobs
from chunker.build.tally import ids_and_documents, overlap_warnings
from chunker.config.resolved import ConfigSource, ResolvedConfig, resolve_config
from chunker.errors import warn
from chunker.reporter import Reporter
from chunker.store.learned import ranker_warnings
from chunker.store.opening import open_splits
from chunker.store.summary import result_warnings, summarize
from chunker.text import count
from chunker.workers import Task, map_all

_SYNCING_THREADS = 4
_BYTES_BEFORE_ESTIMATING = 4 << 20  # of work, after which a run checks that the rest will fit on the disk
_ESTIMATE_SHARE = 0.75  # of the estimated size, since a run that would just fit must not be stopped


def run(
    config: ConfigSource, *, overrides: Mapping[str, Any] | None = None, force: bool = False, data: Any = None
) -> dict[str, Any]:
    """Do what `chunker run` does, and return the counts that `--json` prints.

    `config` is a YAML file, a dict or a `Config`. `overrides` maps dotted keys to values, as `--set` does.
    `data` takes the place of `input.path`: a Dataset, an Arrow table, a DataFrame or an iterable of dicts.
    """
    is_iterable = hasattr(data, "__getitem__") or hasattr(data, "__iter__")
    if data is not None and (not is_iterable or isinstance(data, str | bytes | os.PathLike | Mapping)):
        raise ValueError(
            f"data must be rows, not a {type(data).__name__}: a Dataset, an Arrow table, a DataFrame or an iterable of "
            "dicts. Name a file in input.path, and run each split of a DatasetDict by itself."
        )
    return run_config(resolve_config(config, overrides, needs_input=data is None), Reporter(), force, data=data)


def run_config(
    resolved: ResolvedConfig, reporter: Reporter, force: bool = False, task: Task | None = None, data: Any = None
) -> dict[str, Any]:
    started = time.monotonic()
    jobs = open_jobs(resolved, data)
    with lock_output(resolved, jobs, reporter, shared=task is not None) as output:
        output.plan(force)
        pending = output.pending(force)
        units = [(job, unit) for number, job, unit in pending if not task or number % task.total == task.number]
        if units:
            _build(output, units)
        output.commit(upload_all=force)
        if output.complete:
            _warn_of_result(output, announced={job.name for job, _ in units})
    summary = summarize(resolved, output.manifests if output.complete else None)
    return summary | {"built_units": len(units), "seconds": round(time.monotonic() - started, 3)}


def _build(output: LockedOutput, units: list[tuple[SplitJob, Unit]]) -> None:
    workers = min(output.workers, len(units))
    total = sum(unit.size for _, unit in units)
    done = 0
    written = 0
    syncing: list[Future[None]] = []

    def build(number: int) -> BuiltUnit:
        job, unit = units[number]
        return build_unit(job, output.plans[job.name], unit)

    def accept(number: int, built: BuiltUnit) -> None:
        """Make the unit durable in a thread, so that the workers need not wait for the disk."""
        nonlocal done, written
        job, unit = units[number]
        syncing.append(disk.submit(job.workspace.accept, unit.key, built))
        while syncing and syncing[0].done():
            syncing.pop(0).result()
        output.reporter.advance(unit.size)
        done += unit.size
        written += sum(facts.size for _, facts in built.values())
        if done >= _BYTES_BEFORE_ESTIMATING:
            check_disk_space(job, _ESTIMATE_SHARE * written / done * (total - done))

    with ThreadPoolExecutor(_SYNCING_THREADS) as disk, ExitStack() as stack:
        # Tokenizers are loaded here, so that workers inherit them.
        for job in output.jobs:
            if own_units := sum(owner is job for owner, _ in units):
                _announce(output, job, own_units, workers)
                if workers > 1:
                    stack.enter_context(job.load_tokenizer().sharing_pieces())
        output.reporter.begin("chunking", total)
        map_all(build, range(len(units)), workers, accept)
    for future in syncing:
        future.result()


def _announce(output: LockedOutput, job: SplitJob, units: int, workers: int) -> None:
    tokenizer = job.load_tokenizer()
    job.warn_of_tokenizer(tokenizer.spec)
    obstacle = tokenizer.rule.obstacle
    method = f"whole texts, which is slower, because {obstacle}" if obstacle else "piece by piece"
    work = f"{units:,} of {count(len(output.plans[job.name].units), 'unit')} on {count(workers, 'worker')}"
    output.reporter.note(job.about(f"{work}; tokenizing {method}"))


def _warn_of_result(output: LockedOutput, announced: set[str]) -> None:
    for job in output.jobs:
        if job.name not in announced:  # a compact output takes new window settings without building anything
            job.warn_of_tokenizer(output.manifests[job.name].tokenizer)
        manifest = output.manifests[job.name]
        job.warn(*result_warnings(manifest))
        if job.ranker:
            job.warn(*ranker_warnings(job.ranker, manifest.counts.known_question_samples > 0, job.config.windows.top_k))
    if len(output.jobs) > 1 and not output.is_published:
        tables = {}
        for name, split in open_splits(output.resolved.output).items():
            tables[name] = [ids_and_documents(samples, samples.readable) for samples in split.units()]
        warn(*overlap_warnings(tables))

"""A run: plan, build the units that are missing on all cores, commit."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

from chunker.config.setup import Setup
from chunker.encoding.tokenizer import tokenizer_warnings
from chunker.jobs.cpus import usable_cpus
from chunker.jobs.job import Job, open_jobs
from chunker.jobs.plan import Unit
from chunker.jobs.pool import map_unordered
from chunker.jobs.reporter import Reporter
from chunker.jobs.session import Session, open_session
from chunker.jobs.summary import result_warnings, summarize
from chunker.jobs.unit import Built, build_unit
from chunker.text import count

_SYNCING_THREADS = 4


class Task(NamedTuple):
    """One of several processes that share a run. It takes every `total`th unit."""

    number: int
    total: int


def run_setup(setup: Setup, reporter: Reporter, force: bool = False, task: Task | None = None) -> dict[str, Any]:
    started = time.monotonic()
    jobs = open_jobs(setup, reporter)
    with open_session(setup, jobs, reporter, shared=task is not None) as session:
        session.plan(force)
        units = [(job, unit) for n, job, unit in session.pending(force) if not task or n % task.total == task.number]
        if units:
            _build(session, units)
        session.commit()
    if session.complete:
        for job in jobs:
            for message in result_warnings(session.manifests[job.name]):
                reporter.warn(job.about(message))
    summary = summarize(setup, session.manifests if session.complete else None)
    return summary | {"built_units": len(units), "seconds": round(time.monotonic() - started, 3)}


def _build(session: Session, units: list[tuple[Job, Unit]]) -> None:
    reporter = session.reporter
    workers = min(session.setup.run.workers or usable_cpus(), len(units))
    # Tokenizers are loaded here, so that workers inherit them.
    for job in {job.name: job for job, _ in units}.values():
        tokenizer = job.load_tokenizer()
        for message in tokenizer_warnings(job.source, tokenizer.profile, job.config):
            reporter.warn(message)
        obstacle = tokenizer.rule.obstacle
        path = f"whole texts, which is slower, because {obstacle}" if obstacle else "piece by piece"
        todo, total = sum(owner is job for owner, _ in units), len(session.plans[job.name].units)
        reporter.note(job.about(f"{todo:,} of {count(total, 'unit')} on {count(workers, 'worker')}; tokenizing {path}"))

    def build(number: int) -> Built:
        job, unit = units[number]
        return build_unit(job, session.plans[job.name], unit)

    reporter.begin("chunking", sum(unit.block.size for _, unit in units))
    syncing: list[Future[None]] = []
    with (
        ThreadPoolExecutor(_SYNCING_THREADS) as disk,
        closing(map_unordered(build, range(len(units)), workers)) as results,
    ):
        for number, built in results:
            job, unit = units[number]
            syncing.append(disk.submit(job.workspace.accept, *built))
            while syncing and syncing[0].done():
                syncing.pop(0).result()
            reporter.advance(unit.block.size)
    for future in syncing:
        future.result()

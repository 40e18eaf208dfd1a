"""Running a config as a Slurm job array: plan once here, then submit the tasks that still have work."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel

from chunker import digests
from chunker.build.locked_output import check_shared_folder, lock_output
from chunker.build.split_job import SplitJob, open_jobs
from chunker.build.status import Standing, survey
from chunker.build.submit_slurm import (
    array_limit,
    batch_script,
    cancel_command,
    live_tasks,
    log_folder,
    plain_id,
    sbatch,
)
from chunker.config.resolved import ResolvedConfig
from chunker.errors import BusyError, ChunkerError, warn
from chunker.files.disk_freshness import bytes_if_there
from chunker.files.urls import public_url
from chunker.reporter import Reporter
from chunker.store.commit_workspace import Workspace
from chunker.store.manifest import as_json
from chunker.store.summary import summarize
from chunker.text import count

_RECORD = "slurm.json"
_UNITS_PER_TASK = 16
_MOST_DEFAULT_TASKS = 100
_POLL_SECONDS = (0.5, 30.0)


class _Submitted(BaseModel):
    """The arrays submitted for an output that is not complete yet."""

    work: str
    tasks: int
    job_ids: list[str] = []


def dry_run(resolved: ResolvedConfig, reporter: Reporter) -> str | None:
    """The script that `submit` would hand to sbatch, if any. Writes nothing."""
    check_shared_folder(resolved)
    standing = survey(resolved, reporter)
    if standing.is_published:
        return None

    def limit() -> int | None:
        try:
            return array_limit(resolved)
        except ChunkerError as error:
            warn(f"this script ignores the cluster's array limit, because {error}")
            return None

    record, _, missing = _tasks(standing, [number for number, _, _ in standing.pending()], limit)
    return batch_script(resolved, missing, record.tasks) if missing else None


def submit(resolved: ResolvedConfig, reporter: Reporter, wait: bool) -> dict[str, Any]:
    jobs = open_jobs(resolved)
    _earlier(resolved, jobs)  # before the plan of tasks that are still queued is replaced
    with lock_output(resolved, jobs, reporter, shared=True) as output:
        output.plan()
        with output.lock.turn():
            pending = output.pending()
            numbers = [number for number, _, _ in pending]
            record, live, missing = _tasks(output, numbers, partial(array_limit, resolved))
            if missing:
                for _, job, _ in pending:
                    job.load_tokenizer()  # a broken one should fail here, not once in every task
                script = batch_script(resolved, missing, record.tasks)
                log_folder(resolved).mkdir(exist_ok=True)
                record.job_ids.append(sbatch(resolved, script))
                Workspace(resolved.output).write(_RECORD, as_json(record))
        if not pending:
            output.commit()
    submitted = {
        "job_id": plain_id(record.job_ids[-1]) if missing else None,
        "submitted_tasks": missing,
        "queued_tasks": sorted(live),
        "logs": str(log_folder(resolved)),
    }
    if output.complete or not wait:
        return summarize(resolved, output.manifests if output.complete else None) | submitted
    reporter.note(f"waiting for {count(len(live) + len(missing), 'task')} of job {', '.join(record.job_ids)}")
    _wait(record.job_ids)
    return _conclude(resolved, jobs, reporter) | submitted


def _earlier(resolved: ResolvedConfig, jobs: list[SplitJob]) -> tuple[_Submitted, set[int]]:
    """What was submitted before for the same work, and which of its tasks are still in the queue."""
    splits = [(job.name, job.build_settings.model_dump(), *map(public_url, job.config.input.path)) for job in jobs]
    work = digests.of_values(splits)
    try:
        record = _Submitted.model_validate_json(bytes_if_there(Workspace(resolved.output).path / _RECORD))
    except ValueError:
        record = _Submitted(work=work, tasks=0)
    if not (live := live_tasks(record.job_ids)):
        return _Submitted(work=work, tasks=0), live
    if record.work != work:
        ids, cancel = " ".join(record.job_ids), cancel_command(record.job_ids)
        raise BusyError(f"{resolved.output} is held by Slurm job {ids}, with other settings. Wait, or run: {cancel}")
    return record, live


def _tasks(
    standing: Standing, numbers: list[int], limit: Callable[[], int | None]
) -> tuple[_Submitted, set[int], list[int]]:
    """The record of this work, its tasks that are in the queue, and those that the units of these numbers need."""
    record, live = _earlier(standing.resolved, standing.jobs)
    if numbers and not record.tasks:
        wanted = standing.resolved.slurm.tasks or min(-(-len(numbers) // _UNITS_PER_TASK), _MOST_DEFAULT_TASKS)
        record.tasks = min(wanted, limit() or wanted)
    return record, live, sorted({number % record.tasks for number in numbers} - live)


def _wait(job_ids: list[str]) -> None:
    pause, longest = _POLL_SECONDS
    failures = 0
    while failures < 10:
        time.sleep(pause)
        pause, failures = min(pause * 1.1, longest), failures + 1
        with suppress(ChunkerError):  # a busy controller times out now and then
            if not live_tasks(job_ids):
                return
            failures = 0
    raise ChunkerError("squeue keeps failing. The tasks go on; `chunker status` tells when they are done.")


def _conclude(resolved: ResolvedConfig, jobs: list[SplitJob], reporter: Reporter) -> dict[str, Any]:
    """Judge by the output, since Slurm reports success for a task that was cancelled before it started."""
    with lock_output(resolved, jobs, reporter, shared=True) as output:
        output.plan()
        output.commit()
        left = len(output.pending())
    if not output.complete:
        raise ChunkerError(
            f"the tasks ended with {count(left, 'unit')} not done. See the logs in {log_folder(resolved)}; "
            "the same command submits only what is missing."
        )
    return summarize(resolved, output.manifests)

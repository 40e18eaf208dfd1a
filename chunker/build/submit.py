"""Running a config as a Slurm job array: plan once here, then submit the tasks that still have work."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from chunker import digests
from chunker.build.locked_output import check_shared_folder, lock_output
from chunker.build.plan import Unit
from chunker.build.split_job import SplitJob, open_jobs
from chunker.build.status import OutputStatus, examine_output
from chunker.config.resolved import ResolvedConfig, dotted
from chunker.config.syntax import escape_variables
from chunker.errors import BusyError, ChunkerError, ConfigError, warn
from chunker.files.disk import bytes_if_there
from chunker.files.urls import public_url
from chunker.reporter import Reporter
from chunker.store.commit import Workspace
from chunker.store.manifest import as_json
from chunker.store.summary import summarize
from chunker.text import count, ranges

_SUBMISSION_FILE = "slurm.json"
_UNITS_PER_TASK = 16
_MOST_DEFAULT_TASKS = 100
_FIRST_PAUSE = 0.5  # seconds between two looks at the queue
_LONGEST_PAUSE = 30.0
_MOST_FAILED_LOOKS = 10
# These variables would hide jobs from squeue, or keep sbatch from telling a job's id at once.
_HARMFUL_VARIABLES = ("SQUEUE_", "SBATCH_WAIT", "SBATCH_ARRAY_INX")
# As `-m chunker`, but a chunker.py or a tokenize.py in the folder that the job starts in is not imported.
_START = "import sys; sys.path[:] = filter(None, sys.path); from chunker.__main__ import main; main()"


class _Submission(BaseModel):
    """The arrays submitted for an output that is not complete yet."""

    work: str  # a digest of the settings and the input's paths
    tasks: int = 0  # among which the units are shared
    job_ids: list[str] = []  # each is ID or ID;CLUSTER


def submit(resolved: ResolvedConfig, reporter: Reporter, wait: bool) -> dict[str, Any]:
    """Submit the tasks that have work left and are not in the queue, and return what `--json` prints."""
    jobs = open_jobs(resolved)
    _earlier_submission(resolved, jobs)  # stops before the plan of queued tasks is replaced
    with lock_output(resolved, jobs, reporter, shared=True) as output:
        output.plan()
        with output.lock.turn():
            pending = output.pending()
            submission, queued, missing = _assign_tasks(output, pending, is_dry_run=False)
            if missing:
                for _, job, _ in pending:
                    job.load_tokenizer()  # a broken one should fail here, not once in every task
                script = _batch_script(resolved, missing, submission.tasks)
                _log_folder(resolved).mkdir(exist_ok=True)
                submission.job_ids.append(_sbatch(resolved, script))
                Workspace(resolved.output).write(_SUBMISSION_FILE, as_json(submission))
        if not pending:
            output.commit()
    submitted = {
        "job_id": submission.job_ids[-1].partition(";")[0] if missing else None,
        "submitted_tasks": missing,
        "queued_tasks": sorted(queued),
        "logs": str(_log_folder(resolved)),
    }
    if output.complete or not wait:
        return summarize(resolved, output.manifests if output.complete else None) | submitted
    reporter.note(f"waiting for {count(len(queued) + len(missing), 'task')} of job {', '.join(submission.job_ids)}")
    _wait(submission.job_ids)
    return _summary_after_tasks(resolved, jobs, reporter) | submitted


def dry_run(resolved: ResolvedConfig, reporter: Reporter) -> str | None:
    """Return the script that `submit` would hand to sbatch, if any, without writing anything."""
    check_shared_folder(resolved)
    state = examine_output(resolved, reporter)
    if state.is_published:
        return None
    submission, _, missing = _assign_tasks(state, state.pending(), is_dry_run=True)
    return _batch_script(resolved, missing, submission.tasks) if missing else None


def _earlier_submission(resolved: ResolvedConfig, jobs: list[SplitJob]) -> tuple[_Submission, set[int]]:
    """Return the submission that has tasks in the queue, or else a new one, and those tasks."""
    splits = [(job.name, job.build_settings.model_dump(), *map(public_url, job.config.input.path)) for job in jobs]
    work = digests.of_values(splits)
    try:
        submission = _Submission.model_validate_json(bytes_if_there(Workspace(resolved.output).path / _SUBMISSION_FILE))
    except ValueError:
        return _Submission(work=work), set()
    queued = _queued_tasks(submission.job_ids)
    if not queued:
        return _Submission(work=work), queued
    if submission.work != work:
        cluster = submission.job_ids[-1].partition(";")[2]
        ids = [job.partition(";")[0] for job in submission.job_ids]
        raise BusyError(
            f"{resolved.output} is held by Slurm job {' '.join(submission.job_ids)}, with other settings. "
            f"Wait, or run: {' '.join(['scancel', *_cluster_option(cluster), *ids])}"
        )
    return submission, queued


def _assign_tasks(
    state: OutputStatus, pending: list[tuple[int, SplitJob, Unit]], is_dry_run: bool
) -> tuple[_Submission, set[int], list[int]]:
    """Return the submission, its tasks that are in the queue, and the other tasks that the pending units need."""
    submission, queued = _earlier_submission(state.resolved, state.jobs)
    if pending and not submission.tasks:
        wanted = state.resolved.slurm.tasks or min(math.ceil(len(pending) / _UNITS_PER_TASK), _MOST_DEFAULT_TASKS)
        try:
            submission.tasks = min(wanted, _array_limit(state.resolved) or wanted)
        except ChunkerError as error:
            if not is_dry_run:
                raise
            warn(f"this script ignores the cluster's array limit, because {error}")
            submission.tasks = wanted
    needed = {number % submission.tasks for number, _, _ in pending}
    return submission, queued, sorted(needed - queued)


def _wait(job_ids: list[str]) -> None:
    pause = _FIRST_PAUSE
    failures = 0
    while failures < _MOST_FAILED_LOOKS:
        time.sleep(pause)
        pause = min(pause * 1.1, _LONGEST_PAUSE)
        try:
            if not _queued_tasks(job_ids):
                return
            failures = 0
        except ChunkerError:  # a busy controller times out now and then
            failures += 1
    raise ChunkerError("squeue keeps failing. The tasks go on; `chunker status` tells when they are done.")


def _summary_after_tasks(resolved: ResolvedConfig, jobs: list[SplitJob], reporter: Reporter) -> dict[str, Any]:
    """Judge by the output, since Slurm reports success for a task that was cancelled before it started."""
    with lock_output(resolved, jobs, reporter, shared=True) as output:
        output.plan()
        output.commit()
        left = len(output.pending())
    if not output.complete:
        raise ChunkerError(
            f"the tasks ended with {count(left, 'unit')} not done. See the logs in {_log_folder(resolved)}; "
            "the same command submits only what is missing."
        )
    return summarize(resolved, output.manifests)


def _call(*command: str, stdin: str = "", env: Mapping[str, str] = os.environ) -> str:
    if not shutil.which(command[0]):
        raise ChunkerError(f"{command[0]} was not found. Submit from a login node, or use `chunker run` here.")
    env = {name: value for name, value in env.items() if not name.startswith(_HARMFUL_VARIABLES)}
    done = subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, errors="surrogateescape")
    if done.returncode:
        raise ChunkerError(
            f"{command[0]} failed: {done.stderr.strip()}\nCheck the cluster and the config's slurm section."
        )
    return done.stdout


def _cluster_option(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _array_limit(resolved: ResolvedConfig) -> int | None:
    """Return the most tasks that one array may have, or None if there is no Slurm to ask."""
    if not shutil.which("scontrol"):
        return None
    options = resolved.slurm.model_extra or {}
    cluster = str(options.get("clusters") or options.get("cluster") or "").partition(",")[0]  # scontrol asks only one
    settings = _call("scontrol", *_cluster_option(cluster), "show", "config")
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", settings, re.M)
    if "0" in limits:
        raise ChunkerError(
            "this cluster allows no job arrays. Start `chunker run --task I/N` from a script of your own."
        )
    return min(map(int, limits), default=None)


def _sbatch(resolved: ResolvedConfig, script: str) -> str:
    """Submit the script, and return the job's id, followed by `;` and its cluster if that was chosen."""
    # Variables such as SBATCH_TIMELIMIT beat a script's lines, but not the command line.
    options = {"output": _log_files(resolved)} | _configured_options(resolved)
    flags = [_flag(name, value) for name, value in options.items()]
    env = dict(os.environ) | _secret_urls(resolved)
    for name, flag in zip(options, flags, strict=True):
        if not flag:
            env.pop(f"SBATCH_{name.upper()}", None)
    reply = _call("sbatch", "--parsable", *filter(None, flags), stdin=script, env=env)
    jobs = re.findall(r"^\d+(?:;\S+)?$", reply, re.M)
    if not jobs:
        raise ChunkerError(f"sbatch told no job's id, but {reply.strip()!r}. Look in squeue, and at the slurm section.")
    return str(jobs[-1])


def _queued_tasks(jobs: Sequence[str]) -> set[int]:
    """Return the tasks of these arrays that wait or run."""
    tasks: set[int] = set()
    for job in jobs:
        id, _, cluster = job.partition(";")
        # Asking by id would fail for a job that Slurm has forgotten.
        queue = _call("squeue", *_cluster_option(cluster), "--me", "--all", "--noheader", "--array", "--format=%F %K")
        tasks.update(map(int, re.findall(rf"^{id} (\d+)$", queue, re.M)))
    return tasks


def _log_folder(resolved: ResolvedConfig) -> Path:
    """Return a folder beside the output, since the output's files are the same however it was made."""
    return resolved.output.with_name(f"{resolved.output.name}.logs")


def _log_files(resolved: ResolvedConfig) -> str:
    return f"{str(_log_folder(resolved)).replace('%', '%%')}/task-%A_%a.log"


def _configured_options(resolved: ResolvedConfig) -> dict[str, object]:
    return {name.replace("-", "_"): value for name, value in (resolved.slurm.model_extra or {}).items()}


def _batch_script(resolved: ResolvedConfig, tasks: Sequence[int], total: int) -> str:
    limit = f"%{resolved.slurm.max_parallel}" if resolved.slurm.max_parallel else ""
    options = {
        "job_name": "chunker",
        "output": _log_files(resolved),
        "open_mode": "append",
        "requeue": True,
        "array": ",".join(ranges(tasks)) + limit,
    }
    own = _configured_options(resolved)
    if "no_requeue" in own:
        del options["requeue"]
    # The config travels in the script, so that editing the file does not change tasks that are still waiting.
    config = escape_variables(json.dumps(resolved.settings, indent=2, ensure_ascii=False))
    for variable, url in _secret_urls(resolved).items():
        config = config.replace(escape_variables(json.dumps(url, ensure_ascii=False)), f'"${{{variable}}}"')
    flags = [_flag(name, value) for name, value in (options | own).items()]
    directives = [_directive(flag) for flag in flags if flag]
    # `exec` lets Slurm's signals reach Python. The total is fixed, since a resubmitted array is smaller.
    python = f"{shlex.quote(sys.executable)} -c {shlex.quote(_START)}"
    command = f"exec {python} run - --task \"$SLURM_ARRAY_TASK_ID/{total}\" <<'CONFIG'"
    return "\n".join(["#!/bin/sh", *directives, "", command, config, "CONFIG", ""])


def _secret_urls(resolved: ResolvedConfig) -> dict[str, str]:
    """Return the URLs with a password or a signed query, by the variable that keeps each out of the script."""
    values = []
    for value in dotted(resolved.settings).values():
        values += value if isinstance(value, list) else [value]
    urls = dict.fromkeys(text for text in values if isinstance(text, str) and public_url(text) != text)
    return {f"CHUNKER_URL_{number}": url for number, url in enumerate(urls)}


def _flag(name: str, value: object) -> str | None:
    """Write an option as sbatch takes it, or return None if it is switched off."""
    flag = f"--{name.replace('_', '-')}"
    text = str(value)
    if value is None or text.lower() == "false":
        return None
    if text.lower() == "true":
        return flag
    if not text.isprintable() or (name == "output" and "\\" in text):
        raise ConfigError(f"slurm.{name}: Slurm cannot take {text!r}. Set slurm.{name} to a plainer value.")
    return f"{flag}={text}"


def _directive(flag: str) -> str:
    name, equals, text = flag.partition("=")
    if equals and not re.fullmatch(r"[\w%,./:=@+-]+", text):
        text = '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
    return f"#SBATCH {name}{equals}{text}"

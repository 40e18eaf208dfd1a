"""Running a config as a Slurm job array: plan once here, then submit the tasks that still have work."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from chunker import digests
from chunker.build.locked_output import check_shared_folder, lock_output
from chunker.build.split_job import SplitJob, open_jobs
from chunker.build.status import SplitStatus, survey
from chunker.config.resolved import ResolvedConfig, dotted
from chunker.config.syntax import escape_variables
from chunker.errors import BusyError, ChunkerError, ConfigError, warn
from chunker.files.disk import bytes_if_there
from chunker.files.urls import public_url
from chunker.reporter import Reporter
from chunker.store.commit import Workspace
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
        "job_id": record.job_ids[-1].partition(";")[0] if missing else None,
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
        ids, cluster = " ".join(record.job_ids), _cluster_option(record.job_ids[-1].partition(";")[2])
        cancel = " ".join(["scancel", *cluster, *(job.partition(";")[0] for job in record.job_ids)])
        raise BusyError(f"{resolved.output} is held by Slurm job {ids}, with other settings. Wait, or run: {cancel}")
    return record, live


def _tasks(
    standing: SplitStatus, numbers: list[int], limit: Callable[[], int | None]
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


# Talking to Slurm, and the batch script that it is given.


# As `-m chunker`, but a chunker.py or a tokenize.py in the folder that the job starts in is not imported.
_START = "import sys; sys.path[:] = filter(None, sys.path); from chunker.__main__ import main; main()"


def _call(*command: str, stdin: str = "", more: dict[str, str] | None = None, without: Sequence[str] = ()) -> str:
    if not shutil.which(command[0]):
        raise ChunkerError(f"{command[0]} was not found. Submit from a login node, or use `chunker run` here.")
    # These variables would hide jobs from squeue, or keep sbatch from telling a job's id at once.
    env = {n: v for n, v in os.environ.items() if not n.startswith(("SQUEUE_", "SBATCH_WAIT", "SBATCH_ARRAY_INX"))}
    env = {name: value for name, value in env.items() if name not in without}
    done = subprocess.run(
        command, input=stdin, env=env | (more or {}), capture_output=True, text=True, errors="surrogateescape"
    )
    if done.returncode:
        raise ChunkerError(
            f"{command[0]} failed: {done.stderr.strip()}\nCheck the cluster and the config's slurm section."
        )
    return done.stdout


def _cluster_option(cluster: object) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def array_limit(resolved: ResolvedConfig) -> int | None:
    """The most tasks that one array may have. None where there is no Slurm to ask."""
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


def sbatch(resolved: ResolvedConfig, script: str) -> str:
    """Returns the job's id, followed by `;` and its cluster if that was chosen."""
    # Variables such as SBATCH_TIMELIMIT beat a script's lines, but not the command line.
    own = _own_options(resolved)
    flags = filter(None, (_flag(name, value) for name, value in ({"output": _log_files(resolved)} | own).items()))
    switched_off = [f"SBATCH_{name.upper()}" for name, value in own.items() if not _flag(name, value)]
    reply = _call("sbatch", "--parsable", *flags, stdin=script, more=_secret_urls(resolved), without=switched_off)
    if not (jobs := re.findall(r"^\d+(?:;\S+)?$", reply, re.M)):
        raise ChunkerError(f"sbatch told no job's id, but {reply.strip()!r}. Look in squeue, and at the slurm section.")
    return str(jobs[-1])


def live_tasks(jobs: Sequence[str]) -> set[int]:
    """The tasks of these arrays that wait or run. Asking by id would fail for a job that Slurm has forgotten."""
    tasks: set[int] = set()
    for id, _, cluster in (job.partition(";") for job in jobs):
        queue = _call("squeue", *_cluster_option(cluster), "--me", "--all", "--noheader", "--array", "--format=%F %K")
        tasks.update(map(int, re.findall(rf"^{id} (\d+)$", queue, re.M)))
    return tasks


def log_folder(resolved: ResolvedConfig) -> Path:
    """Beside the output, whose own files are the same however it was made."""
    return resolved.output.with_name(f"{resolved.output.name}.logs")


def _log_files(resolved: ResolvedConfig) -> str:
    return f"{str(log_folder(resolved)).replace('%', '%%')}/task-%A_%a.log"


def _own_options(resolved: ResolvedConfig) -> dict[str, object]:
    return {name.replace("-", "_"): value for name, value in (resolved.slurm.model_extra or {}).items()}


def batch_script(resolved: ResolvedConfig, tasks: Sequence[int], total: int) -> str:
    limit = f"%{resolved.slurm.max_parallel}" if resolved.slurm.max_parallel else ""
    options = {
        "job_name": "chunker",
        "output": _log_files(resolved),
        "open_mode": "append",
        "requeue": True,
        "array": ",".join(_runs(tasks)) + limit,
    }
    own = _own_options(resolved)
    if "no_requeue" in own:
        del options["requeue"]
    # The config travels in the script, so that editing the file does not change tasks that are still waiting.
    config = escape_variables(json.dumps(resolved.document, indent=2, ensure_ascii=False))
    for variable, url in _secret_urls(resolved).items():
        config = config.replace(escape_variables(json.dumps(url, ensure_ascii=False)), f'"${{{variable}}}"')
    python = shlex.quote(sys.executable)
    return "\n".join(
        [
            "#!/bin/sh",
            *filter(None, (_directive(name, value) for name, value in (options | own).items())),
            "",
            # `exec`, so that Slurm's signals reach Python. The total is fixed, as a resubmitted array is smaller.
            f"exec {python} -c {shlex.quote(_START)} run - --task \"$SLURM_ARRAY_TASK_ID/{total}\" <<'CONFIG'",
            config,
            "CONFIG",
            "",
        ]
    )


def _secret_urls(resolved: ResolvedConfig) -> dict[str, str]:
    """Those with a password or a signed query, by the variable in which they travel instead of in the script."""
    values = chain(*(each if isinstance(each, list) else [each] for each in dotted(resolved.document).values()))
    urls = dict.fromkeys(text for text in values if isinstance(text, str) and public_url(text) != text)
    return {f"CHUNKER_URL_{number}": url for number, url in enumerate(urls)}


def _runs(numbers: Sequence[int]) -> Iterator[str]:
    members = set(numbers)
    starts = sorted(number for number in members if number - 1 not in members)
    ends = sorted(number for number in members if number + 1 not in members)
    return (str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))


def _flag(name: str, value: object) -> str | None:
    """Write an option as sbatch takes it. None if it is switched off."""
    flag, text = f"--{name.replace('_', '-')}", str(value)
    if value is None or text.lower() in ("true", "false"):
        return flag if text.lower() == "true" else None
    if not text.isprintable() or (name == "output" and "\\" in text):
        raise ConfigError(f"slurm.{name}: Slurm cannot take {text!r}. Set slurm.{name} to a plainer value.")
    return f"{flag}={text}"


def _directive(name: str, value: object) -> str | None:
    flag, equals, text = (_flag(name, value) or "").partition("=")
    if equals and not re.fullmatch(r"[\w%,./:=@+-]+", text):
        text = '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
    return f"#SBATCH {flag}{equals}{text}" if flag else None

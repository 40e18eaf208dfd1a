"""Talking to Slurm, and the batch script that it is given."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from chunker.config.resolved import ResolvedConfig, dotted
from chunker.config.syntax_paths import escape_variables
from chunker.errors import ChunkerError, ConfigError
from chunker.files.urls import public_url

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


def plain_id(job: str) -> str:
    return job.partition(";")[0]


def cancel_command(jobs: Sequence[str]) -> str:
    return " ".join(["scancel", *_cluster_option(jobs[-1].partition(";")[2]), *map(plain_id, jobs)])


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

"""Talking to Slurm, and the batch script that it is given."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from chunker.config.paths import escape_variables
from chunker.config.resolved import ResolvedConfig
from chunker.errors import ChunkerError, ConfigError


def _call(*command: str, stdin: str = "") -> str:
    if not shutil.which(command[0]):
        raise ChunkerError(f"{command[0]} was not found. Submit from a login node, or use `chunker run` here.")
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="surrogateescape")
    if done.returncode:
        raise ChunkerError(
            f"{command[0]} failed: {done.stderr.strip()}\nCheck the cluster and the config's slurm section."
        )
    return done.stdout


def array_limit() -> int | None:
    """The most tasks that one array may have. None where there is no Slurm to ask."""
    if not shutil.which("scontrol"):
        return None
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", _call("scontrol", "show", "config"), re.M)
    if "0" in limits:
        raise ChunkerError(
            "this cluster allows no job arrays. Start `chunker run --task I/N` from a script of your own."
        )
    return min(map(int, limits), default=None)


def sbatch(script: str) -> str:
    """Returns the job's id."""
    return _call("sbatch", "--parsable", stdin=script).split()[-1].partition(";")[0]


def live_tasks(job_ids: Sequence[str]) -> set[int]:
    """The tasks of these arrays that wait or run. Asking by id would fail for a job that Slurm has forgotten."""
    lines = _call("squeue", "--me", "--all", "--noheader", "--array", "--format=%F %K").splitlines() if job_ids else []
    return {int(task) for job, task in map(str.split, lines) if job in job_ids and task.isdigit()}


def log_folder(resolved: ResolvedConfig) -> Path:
    """Beside the output, whose own files are the same however it was made."""
    return resolved.output.with_name(f"{resolved.output.name}.logs")


def batch_script(resolved: ResolvedConfig, tasks: Sequence[int], total: int) -> str:
    limit = f"%{resolved.slurm.max_parallel}" if resolved.slurm.max_parallel else ""
    options = {
        "job_name": "chunker",
        "output": f"{str(log_folder(resolved)).replace('%', '%%')}/task-%A_%a.log",
        "open_mode": "append",
        "requeue": True,
        "array": ",".join(_runs(tasks)) + limit,
    }
    own = {name.replace("-", "_"): value for name, value in (resolved.slurm.model_extra or {}).items()}
    if "no_requeue" in own:
        del options["requeue"]
    # The config travels in the script, so that editing the file does not change tasks that are still waiting.
    config = escape_variables(json.dumps(resolved.document, indent=2, ensure_ascii=False))
    python = shlex.quote(sys.executable)
    return "\n".join(
        [
            "#!/bin/sh",
            *filter(None, (_directive(name, value) for name, value in (options | own).items())),
            "",
            # `exec`, so that Slurm's signals reach Python. The total is fixed, as a resubmitted array is smaller.
            f"exec {python} -m chunker run - --task \"$SLURM_ARRAY_TASK_ID/{total}\" <<'CONFIG'",
            config,
            "CONFIG",
            "",
        ]
    )


def _runs(numbers: Sequence[int]) -> Iterator[str]:
    members = set(numbers)
    starts = sorted(number for number in members if number - 1 not in members)
    ends = sorted(number for number in members if number + 1 not in members)
    return (str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))


def _directive(name: str, value: object) -> str | None:
    flag, text = f"--{name.replace('_', '-')}", str(value)
    if value is None or text.lower() in ("true", "false"):
        return f"#SBATCH {flag}" if text.lower() == "true" else None
    if not text.isprintable() or (name == "output" and "\\" in text):
        raise ConfigError(f"slurm.{name}: Slurm cannot take {text!r}. Set slurm.{name} to a plainer value.")
    if not re.fullmatch(r"[\w%,./:=@+-]+", text):
        text = '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
    return f"#SBATCH {flag}={text}"

"""The arguments and options that several commands share, and what their texts mean."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chunker.cli.terminal import Terminal
from chunker.errors import ConfigError

if TYPE_CHECKING:
    from chunker.config.resolved import ResolvedConfig
    from chunker.readers.executor import Executor
    from chunker.store.output import Output
    from chunker.workers import Task

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config, or - for standard input.")]
OutputFolder = Annotated[str, typer.Argument(metavar="OUTPUT", help="The output.path of a run: a folder or a URL.")]
Split = Annotated[str | None, typer.Option(metavar="NAME", help="The split, if the output has several.")]
TaskNumber = Annotated[str | None, typer.Option("--task", metavar="I/N", help="Be task I of N, counted from 0.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key. Repeatable.")]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes. Default: all usable CPUs.")]
FewWorkers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes. Default: up to 4 CPUs.")]
ANSWER_FILE_HELP = "Ends in .xlsx, .csv, .html, .jsonl, .parquet or .json. Repeatable."
AnswerFiles = Annotated[list[Path], typer.Option(metavar="FILE", help=ANSWER_FILE_HELP)]
LabelFiles = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Corrections that the page saved. Repeatable.")
]
NBest = Annotated[int, typer.Option(min=1, metavar="N", help="Candidates to keep.")]
StaleOk = Annotated[bool, typer.Option("--stale-ok", help="Go on even if the input has changed since the run.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")]


def config_from(config: Path, overrides: list[str] | None, workers: int | None = None) -> "ResolvedConfig":
    from chunker.config.resolved import resolve_config

    changed = parse_overrides(overrides)
    if workers:
        changed["run.workers"] = workers
    return resolve_config(config, changed)


def current_output(path: str, split: str | None, stale_ok: bool) -> "Output":
    """Open an output, and refuse it if its input has changed since."""
    from chunker.store.input_record import check_input_unchanged
    from chunker.store.opening import open_output

    output = open_output(path, split)
    if not stale_ok:
        check_input_unchanged(output)
    return output


def only_file(to: list[Path]) -> Path:
    """Refuse a repeated `--to`, of which an option with one value would keep the last in silence."""
    if len(set(to)) > 1:
        raise ConfigError(f"this command writes one file, but --to names {len(set(to))}. Run it once for each.")
    return to[0]


def parse_overrides(overrides: list[str] | None) -> dict[str, Any]:
    from chunker.config.syntax import parse_override

    return dict(map(parse_override, overrides or ()))


def parse_task(text: str | None) -> "Task | None":
    from chunker.workers import Task

    if text is None:
        return None
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise ConfigError(f"--task {text}: write it as I/N, with I from 0 to N-1, such as 0/4")
    return Task(int(match[1]), int(match[2]))


def executor_for(terminal: Terminal, workers: int | None) -> "Executor":
    """Use at most four workers by default. One process writes the result, so more would only wait for it."""
    from chunker.readers.executor import Executor
    from chunker.workers import usable_cpus

    return Executor(terminal, workers or min(usable_cpus(), 4))

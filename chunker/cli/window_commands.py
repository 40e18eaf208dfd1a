"""From a config to windows."""

from pathlib import Path
from typing import Annotated

import typer

from chunker.cli import summaries
from chunker.cli.options import ConfigFile, Json, Overrides, Quiet, TaskNumber, Workers, config_from, parse_task
from chunker.cli.terminal import reporting, say

chunking = typer.Typer()


@chunking.command(epilog="Example: chunker init train.jsonl --tokenizer FacebookAI/roberta-base")
def init(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A file, folder or glob of questions.")],
    documents: Annotated[str | None, typer.Option(metavar="PATH", help="Their documents, if those are apart.")] = None,
    tokenizer: Annotated[
        str | None, typer.Option(metavar="NAME", help="A Hub id or a path.", show_default="a small model for --target")
    ] = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path("chunker.yaml"),
    target: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="span (for BERT and its like), text (for T5) or chat (for Llama).", show_default="span"
        ),
    ] = None,
) -> None:
    """Write a config that fits the data."""
    with reporting():
        from chunker.build.init.config_file import write_config

        say(write_config(data, documents, tokenizer, config, target))


@chunking.command(epilog="Example: chunker check chunker.yaml --sample 10000")
def check(
    config: ConfigFile,
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="Examine N evenly spread rows.")] = None,
    overrides: Overrides = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Examine the data and compare window settings. Writes nothing."""
    with reporting(as_json) as terminal:
        from chunker.build.check import check_config
        from chunker.cli.check_view import print_check

        result = check_config(config_from(config, overrides, workers), terminal, sample)
        terminal.result(result, print_check)
    raise typer.Exit(0 if result["ok"] else 1)


@chunking.command(epilog="Example: chunker run chunker.yaml --set windows.stride=64")
def run(
    config: ConfigFile,
    overrides: Overrides = None,
    workers: Workers = None,
    task: TaskNumber = None,
    force: Annotated[bool, typer.Option("--force", help="Build finished units again.")] = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Chunk the input. Resumes, and builds only what changed."""
    with reporting(as_json, quiet) as terminal:
        from chunker.build.run import run_config

        own = parse_task(task)
        terminal.result(run_config(config_from(config, overrides, workers), terminal, force, own), summaries.print_run)


@chunking.command(epilog="Example: chunker submit chunker.yaml --set slurm.tasks=20 --wait")
def submit(
    config: ConfigFile,
    overrides: Overrides = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait, and exit 0 only if the output is complete.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the script and submit nothing.")] = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Run as a Slurm job array. Submits only what is missing."""
    with reporting(as_json, quiet) as terminal:
        from chunker.build import submit as jobs

        resolved = config_from(config, overrides)
        if not dry_run:
            terminal.result(jobs.submit(resolved, terminal, wait), summaries.print_submit)
            return
        if not (script := jobs.dry_run(resolved, terminal)):
            terminal.note("Nothing to submit.")
        terminal.result({"script": script}, lambda _: print(script or "", end=""))


@chunking.command(epilog="Example: chunker status chunker.yaml || chunker run chunker.yaml")
def status(config: ConfigFile, overrides: Overrides = None, as_json: Json = False, quiet: Quiet = False) -> None:
    """Tell what is done, pending and stale. Exits 0 only if all is current."""
    with reporting(as_json, quiet) as terminal:
        from chunker.build.status import status as status_of

        result = status_of(config_from(config, overrides), terminal)
        terminal.result(result, summaries.print_status)
    raise typer.Exit(0 if result["current"] else 1)

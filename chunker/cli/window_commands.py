"""The commands that cut documents into windows, and those that look at the windows."""

import os
from pathlib import Path
from typing import Annotated

import typer

from chunker.cli import summaries
from chunker.cli.options import (
    ConfigFile,
    Json,
    OutputFolder,
    Overrides,
    Quiet,
    Split,
    StaleOk,
    TaskNumber,
    Workers,
    config_from,
    current_output,
    only_file,
    parse_overrides,
    parse_task,
)
from chunker.cli.terminal import reporting, say
from chunker.errors import ConfigError

chunking = typer.Typer()
looking = typer.Typer()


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
    """Examine the data and compare window settings. Writes no windows."""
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

        own_task = parse_task(task)
        result = run_config(config_from(config, overrides, workers), terminal, force, own_task)
        terminal.result(result, summaries.print_run)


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
        script = jobs.dry_run(resolved, terminal)
        if not script:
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


@chunking.command(epilog="Example: chunker learn out/labelled --to learned.json")
def learn(
    output: OutputFolder,
    to: Annotated[list[Path], typer.Option(metavar="FILE", help="The .json file to write, for windows.ranker.")],
    split: Split = None,
    workers: Workers = None,
    stale_ok: StaleOk = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Learn from labels which windows are worth reading."""
    with reporting(as_json, quiet) as terminal:
        from chunker.cli.learn_view import print_learned
        from chunker.learning.from_output import learn_to_file

        if os.path.isfile(output):
            raise ConfigError(
                f"{output} is a file, but learn takes an output. Make one with `chunker init {output}` and "
                "`chunker run`; or give the labels to `chunker ask` with --labels and --top-k."
            )
        result = learn_to_file(current_output(output, split, stale_ok), only_file(to), terminal, workers)
        terminal.result(result, print_learned)


@looking.command(epilog="Example: chunker stats out/train --batch-size 16")
def stats(
    output: OutputFolder,
    batch_size: Annotated[int, typer.Option(min=1, metavar="N", help="For the padding figures.")] = 32,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Describe this split alone.")] = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Describe an output: settings, counts, lengths and padding."""
    with reporting(as_json) as terminal:
        from chunker.cli.stats_view import print_stats
        from chunker.training.stats import output_stats

        terminal.result(output_stats(output, split, batch_size, parse_overrides(overrides)), print_stats)


@looking.command(epilog="Example: chunker show out/train q17 --window 2 --tokens")
def show(
    output: OutputFolder,
    id: Annotated[str | None, typer.Argument(metavar="ID", help="An example_id. Default: the first sample.")] = None,
    index: Annotated[int | None, typer.Option(min=0, metavar="N", help="Choose by sample_index instead.")] = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Look in this split alone.")] = None,
    window: Annotated[list[int] | None, typer.Option(metavar="N", help="Print this window. Repeatable.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Print every window, whole.")] = False,
    tokens: Annotated[bool, typer.Option("--tokens", help="List ids and offsets.")] = False,
    answers: Annotated[Path | None, typer.Option(metavar="FILE", help="Also mark its answer from this file.")] = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Draw one sample's windows, with overlap and answer marked."""
    with reporting(as_json) as terminal:
        from chunker.cli.show_view import print_sample
        from chunker.reports.show import describe_sample

        result = describe_sample(output, id, index, split, window or [], tokens, parse_overrides(overrides), answers)
        terminal.result(result, lambda sample: print_sample(sample, window or [], everything))


@looking.command(epilog="Example: chunker verify out/train")
def verify(output: OutputFolder, workers: Workers = None, as_json: Json = False, quiet: Quiet = False) -> None:
    """Check an output's checksums, windows and labels."""
    with reporting(as_json, quiet) as terminal:
        from chunker.store.verify import verify_output

        result = verify_output(output, terminal, workers)
        terminal.quiet = quiet and result["ok"]
        terminal.result(result, summaries.print_verify)
    raise typer.Exit(0 if result["ok"] else 1)

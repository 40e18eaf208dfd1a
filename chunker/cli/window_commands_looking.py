"""What an output holds."""

from pathlib import Path
from typing import Annotated

import typer

from chunker.cli import summaries
from chunker.cli.options import Json, OutputFolder, Overrides, Quiet, Workers, parse_overrides
from chunker.cli.terminal import reporting

looking = typer.Typer()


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

"""Whether the answers are right."""

from pathlib import Path
from typing import Annotated

import typer

from chunker.cli.options import (
    Json,
    OutputFolder,
    Overrides,
    Split,
    parse_overrides,
)
from chunker.cli.terminal import reporting

commands = typer.Typer()


@commands.command(epilog="Example: chunker score out/test answers.jsonl --spans --by question")
def score(
    output: OutputFolder,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Lines with example_id and text.")],
    split: Split = None,
    overrides: Overrides = None,
    spans: Annotated[bool, typer.Option("--spans", help="Add CUAD's figures, for many spans.")] = False,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="question, document_id or a kept one.")] = None,
    per_sample: Annotated[bool, typer.Option("--per-sample", help="List each sample.")] = False,
    language: Annotated[str | None, typer.Option(metavar="CODE", help="Count words as in zh, ja, de, ...")] = None,
    as_json: Json = False,
) -> None:
    """Score answers against an output's own."""
    with reporting(as_json) as terminal:
        from chunker.cli.score_view import print_score
        from chunker.scoring.score_command import score_files

        options = {"spans": spans, "by": by, "per_sample": per_sample, "language": language}
        terminal.result(score_files(output, split, parse_overrides(overrides), files, options), print_score)

"""Whether the answers are right."""

from pathlib import Path
from typing import Annotated

import typer

from chunker.cli import summaries
from chunker.cli.options import Json, OutputFolder, Overrides, Quiet, Split, StaleOk, current_output, parse_overrides
from chunker.cli.terminal import reporting

LanguageCode = Annotated[str | None, typer.Option(metavar="CODE", help="Count words as in zh, ja, de, ...")]

checking = typer.Typer()


@checking.command(epilog="Example: chunker review out/papers answers.jsonl --to page.html")
def review(
    output: OutputFolder,
    files: Annotated[list[Path], typer.Argument(metavar="FILE [FILE]", help="Answers, or two files to compare.")],
    to: Annotated[Path, typer.Option(metavar="PAGE", help="The .html file to write.")],
    samples: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many to show. Default: up to 1,000 that fit in 8 MB.")
    ] = None,
    split: Split = None,
    overrides: Overrides = None,
    language: LanguageCode = None,
    stale_ok: StaleOk = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a page that shows each answer in its passage."""
    with reporting(as_json, quiet) as terminal:
        from chunker.reports.review import review_to_file

        opened = current_output(output, split, stale_ok)
        result = review_to_file(opened, parse_overrides(overrides), files, to, samples, language)
        terminal.result(result, summaries.print_review)


@checking.command(epilog="Example: chunker score out/test answers.jsonl --spans --by question")
def score(
    output: OutputFolder,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Lines with example_id and text.")],
    split: Split = None,
    overrides: Overrides = None,
    spans: Annotated[bool, typer.Option("--spans", help="Add CUAD's figures, for many spans.")] = False,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="question, document_id or a kept one.")] = None,
    per_sample: Annotated[bool, typer.Option("--per-sample", help="List each sample.")] = False,
    language: LanguageCode = None,
    as_json: Json = False,
) -> None:
    """Score answers against the gold ones."""
    with reporting(as_json) as terminal:
        from chunker.cli.score_view import print_score
        from chunker.reports.score_score_command import score_files

        options = {"spans": spans, "by": by, "per_sample": per_sample, "language": language}
        terminal.result(score_files(output, split, parse_overrides(overrides), files, options), print_score)

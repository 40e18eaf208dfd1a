"""The `chunker` command."""

import typer

from chunker.cli.commands import answering, checking, chunking, looking
from chunker.cli.terminal import say
from chunker.version import __version__

app = typer.Typer(
    help="Cut question-answering data into overlapping token windows, stored as Arrow shards.",
    epilog="Example: chunker init train.jsonl && chunker run chunker.yaml",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for step in (chunking, looking, answering, checking):
    app.add_typer(step.commands)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"chunker {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    pass

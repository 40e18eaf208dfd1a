"""The `chunker` command."""

from typing import Any

import typer
from typer.core import TyperGroup

from chunker.cli.answer_commands import answering, checking
from chunker.cli.terminal import say
from chunker.cli.window_commands import chunking, looking
from chunker.version import __version__

_STEPS = {
    "Cut documents into windows": chunking,
    "Look at the windows": looking,
    "Get answers from a model": answering,
    "Check the answers": checking,
}


class _CommandsByStep(TyperGroup):
    """Typer groups commands only in the boxes that it draws with rich, which are slow to load."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for step, commands in _STEPS.items():
            names = [each.callback.__name__ for each in commands.registered_commands if each.callback]
            with formatter.section(step):
                formatter.write_dl([(f"{name:7}", self.commands[name].get_short_help_str(68)) for name in names])


app = typer.Typer(
    cls=_CommandsByStep,
    help="Cut long documents into token windows for question answering, get a model's answers, and check them.",
    epilog="\b\nTo make training data:\n"
    "  chunker init train.jsonl && chunker run chunker.yaml\n"
    "To get answers from documents:\n"
    "  chunker ask contracts/ --questions questions.txt --to answers.xlsx",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in _STEPS.values():
    app.add_typer(commands)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"chunker {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    pass

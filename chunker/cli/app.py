"""The commands. Each imports what it needs when it is called, so that `--help` and completion stay quick."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chunker.cli import summaries
from chunker.cli.terminal import Terminal, reporting, say
from chunker.errors import ConfigError
from chunker.version import __version__

if TYPE_CHECKING:
    from chunker.config.resolved import ResolvedConfig
    from chunker.jobs.passes import Passes
    from chunker.jobs.runner import Task

app = typer.Typer(
    help="Cut question-answering data into overlapping token windows, stored as Arrow shards.",
    epilog="Example: chunker init train.jsonl && chunker run chunker.yaml",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config, or - for standard input.")]
OutputFolder = Annotated[str, typer.Argument(metavar="OUTPUT", help="The output.path of a run: a folder or a URL.")]
Split = Annotated[str | None, typer.Option(metavar="NAME", help="The split, if the output has several.")]
TaskNumber = Annotated[str | None, typer.Option("--task", metavar="I/N", help="Be task I of N, counted from 0.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key. Repeatable.")]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes. Default: all usable CPUs.")]
FewWorkers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes. Default: up to 4 CPUs.")]
AnswerFile = Annotated[Path, typer.Option(metavar="FILE", help=".jsonl for whole answers, .json for {id: text}.")]
NBest = Annotated[int, typer.Option(min=1, metavar="N", help="Candidates to keep.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing on success.")]


def _print_version(asked: bool) -> None:
    if asked:
        say(f"chunker {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    pass


def _resolve(config: Path, overrides: list[str] | None, workers: int | None = None) -> "ResolvedConfig":
    from chunker.config.resolved import resolve_config

    return resolve_config(config, _parse_overrides(overrides) | ({"run.workers": workers} if workers else {}))


def _parse_overrides(overrides: list[str] | None) -> dict[str, Any]:
    from chunker.config.syntax import parse_override

    return dict(map(parse_override, overrides or ()))


def _parse_task(text: str | None) -> "Task | None":
    from chunker.jobs.runner import Task

    if text is None:
        return None
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise ConfigError(f"--task {text}: write it as I/N, with I from 0 to N-1, such as 0/4")
    return Task(int(match[1]), int(match[2]))


def _passes(terminal: Terminal, workers: int | None) -> "Passes":
    """One process writes the result, so many workers would only wait for it."""
    from chunker.jobs.cpus import usable_cpus
    from chunker.jobs.passes import Passes

    return Passes(terminal, workers or min(usable_cpus(), 4))


@app.command(epilog="Example: chunker init train.jsonl --tokenizer FacebookAI/roberta-base")
def init(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A file, folder or glob of questions.")],
    documents: Annotated[str | None, typer.Option(metavar="PATH", help="Their documents, if those are apart.")] = None,
    tokenizer: Annotated[
        str | None, typer.Option(metavar="NAME", help="A Hub id or a path.", show_default="a small model for --target")
    ] = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path("chunker.yaml"),
    target: Annotated[
        str, typer.Option(metavar="KIND", help="span (for BERT and its like), text (for T5) or chat (for Llama).")
    ] = "span",
) -> None:
    """Write a config that fits the data."""
    with reporting():
        from chunker.guessing.config_file import write_config

        say(write_config(data, documents, tokenizer, config, target))


@app.command(epilog="Example: chunker check chunker.yaml --sample 10000")
def check(
    config: ConfigFile,
    sample: Annotated[int | None, typer.Option(min=1, metavar="N", help="Examine N evenly spread rows.")] = None,
    overrides: Overrides = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Examine the data and compare window settings. Writes nothing."""
    with reporting(as_json) as terminal:
        from chunker.cli.check_view import print_check
        from chunker.inspecting.check import check_config

        result = check_config(_resolve(config, overrides, workers), terminal, sample)
        terminal.result(result, print_check)
    raise typer.Exit(0 if result["ok"] else 1)


@app.command(epilog="Example: chunker run chunker.yaml --set windows.stride=64")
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
        from chunker.jobs.runner import run_config

        own = _parse_task(task)
        terminal.result(run_config(_resolve(config, overrides, workers), terminal, force, own), summaries.print_run)


@app.command(epilog="Example: chunker submit chunker.yaml --set slurm.tasks=20 --wait")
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
        from chunker.jobs import submit as jobs

        resolved = _resolve(config, overrides)
        if not dry_run:
            terminal.result(jobs.submit(resolved, terminal, wait), summaries.print_submit)
            return
        if not (script := jobs.dry_run(resolved, terminal)):
            terminal.note("Nothing to submit.")
        terminal.result({"script": script}, lambda _: print(script or "", end=""))


@app.command(epilog="Example: chunker status chunker.yaml || chunker run chunker.yaml")
def status(config: ConfigFile, overrides: Overrides = None, as_json: Json = False, quiet: Quiet = False) -> None:
    """Tell what is done, pending and stale. Exits 0 only if all is current."""
    with reporting(as_json, quiet) as terminal:
        from chunker.jobs.status import status as status_of

        result = status_of(_resolve(config, overrides), terminal)
        terminal.result(result, summaries.print_status)
    raise typer.Exit(0 if result["current"] else 1)


@app.command(epilog="Example: chunker verify out/train")
def verify(output: OutputFolder, workers: Workers = None, as_json: Json = False, quiet: Quiet = False) -> None:
    """Check an output's checksums, windows and labels."""
    with reporting(as_json, quiet) as terminal:
        from chunker.verifying.verify import verify_output

        result = verify_output(output, terminal, workers)
        terminal.quiet = quiet and result["ok"]
        terminal.result(result, summaries.print_verify)
    raise typer.Exit(0 if result["ok"] else 1)


@app.command(epilog="Example: chunker stats out/train --batch-size 16")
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
        from chunker.inspecting.stats import output_stats

        terminal.result(output_stats(output, split, batch_size, _parse_overrides(overrides)), print_stats)


@app.command(epilog="Example: chunker show out/train q17 --window 2 --tokens")
def show(
    output: OutputFolder,
    id: Annotated[str | None, typer.Argument(metavar="ID", help="An example_id. Default: the first sample.")] = None,
    index: Annotated[int | None, typer.Option(min=0, metavar="N", help="Choose by sample_index instead.")] = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Look in this split alone.")] = None,
    window: Annotated[list[int] | None, typer.Option(metavar="N", help="Print this window. Repeatable.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Print every window, whole.")] = False,
    tokens: Annotated[bool, typer.Option("--tokens", help="List ids and offsets.")] = False,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Draw one sample's windows, with overlap and answer marked."""
    with reporting(as_json) as terminal:
        from chunker.cli.show_view import print_sample
        from chunker.inspecting.show import describe_sample

        result = describe_sample(output, id, index, split, window or [], tokens, _parse_overrides(overrides))
        terminal.result(result, lambda sample: print_sample(sample, window or [], everything))


@app.command(epilog="Example: chunker predict out/test deepset/tinyroberta-squad2 --to answers.jsonl")
def predict(
    output: OutputFolder,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A Hub id or a checkpoint's folder.")],
    to: AnswerFile,
    split: Split = None,
    overrides: Overrides = None,
    readings: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep what the model said here.", show_default="beside FILE")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Windows at a time. Default: 32, or fewer on a CPU.")
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="Default: a GPU, if there is one.")] = None,
    dtype: Annotated[
        str | None, typer.Option(metavar="NAME", help="float32, bfloat16 or float16. On a CPU the default is float32.")
    ] = None,
    task: TaskNumber = None,
    n_best: NBest = 20,
    max_answer_tokens: Annotated[int | None, typer.Option(min=1, metavar="N", help="The longest answer.")] = None,
    null_threshold: Annotated[float | None, typer.Option(metavar="X", help='Allow "no answer"; try 0.')] = None,
    padding_side: Annotated[str, typer.Option(metavar="SIDE", help="right or left.")] = "right",
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a model's answers to a file. Reads only windows that it has not read."""
    with reporting(as_json, quiet) as terminal:
        from chunker.answering.predict_command import ModelOptions, predict_to_file
        from chunker.store.opening import open_output

        if padding_side not in ("right", "left"):
            raise ConfigError(f"--padding-side {padding_side}: write right or left")
        if dtype not in (None, "float32", "bfloat16", "float16"):
            raise ConfigError(f"--dtype {dtype}: write float32, bfloat16 or float16")
        options = {"padding_side": padding_side, "n_best": n_best}
        options |= {"max_answer_tokens": max_answer_tokens, "null_threshold": null_threshold}
        changed, own = _parse_overrides(overrides), _parse_task(task)
        chosen, passes = ModelOptions(model, device, dtype, batch_size), _passes(terminal, None)
        result = predict_to_file(open_output(output, split), changed, chosen, to, readings, own, options, passes)
        terminal.result(result, summaries.print_predict)


@app.command(
    epilog="Example: chunker export out/papers --requests Qwen/Qwen3-8B --to requests.jsonl",
    context_settings={"allow_extra_args": True},
)
def export(
    context: typer.Context,
    output: OutputFolder,
    to: Annotated[Path, typer.Option(metavar="FILE", help=".jsonl or, for passages, .parquet.")],
    requests: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Write batch requests to this model, for OpenAI or vLLM.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Put this in each request's body. Repeatable.")
    ] = None,
    missing: Annotated[
        list[Path] | None, typer.Option(metavar="REPLIES...", help="Only windows without a usable reply in these.")
    ] = None,
    cut_off: Annotated[bool, typer.Option("--cut-off", help="With --missing: also those with a cut reply.")] = False,
    split: Split = None,
    overrides: Overrides = None,
    workers: FewWorkers = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write windows as text, or as requests, for a model that runs elsewhere."""
    with reporting(as_json, quiet) as terminal:
        from chunker.external.exporting import ExportOptions, export_to_file
        from chunker.store.opening import open_output

        # An option takes one value, so the rest of a shell's glob arrives as extra arguments.
        if context.args and not missing:
            raise ConfigError(f"export takes one output, but {context.args[0]} follows it. Did you mean --missing?")
        options = ExportOptions(requests, param or [], [*(missing or []), *map(Path, context.args)], cut_off)
        changed, passes = _parse_overrides(overrides), _passes(terminal, workers)
        result = export_to_file(open_output(output, split), changed, to, options, passes)
        terminal.result(result, summaries.print_export)


@app.command(epilog="Example: chunker merge out/papers replies-*.jsonl --to answers.jsonl")
def merge(
    output: OutputFolder,
    replies: Annotated[
        list[Path], typer.Argument(metavar="REPLIES...", help="A batch's results, or lines with window_id and text.")
    ],
    to: AnswerFile,
    partial: Annotated[bool, typer.Option("--partial", help="Write answers even if replies are lacking.")] = False,
    n_best: NBest = 20,
    split: Split = None,
    overrides: Overrides = None,
    workers: FewWorkers = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Make answers of the replies to exported windows."""
    with reporting(as_json, quiet) as terminal:
        from chunker.external.merging import merge_to_file
        from chunker.store.opening import open_output

        changed, passes = _parse_overrides(overrides), _passes(terminal, workers)
        result = merge_to_file(open_output(output, split), changed, replies, to, partial, n_best, passes)
        terminal.quiet = quiet and result["written"]
        terminal.result(result, summaries.print_merge)
    raise typer.Exit(0 if result["written"] else 1)


@app.command(epilog="Example: chunker score out/test answers.jsonl --spans --by question")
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
        terminal.result(score_files(output, split, _parse_overrides(overrides), files, options), print_score)

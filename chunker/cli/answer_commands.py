"""The commands that get answers from a model, and check them."""

from pathlib import Path
from typing import Annotated

import typer

from chunker.cli import summaries
from chunker.cli.options import (
    AnswerFiles,
    FewWorkers,
    Json,
    NBest,
    OutputFolder,
    Overrides,
    Quiet,
    Split,
    StaleOk,
    TaskNumber,
    current_output,
    executor_for,
    only_file,
    parse_overrides,
    parse_task,
)
from chunker.cli.terminal import reporting
from chunker.errors import ConfigError

LanguageCode = Annotated[str | None, typer.Option(metavar="CODE", help="Count words as in zh, ja, de, ...")]
Params = Annotated[
    list[str] | None, typer.Option("--param", metavar="KEY=VALUE", help="Put this in each request's body. Repeatable.")
]
Partial = Annotated[bool, typer.Option("--partial", help="Write answers even if replies are lacking.")]

answering = typer.Typer()
checking = typer.Typer()


@answering.command(epilog="Example: chunker predict out/test deepset/tinyroberta-squad2 --to answers.jsonl")
def predict(
    output: OutputFolder,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A Hub id, a folder, a .onnx file, or its name on a server.")
    ],
    to: AnswerFiles,
    split: Split = None,
    overrides: Overrides = None,
    readings: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep what the model said here. Default: a.readings, for --to a.csv."),
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Windows at a time. Default: 32, fewer on a CPU, 1 for ONNX.")
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="Default: a GPU, if there is one.")] = None,
    dtype: Annotated[
        str | None, typer.Option(metavar="NAME", help="float32, bfloat16 or float16. On a CPU the default is float32.")
    ] = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask a chat model on this server, which has OpenAI's interface.")
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, max=1000, metavar="N", help="Requests at a time. Default: what suits the server."),
    ] = None,
    param: Params = None,
    api_key_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The environment variable that holds the server's key.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0.01, max=10**6, metavar="SECONDS", help="For one request. Default: 600.")
    ] = None,
    partial: Partial = False,
    task: TaskNumber = None,
    n_best: NBest = 20,
    max_answer_tokens: Annotated[int | None, typer.Option(min=1, metavar="N", help="The longest answer.")] = None,
    null_threshold: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="Higher gives more spans, and inf always one. Default: 0, if a row may have none."
        ),
    ] = None,
    padding_side: Annotated[str, typer.Option(metavar="SIDE", help="right or left.")] = "right",
    stale_ok: StaleOk = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a model's answers to a file. Reads only windows that it has not read."""
    with reporting(as_json, quiet) as terminal:
        from chunker.answers.decoder import DecodingOptions
        from chunker.readers.reader import ModelOptions, ServerOptions
        from chunker.reports.predict_and_merge import PredictOptions, predict_to_file
        from chunker.training.collator import Side

        if padding_side not in ("right", "left"):
            raise ConfigError(f"--padding-side {padding_side}: write right or left")
        if dtype not in (None, "float32", "bfloat16", "float16"):
            raise ConfigError(f"--dtype {dtype}: write float32, bfloat16 or float16")
        for_server = {
            "--concurrency": concurrency,
            "--param": param,
            "--api-key-env": api_key_env,
            "--timeout": timeout,
        }
        for_this_machine = {"--batch-size": batch_size, "--device": device, "--dtype": dtype}
        for option, value in (for_server if server is None else for_this_machine).items():
            if value:
                raise ConfigError(
                    f"{option} does nothing {'without' if server is None else 'with'} --server; leave it out"
                )
        remote = None if server is None else ServerOptions(server, concurrency, param or (), api_key_env, timeout)
        decoding = DecodingOptions(n_best, max_answer_tokens, "auto" if null_threshold is None else null_threshold)
        side: Side = "left" if padding_side == "left" else "right"
        chosen = ModelOptions(model, device, dtype, batch_size, side, max_answer_tokens, remote)
        changed = parse_overrides(overrides)
        options = PredictOptions(to, readings, parse_task(task), partial)
        executor = executor_for(terminal, None)
        opened = current_output(output, split, stale_ok)
        result = predict_to_file(opened, changed, chosen, options, decoding, executor)
        has_failed = result["failed"] > 0 and not partial
        terminal.quiet = quiet and not has_failed
        terminal.result(result, summaries.print_predict)
    raise typer.Exit(int(has_failed))


@answering.command(
    epilog="Example: chunker export out/papers --requests Qwen/Qwen3-8B --to requests.jsonl",
    context_settings={"allow_extra_args": True},
)
def export(
    context: typer.Context,
    output: OutputFolder,
    to: Annotated[list[Path], typer.Option(metavar="FILE", help=".jsonl or, for passages, .parquet.")],
    requests: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Write batch requests to this model, for OpenAI or vLLM.")
    ] = None,
    param: Params = None,
    missing: Annotated[
        list[Path] | None, typer.Option(metavar="REPLIES...", help="Only windows without a usable reply in these.")
    ] = None,
    cut_off: Annotated[bool, typer.Option("--cut-off", help="With --missing: also those with a cut reply.")] = False,
    split: Split = None,
    overrides: Overrides = None,
    workers: FewWorkers = None,
    stale_ok: StaleOk = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write windows as text or requests, for a model that runs elsewhere."""
    with reporting(as_json, quiet) as terminal:
        from chunker.reports.export import ExportOptions, export_to_file

        # An option takes one value, so the rest of a shell's glob arrives as extra arguments.
        if context.args and not missing:
            raise ConfigError(f"export takes one output, but {context.args[0]} follows it. Did you mean --missing?")
        options = ExportOptions(requests, param or [], [*(missing or []), *map(Path, context.args)], cut_off)
        changed = parse_overrides(overrides)
        executor = executor_for(terminal, workers)
        opened = current_output(output, split, stale_ok)
        result = export_to_file(opened, changed, only_file(to), options, executor)
        terminal.result(result, summaries.print_export)


@answering.command(epilog="Example: chunker merge out/papers replies-*.jsonl --to answers.jsonl")
def merge(
    output: OutputFolder,
    replies: Annotated[
        list[Path], typer.Argument(metavar="REPLIES...", help="A batch's results, or lines with window_id and text.")
    ],
    to: AnswerFiles,
    partial: Partial = False,
    n_best: NBest = 20,
    split: Split = None,
    overrides: Overrides = None,
    workers: FewWorkers = None,
    stale_ok: StaleOk = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Make answers of the replies to exported windows."""
    with reporting(as_json, quiet) as terminal:
        from chunker.reports.predict_and_merge import merge_to_file

        changed = parse_overrides(overrides)
        executor = executor_for(terminal, workers)
        opened = current_output(output, split, stale_ok)
        result = merge_to_file(opened, changed, replies, to, partial, n_best, executor)
        terminal.quiet = quiet and result["written"]
        terminal.result(result, summaries.print_merge)
    raise typer.Exit(0 if result["written"] else 1)


@checking.command(epilog="Example: chunker review out/papers answers.jsonl --to page.html")
def review(
    output: OutputFolder,
    files: Annotated[list[Path], typer.Argument(metavar="FILE [FILE]", help="Answers, or two files to compare.")],
    to: Annotated[list[Path], typer.Option(metavar="PAGE", help="The .html file to write.")],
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
        result = review_to_file(opened, parse_overrides(overrides), files, only_file(to), samples, language)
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
        from chunker.reports.score import score_files

        options = {"spans": spans, "by": by, "per_sample": per_sample, "language": language}
        terminal.result(score_files(output, split, parse_overrides(overrides), files, options), print_score)

"""The commands that get answers from a model, and check them."""

from pathlib import Path
from typing import Annotated

import typer

from chunker.cli import summaries
from chunker.cli.model_options import (
    BatchSize,
    Concurrency,
    Device,
    Dtype,
    KeyVariable,
    MaxAnswerTokens,
    NullThreshold,
    Params,
    ServerUrl,
    Timeout,
    decoding_options,
    model_options,
    server_options,
)
from chunker.cli.options import (
    ANSWER_FILE_HELP,
    AnswerFiles,
    FewWorkers,
    Json,
    LabelFiles,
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
Partial = Annotated[bool, typer.Option("--partial", help="Write answers even if replies are lacking.")]

USUAL_MODEL = "deepset/tinyroberta-squad2"
USUAL_N_BEST = 20

answering = typer.Typer()
checking = typer.Typer()


@answering.command(epilog="Example: chunker ask contracts/ --questions questions.txt --to answers.xlsx --to page.html")
def ask(
    documents: Annotated[
        list[str], typer.Argument(metavar="DOCUMENTS...", help="PDF, Word, HTML and text files, or folders of them.")
    ],
    questions: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A .txt file with a question on each line.")
    ] = None,
    question: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="A question. Repeatable.")] = None,
    to: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help=f"{ANSWER_FILE_HELP} Default: print the answers.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A Hub id, a folder, a .onnx file, or its name on a server.", show_default=USUAL_MODEL
        ),
    ] = None,
    labels: LabelFiles = None,
    top_k: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="Read only the K best windows. --labels teach which."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what is still to read, and load no model.")] = False,
    work: Annotated[Path, typer.Option(metavar="DIR", help="Keep the windows and what the model said here.")] = Path(
        ".chunker-ask"
    ),
    overrides: Overrides = None,
    server: ServerUrl = None,
    tokenizer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the model's own or, for a server, a stand-in.")
    ] = None,
    concurrency: Concurrency = None,
    param: Params = None,
    api_key_env: KeyVariable = None,
    timeout: Timeout = None,
    partial: Partial = False,
    batch_size: BatchSize = None,
    device: Device = None,
    dtype: Dtype = None,
    max_answer_tokens: MaxAnswerTokens = None,
    null_threshold: NullThreshold = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Ask questions of documents, in one step. Does only what is new."""
    with reporting(as_json, quiet) as terminal:
        from chunker.ask import asking
        from chunker.ask.work_folder import Job
        from chunker.cli.ask_view import print_answers, print_ask

        if server and not model:
            raise ConfigError("--server needs --model, with the name that the server knows the model by.")
        remote = server_options(server, concurrency, param, api_key_env, timeout)
        chosen = model_options(model or USUAL_MODEL, device, dtype, batch_size, "right", max_answer_tokens, remote)
        decoding = decoding_options(USUAL_N_BEST, max_answer_tokens, null_threshold)
        changed = parse_overrides(overrides)
        if top_k:
            changed["windows.top_k"] = top_k
        job = Job(documents, questions or [], question or [], changed, work)
        options = asking.AskOptions(to or [], tokenizer, partial, dry_run, labels or [])
        result = asking.ask(job, chosen, options, decoding, executor_for(terminal, None))
        has_failed = result.get("failed", 0) > 0 and not partial
        terminal.quiet = quiet and not has_failed
        terminal.end()
        if not as_json:
            print_answers(result.get("answers", []))
        terminal.result(result, print_ask)
    raise typer.Exit(int(has_failed or result["rejected"] > 0))


@answering.command(epilog="Example: chunker predict out/test deepset/tinyroberta-squad2 --to answers.jsonl")
def predict(
    output: OutputFolder,
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A Hub id, a folder, a .onnx file, or its name on a server.")
    ],
    to: AnswerFiles,
    labels: LabelFiles = None,
    split: Split = None,
    overrides: Overrides = None,
    readings: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep what the model said here. Default: a.readings, for --to a.csv."),
    ] = None,
    batch_size: BatchSize = None,
    device: Device = None,
    dtype: Dtype = None,
    server: ServerUrl = None,
    concurrency: Concurrency = None,
    param: Params = None,
    api_key_env: KeyVariable = None,
    timeout: Timeout = None,
    partial: Partial = False,
    task: TaskNumber = None,
    n_best: NBest = USUAL_N_BEST,
    max_answer_tokens: MaxAnswerTokens = None,
    null_threshold: NullThreshold = None,
    padding_side: Annotated[str, typer.Option(metavar="SIDE", help="right or left.")] = "right",
    stale_ok: StaleOk = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a model's answers to a file. Reads only windows that it has not read."""
    with reporting(as_json, quiet) as terminal:
        from chunker.answers.label_files import read_labels
        from chunker.reports.predict_and_merge import PredictOptions, predict_to_file

        remote = server_options(server, concurrency, param, api_key_env, timeout)
        chosen = model_options(model, device, dtype, batch_size, padding_side, max_answer_tokens, remote)
        decoding = decoding_options(n_best, max_answer_tokens, null_threshold)
        changed = parse_overrides(overrides)
        label_files = labels or []
        options = PredictOptions(to, readings, parse_task(task), partial, label_files, read_labels(label_files))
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
    labels: LabelFiles = None,
    partial: Partial = False,
    n_best: NBest = USUAL_N_BEST,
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
        result = merge_to_file(opened, changed, replies, to, partial, n_best, executor, labels or [])
        terminal.quiet = quiet and result["written"]
        terminal.result(result, summaries.print_merge)
    raise typer.Exit(0 if result["written"] else 1)


@checking.command(epilog="Example: chunker review out/papers answers.jsonl --to page.html")
def review(
    output: OutputFolder,
    files: Annotated[list[Path], typer.Argument(metavar="FILE [FILE]", help="Answers, or two files to compare.")],
    to: Annotated[list[Path], typer.Option(metavar="PAGE", help="The .html file to write.")],
    labels: LabelFiles = None,
    samples: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show only the first N of the list. Default: all.")
    ] = None,
    split: Split = None,
    overrides: Overrides = None,
    language: LanguageCode = None,
    stale_ok: StaleOk = False,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Write a page on which to read and correct answers."""
    with reporting(as_json, quiet) as terminal:
        from chunker.reports.review import ReviewOptions, review_to_file

        opened = current_output(output, split, stale_ok)
        options = ReviewOptions(samples, language, labels or [])
        result = review_to_file(opened, parse_overrides(overrides), files, only_file(to), options)
        terminal.result(result, summaries.print_review)


@checking.command(epilog="Example: chunker score out/test answers.jsonl --spans --by question")
def score(
    output: OutputFolder,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Lines with example_id and text.")],
    split: Split = None,
    overrides: Overrides = None,
    spans: Annotated[bool, typer.Option("--spans", help="Add CUAD's figures, for many spans.")] = False,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="file, question, document_id or a kept one.")] = None,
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

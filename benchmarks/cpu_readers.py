"""Compare batch sizes on a CPU, and the whole `chunker predict` with an 8-bit ONNX model and with PyTorch."""

import argparse
import json
import random
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from statistics import median
from typing import Any

from chunking import compact_output, local_tokenizer
from workloads import Row, published

import chunker
from chunker.readers import open_reader
from chunker.readers.reader import ModelOptions
from chunker.store.opening import open_output
from chunker.training.selection import Selection

SPAN_MODEL = "deepset/tinyroberta-squad2"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHUNKER = [sys.executable, "-m", "chunker"]
REPLY_TOKENS = 24


def sample_output(rows: list[Row], tokenizer: Path, output: Path, **sections: object) -> Path:
    source = output.with_suffix(".jsonl")
    source.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return compact_output(source, tokenizer, output, **sections)


def windows_a_second(output: Path, model: str, batch_size: int) -> float:
    selection = Selection.open(open_output(output))
    reader = open_reader(ModelOptions(model, "cpu", batch_size=batch_size, max_answer_tokens=REPLY_TOKENS), selection)
    reader.prepare()
    list(reader.read(Selection(selection.source, chosen=selection.rows[:1])))  # the first batch also pages weights in
    began = time.perf_counter()
    windows = sum(map(len, reader.read(selection)))
    return windows / (time.perf_counter() - began)


def compare_batch_sizes(label: str, output: Path, model: str, sizes: list[int], rounds: int) -> None:
    """Print the median speed of each size. The sizes take turns, so that a slow spell hits all alike."""
    speeds = [[windows_a_second(output, model, size) for size in sizes] for _ in range(rounds)]
    cells = [f"{median(of_size):.1f}" for of_size in zip(*speeds, strict=True)]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def run_json(command: list[Any], folder: Path) -> Any:
    return json.loads(subprocess.check_output([*command, "--json"], cwd=folder))


def compare_commands(ways: dict[str, tuple[list[str], str]], config: Path, rounds: int) -> None:
    """Print the time and F1 of each program and model. Each program reads windows that it has cut itself."""
    folder = config.parent
    seconds: dict[str, list[float]] = {label: [] for label in ways}
    for label, (program, _) in ways.items():
        run_json([*program, "run", config, "--set", f"output.path={label}", "-q"], folder)
    for number in range(rounds):
        for label, (program, model) in ways.items():
            options = ["--to", f"{label}-{number}.jsonl", "--null-threshold=0", "-q"]  # releases differ in its default
            began = time.perf_counter()
            run_json([*program, "predict", label, model, *options], folder)
            seconds[label].append(time.perf_counter() - began)
    first = median(next(iter(seconds.values())))
    print("\n| predict | seconds | times as fast | F1 |\n|---|---|---|---|")
    for label in ways:
        f1 = run_json([*CHUNKER, "score", label, f"{label}-0.jsonl"], folder)["f1"]
        took = median(seconds[label])
        print(f"| {label} | {took:.1f} | {first / took:.2f} | {f1:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("onnx", type=Path, help=f"{SPAN_MODEL}, exported as in docs/onnx.md")
    parser.add_argument("--baseline", type=shlex.split, help="the command of another chunker, with absolute paths")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32])
    parser.add_argument("--span-questions", type=int, default=64, help="for each batch size; 0 skips them")
    parser.add_argument("--chat-questions", type=int, default=32, help="for each batch size; 0 skips them")
    parser.add_argument("--questions", type=int, default=1000, help="for the whole command; 0 skips it")
    parser.add_argument("--rounds", type=int, default=1, help="times are the medians of this many")
    options = parser.parse_args()
    rows = published(options.data, "squad2-dev-half")
    random.Random(0).shuffle(rows)
    onnx = str(options.onnx.absolute())
    tokenizer = local_tokenizer(SPAN_MODEL, options.data)
    bytes(31 << 20)  # as the command does, so that glibc keeps the memory that a batch frees
    warnings.simplefilter("ignore", chunker.ChunkerWarning)  # about 8 bits in a batch

    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as name:
        folder = Path(name)
        print(f"| windows a second, in batches of | {' | '.join(map(str, options.sizes))} |")
        print("|---" * (1 + len(options.sizes)) + "|")
        if options.span_questions:
            # Full windows, as long documents give. Among few short ones, padding would count against large batches.
            papers = [row | {"answers": []} for row in published(options.data, "covidqa")[: options.span_questions]]
            spans = sample_output(papers, tokenizer, folder / "spans", windows={"max_windows": 1})
            compare_batch_sizes("spans, PyTorch", spans, SPAN_MODEL, options.sizes, options.rounds)
            compare_batch_sizes("spans, 8-bit ONNX", spans, onnx, options.sizes, options.rounds)
        if options.chat_questions:
            chat_tokenizer = local_tokenizer(CHAT_MODEL, options.data)
            chat_rows = rows[: options.chat_questions]
            chat = sample_output(chat_rows, chat_tokenizer, folder / "chat", labels={"target": "chat"})
            compare_batch_sizes("chat, PyTorch", chat, CHAT_MODEL, options.sizes, options.rounds)
        if options.questions:
            config = sample_output(rows[: options.questions], tokenizer, folder / "sample").with_suffix(".yaml")
            ways = {"baseline": (options.baseline, SPAN_MODEL)} if options.baseline else {}
            ways |= {"PyTorch": (CHUNKER, SPAN_MODEL), "ONNX": (CHUNKER, onnx)}
            compare_commands(ways, config, options.rounds)


if __name__ == "__main__":
    main()

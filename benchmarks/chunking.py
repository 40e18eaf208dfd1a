"""Time `chunker run` beside its baselines, as whole processes that take turns. Prints a Markdown table. Needs Linux."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

BASELINES = ("recipe", "encode_batch", "floor", "one_worker")
DOWNLOAD = """
import sys
from chunker.config.schema import TokenizerSettings
from chunker.encoding.source import find_tokenizer
from huggingface_hub import hf_hub_download
find_tokenizer(TokenizerSettings(name=sys.argv[1]))
print(hf_hub_download(sys.argv[1], "tokenizer.json"))
"""


class Measure(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    stdout: bytes


def local_tokenizer(name: str) -> Path:
    """Downloaded in another process, because children would inherit this one's peak memory."""
    if Path(name).is_dir():
        return Path(name).absolute()
    return Path(subprocess.check_output([sys.executable, "-c", DOWNLOAD, name], text=True).strip()).parent


def measure(*arguments: object) -> Measure | None:
    """None if the process fails, as the recipe does on a question that leaves no room."""
    os.sync()
    with tempfile.TemporaryFile() as stdout:
        began = time.perf_counter()
        with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=stdout) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        stdout.seek(0)
        return None if status else Measure(seconds, usage.ru_maxrss * 1024 / 1e6, stdout.read())


def run_once(name: str, source: Path, tokenizer: Path, size: int) -> Measure | None:
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as scratch:
        config, output = Path(scratch, "config.yaml"), Path(scratch, "out")
        if name in ("chunker", "one_worker"):
            sections = {"input": {"path": source, "on_bad_row": "skip"}, "tokenizer": {"name": tokenizer}}
            config.write_text(json.dumps(sections | {"output": {"path": output}}, default=str))
            return measure("-m", "chunker", "run", config, "-q", "--json", *["--workers=1"] * (name == "one_worker"))
        baselines = Path(__file__).with_name("baselines.py")
        return measure(baselines, name, source, size if name == "floor" else tokenizer, output)


def compare(source: Path, tokenizer: Path, baselines: list[str], repeats: int) -> list[str]:
    runs: dict[str, list[Measure | None]] = defaultdict(list)
    for _ in range(repeats):
        if not (ours := run_once("chunker", source, tokenizer, 0)):
            sys.exit(f"chunker failed on {source}")
        runs["chunker"].append(ours)
        for name in baselines:
            runs[name].append(run_once(name, source, tokenizer, json.loads(ours.stdout)["bytes"]))

    cells, base = [], median(run.seconds for run in runs["chunker"] if run)
    for name, each in runs.items():
        if not (done := list(filter(None, each))):
            cells.append("fails")
            continue
        seconds = median(run.seconds for run in done)
        ratio = "" if name == "chunker" else f" ({seconds / base:.1f}x)"
        cells.append(f"{seconds:.2f} s{ratio}, {max(run.megabytes for run in done):,.0f} MB")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="flat JSONL or Parquet files, or folders of them")
    parser.add_argument("--tokenizer", nargs="+", default=["google-bert/bert-base-uncased"], help="Hub ids or folders")
    parser.add_argument("--against", nargs="*", choices=BASELINES, default=list(BASELINES[:3]))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    files = [file for path in options.data for file in (sorted(path.iterdir()) if path.is_dir() else [path])]

    print(f"Medians of {options.repeats} on {len(os.sched_getaffinity(0))} CPUs; in brackets, times chunker's time.\n")
    header = ["tokenizer", "input", "chunker", *options.against]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|", flush=True)
    for name in options.tokenizer:
        tokenizer = local_tokenizer(name)
        for file in files:
            if file.suffix in (".jsonl", ".parquet"):
                cells = compare(file.absolute(), tokenizer, options.against, options.repeats)
                print("|", " | ".join([Path(name).name, file.name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()

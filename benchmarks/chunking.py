"""Time `chunker run` beside the usual recipe, as whole processes that take turns. Prints Markdown. Needs Linux."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).parent
BERT = "google-bert/bert-base-uncased"
# An input, a tokenizer, and the ways in which chunker runs. A tokenizer without a slash is a folder of the public data.
TABLE = [
    ("squad1.jsonl", BERT, ["windows"]),
    ("papers.jsonl", BERT, ["windows"]),
    ("contracts.jsonl", BERT, ["windows", "compact"]),
    ("cuad.parquet", BERT, ["windows", "compact"]),
    *(("contracts.jsonl", name, ["windows"]) for name in ("deberta-style", "qwen3", "phi-3")),
    ("chinese.jsonl", "google-bert/bert-base-multilingual-cased", ["windows"]),
    ("squad1-x20.jsonl", BERT, ["windows"]),
    ("contracts-x10.jsonl", BERT, ["windows", "compact", "compact, one worker"]),
]
# The recipe would take too long on these, so it gets a part, and its time is scaled by the number of windows.
RECIPE_PARTS = {"cuad.parquet": "cuad-tenth.jsonl"}
DOWNLOAD = """
import sys
from chunker.config.schema import TokenizerSettings
from chunker.tokens.files import find_tokenizer
from huggingface_hub import hf_hub_download
find_tokenizer(TokenizerSettings(name=sys.argv[1]))
print(hf_hub_download(sys.argv[1], "tokenizer.json"))
"""


class Measure(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    stdout: bytes


def local_tokenizer(name: str, data: Path) -> Path:
    """Downloaded in another process, because children would inherit this one's peak memory."""
    if "/" not in name:
        return data.absolute() / name
    return Path(subprocess.check_output([sys.executable, "-c", DOWNLOAD, name], text=True).strip()).parent


def measure(*arguments: object) -> Measure:
    os.sync()
    with tempfile.TemporaryFile() as stdout:
        began = time.perf_counter()
        with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=stdout) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit(f"this failed: {arguments}")
        stdout.seek(0)
        return Measure(seconds, usage.ru_maxrss * 1024 / 1e6, stdout.read())


def compact_output(source: Path, tokenizer: Path, output: Path, **sections: object) -> Path:
    """For the benchmarks of what comes after a run."""
    places = {"input": {"path": source}, "tokenizer": {"name": tokenizer}}
    config, stored = output.with_suffix(".yaml"), {"output": {"path": output, "layout": "compact"}}
    config.write_text(json.dumps(places | stored | sections, default=str))
    measure("-m", "chunker", "run", config, "-q")
    return output


def run_chunker(source: Path, tokenizer: Path, way: str) -> Measure:
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as scratch:
        config, output = Path(scratch, "config.yaml"), {"path": Path(scratch, "out"), "layout": way.partition(",")[0]}
        sections = {"input": {"path": source, "on_bad_row": "skip"}, "tokenizer": {"name": tokenizer}, "output": output}
        config.write_text(json.dumps(sections, default=str))
        workers = ["--workers=1"] if "one worker" in way else []
        return measure("-m", "chunker", "run", config, "-q", "--json", *workers)


def run_recipe(source: Path, tokenizer: Path) -> Measure:
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as scratch:
        return measure(HERE / "recipe.py", source, tokenizer, Path(scratch, "out"))


def compare(source: Path, tokenizer: Path, ways: list[str], repeats: int) -> list[list[str]]:
    """The recipe runs once, between chunker's turns."""
    part = source.with_name(RECIPE_PARTS.get(source.name, source.name))
    turns = [[run_chunker(source, tokenizer, way) for way in ways] for _ in range(repeats // 2)]
    recipe = run_recipe(part, tokenizer)
    turns += [[run_chunker(source, tokenizer, way) for way in ways] for _ in range(repeats - repeats // 2)]
    base, remark = recipe.seconds, ""
    if part != source:
        whole, some = (
            json.loads(run.stdout)["windows"] for run in (turns[0][0], run_chunker(part, tokenizer, "compact"))
        )
        base, remark = base * whole / some, ", scaled"
    lines = []
    for way, runs in zip(ways, zip(*turns, strict=True), strict=True):
        seconds, size = median(run.seconds for run in runs), json.loads(runs[0].stdout)["bytes"] / 1e6
        ours = [f"{seconds:.2f} s", f"{max(run.megabytes for run in runs):,.0f} MB", f"{size:,.0f} MB"]
        lines.append([way, *ours, f"{base:.1f} s{remark}", f"**{base / seconds:.1f}**"])
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets and tokenizers")
    parser.add_argument("--only", default="", help="only the inputs whose names start with this")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    print(f"Medians of {options.repeats} on {len(os.sched_getaffinity(0))} CPUs.\n")
    header = ["input", "tokenizer", "layout", "time", "memory", "size", "recipe", "times as fast"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|", flush=True)
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as folder:
        subprocess.run([sys.executable, HERE / "workloads.py", options.data, folder], check=True)
        for source, name, ways in (line for line in TABLE if line[0].startswith(options.only)):
            for cells in compare(Path(folder, source), local_tokenizer(name, options.data), ways, options.repeats):
                print("|", " | ".join([Path(source).stem, Path(name).name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()

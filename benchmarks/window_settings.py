"""What `windows.boundaries: sentences` and `windows.top_k` give and cost. Prints Markdown. Needs Linux."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from chunking import BERT, HERE, Measure, local_tokenizer, measure

SENTENCES, BEST_FIVE, FIRST_FIVE = {"boundaries": "sentences"}, {"top_k": 5}, {"max_windows": 5}
OPEN = "import chunker, json, sys; chunker.open(sys.argv[1], overrides={'windows': json.loads(sys.argv[2])})"
# Texts of one sentence or of nothing but sentence ends, each with how often it is written to make a megabyte.
ODD_TEXTS = {
    "full stops": ("." * 1000, 1000),
    "spaced full stops": (". " * 500, 1000),
    "a table": ("| a | 12 |\n", 91_000),
}


def run(folder: Path, tokenizer: Path, source: str, layout: str, windows: dict[str, object]) -> Measure:
    """Builds `out` anew."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    sections = {
        "input": {"path": source},
        "tokenizer": {"name": tokenizer},
        "output": {"path": "out", "layout": layout},
    }
    (folder / "config.yaml").write_text(json.dumps(sections | {"windows": windows}, default=str))
    return measure("-m", "chunker", "run", folder / "config.yaml", "-q", "--json")


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_counts(build: Callable[..., Measure]) -> None:
    print("| input | setting | windows | answers lost | questions that keep an answer |\n" + "|---" * 5 + "|")
    for source in ("cuad.parquet", "papers.jsonl"):
        for windows in ({}, SENTENCES, FIRST_FIVE, BEST_FIVE, SENTENCES | BEST_FIVE):
            counts = json.loads(build(source, "compact", windows).stdout)
            kept = 1 - counts["lost_samples"] / (counts["samples"] - counts["unanswerable"])
            setting = ", ".join(f"`{key}: {value}`" for key, value in windows.items()) or "the defaults"
            print_row(
                Path(source).stem, setting, f"{counts['windows']:,}", f"{counts['lost_answers']:,}", f"{kept:.1%}"
            )


def print_ratio(
    repeats: int, name: str, timed: Callable[[], Measure], base_name: str, base: Callable[[], Measure]
) -> None:
    """The two take turns, and the ratio is the median of those of the turns."""
    turns = [(base().seconds, timed().seconds) for _ in range(repeats)]
    base_seconds, seconds = map(median, zip(*turns, strict=True))
    ratio = median(ours / theirs for theirs, ours in turns)
    print_row(name, f"{seconds:.1f} s", base_name, f"{base_seconds:.1f} s", f"**{ratio:.2f}**")


def print_times(build: Callable[..., Measure], folder: Path, repeats: int) -> None:
    print("\n| this | takes | beside | which takes | ratio |\n" + "|---" * 5 + "|")
    compare, contracts = partial(print_ratio, repeats), partial(build, "contracts.jsonl", "windows")
    compare("`run` on contracts by sentences", partial(contracts, SENTENCES), "by tokens", partial(contracts, {}))
    for name, windows in (("by sentences", SENTENCES), ("with `top_k: 5`", BEST_FIVE)):
        opening = partial(measure, "-c", OPEN, folder / "out", json.dumps(windows))
        compare(f"`open` on compact cuad {name}", opening, "building it", partial(build, "cuad.parquet", "compact", {}))
    for name, (text, times) in ODD_TEXTS.items():
        for megabytes in (1, 4):
            row = {"question": "Where is 12?", "context": text * times * megabytes}
            (folder / f"odd-{megabytes}.jsonl").write_text(json.dumps(row))
        small, large = (partial(build, f"odd-{size}.jsonl", "compact", SENTENCES | BEST_FIVE) for size in (1, 4))
        print_ratio(1, f"`run` with both on 4 MB of {name}", large, "1 MB", small)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as folder:
        subprocess.run([sys.executable, HERE / "workloads.py", options.data, folder], check=True)
        build = partial(run, Path(folder), local_tokenizer(BERT, options.data))
        print_counts(build)
        print_times(build, Path(folder), options.repeats)


if __name__ == "__main__":
    main()

"""What a ranker keeps of CUAD's answers, and what learning and ranking cost. Prints Markdown. Needs Linux."""

import argparse
import json
import random
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import mean

import pyarrow as pa
import pyarrow.parquet as pq
from chunking import BERT, compact_output, local_tokenizer, measure
from window_settings import OPEN, print_ratio, print_row
from workloads import Row, published

import chunker

TOP_KS = (1, 2, 3, 5, 10)
DRAWS = 5


def write_table(rows: list[Row], path: Path) -> Path:
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=1000, compression="zstd")
    return path


def kept_shares(output: Path, ranker: Path | None, is_judged: list[bool]) -> list[float]:
    """For each top_k, the share of the judged samples that have a window with an answer."""
    shares = []
    for top_k in TOP_KS:
        windows = chunker.open(output, overrides={"windows.top_k": top_k, "windows.ranker": ranker})
        kept = set(windows.column("sample_index")[windows.column("has_answer")].tolist())
        shares.append(sum(is_judged[index] for index in kept) / sum(is_judged))
    return shares


def print_kept(rows: list[Row], tokenizer: Path, folder: Path, sizes: list[int]) -> None:
    answerable = [row for row in rows if row["answers"]["text"]]
    output = compact_output(write_table(answerable, folder / "answerable.parquet"), tokenizer, folder / "answerable")
    contracts = list(dict.fromkeys(row["context"] for row in rows))
    print("| learned from | " + " | ".join(f"k = {k}" for k in TOP_KS) + " | the five draws at k = 5 |")
    print("|---" * (len(TOP_KS) + 2) + "|")
    print_row("no labels", *(f"{share:.1%}" for share in kept_shares(output, None, [True] * len(answerable))), "")
    for size in sizes:
        draws = []
        for seed in range(DRAWS):
            labelled = set(random.Random(seed).sample(contracts, size))
            table = write_table([row for row in rows if row["context"] in labelled], folder / "labelled.parquet")
            source = compact_output(table, tokenizer, folder / "labelled")
            measure("-m", "chunker", "learn", source, "--to", folder / "learned.json", "-q")
            is_judged = [row["context"] not in labelled for row in answerable]
            draws.append(kept_shares(output, folder / "learned.json", is_judged))
        at_five = [draw[TOP_KS.index(5)] for draw in draws]
        means = (f"{mean(shares):.1%}" for shares in zip(*draws, strict=True))
        print_row(f"{size} contracts", *means, f"{min(at_five):.1%} to {max(at_five):.1%}")


def write_copies(rows: list[Row], copies: int, folder: Path) -> Path:
    """Each copy of a contract ends in another number, and so is another document."""
    folder.mkdir()
    for copy in range(copies):
        contexts = {context: f"{context} ({copy})" for context in {row["context"] for row in rows}}
        own = [row | {"id": f"{row['id']}#{copy}", "context": contexts[row["context"]]} for row in rows]
        write_table(own, folder / f"{copy}.parquet")
    return folder


def print_times(rows: list[Row], tokenizer: Path, folder: Path, repeats: int) -> None:
    small, large = (
        compact_output(write_copies(rows, copies, folder / f"copies-{copies}"), tokenizer, folder / f"out-{copies}")
        for copies in (1, 10)
    )
    ranker = folder / "timed.json"

    def learning(output: Path) -> partial:
        return partial(measure, "-m", "chunker", "learn", output, "--to", ranker, "-q")

    def opening(output: Path, ranker: Path | None) -> partial:
        return partial(measure, "-c", OPEN, output, json.dumps({"top_k": 5, "ranker": ranker}, default=str))

    running = partial(measure, "-m", "chunker", "run", small.with_suffix(".yaml"), "--force", "-q")
    print("\n| this | takes | beside | which takes | ratio |\n" + "|---" * 5 + "|")
    print_ratio(repeats, "`learn` on compact cuad", learning(small), "building it", running)
    print_ratio(repeats, "`open` with a ranker", opening(small, ranker), "with `top_k` alone", opening(small, None))
    print_ratio(1, "`learn` on ten times the documents", learning(large), "on cuad", learning(small))
    print_ratio(1, "`open` on ten times the documents", opening(large, ranker), "on cuad", opening(small, ranker))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--labelled", type=int, nargs="*", default=[5, 20, 100], help="contracts to learn from")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", chunker.ChunkerWarning)
    rows = published(options.data, "cuad")
    tokenizer = local_tokenizer(BERT, options.data)
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as folder:
        print_kept(rows, tokenizer, Path(folder), options.labelled)
        print_times(rows, tokenizer, Path(folder), options.repeats)


if __name__ == "__main__":
    main()

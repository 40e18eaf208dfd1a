"""Time `chunker.batches` beside a shuffled DataLoader with the stock collator, and count the padding of each order."""

import argparse
import time
from collections.abc import Iterable
from statistics import median
from typing import Any

from torch.utils.data import DataLoader
from transformers import AutoTokenizer, DataCollatorWithPadding

import chunker

MODEL_COLUMNS = {"input_ids", "token_type_ids", "start_positions", "end_positions"}


def epoch(batches: Iterable[Any]) -> tuple[int, int]:
    """The windows, and the positions that they take once padded."""
    shapes = [batch["input_ids"].shape for batch in batches]
    return sum(rows for rows, _ in shapes), sum(rows * width for rows, width in shapes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="an output in the windows layout, without splits or global attention")
    parser.add_argument("compact", help="the same in the compact layout")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    output, size = options.output, options.batch_size

    dataset = chunker.load(output)
    tokens = sum(dataset["length"])
    # The DataLoader gets its best case: only the columns that a model takes.
    dataset = dataset.select_columns(sorted(MODEL_COLUMNS.intersection(dataset.column_names)))
    stock = DataCollatorWithPadding(AutoTokenizer.from_pretrained(f"{output}/tokenizer"))
    ours = chunker.Collator.from_output(output)
    loaders = {
        "DataLoader, DataCollatorWithPadding": lambda: DataLoader(dataset, size, shuffle=True, collate_fn=stock),
        "DataLoader, chunker.Collator": lambda: DataLoader(dataset, size, shuffle=True, collate_fn=ours),
        "chunker.batches": lambda: chunker.batches(output, size, shuffle=True),
        "chunker.batches, compact": lambda: chunker.batches(options.compact, size, shuffle=True),
        "chunker.batches, compact, grouped by length": lambda: chunker.batches(
            options.compact, size, shuffle=True, group_by_length=True
        ),
    }
    rates: dict[str, list[float]] = {name: [] for name in loaders}
    padding = {}
    for _ in range(options.repeats):
        for name, loader in loaders.items():
            began = time.perf_counter()
            windows, positions = epoch(loader())
            rates[name].append(windows / (time.perf_counter() - began))
            padding[name] = 1 - tokens / positions

    base = median(next(iter(rates.values())))
    print("| loader | windows a second | padding |\n|---|---|---|")
    for name, each in rates.items():
        print(f"| {name} | {median(each):,.0f} ({median(each) / base:.1f}x) | {padding[name]:.1%} |")


if __name__ == "__main__":
    main()

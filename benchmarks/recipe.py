"""What chunker is measured against: the usual script. usage: recipe.py INPUT TOKENIZER OUTPUT"""

import os
import sys
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

MAX_LENGTH, STRIDE = 384, 128
# On two cores, small batches in one process a core were fastest. The library's defaults are 1,000 and one process.
RECIPE_BATCH = 16


def recipe(source: str, tokenizer_folder: str, output: str) -> None:
    """`datasets.map` over a `transformers` tokenizer: windows, offsets, ids, and labels for the first answer."""
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    from transformers import AutoTokenizer

    map_file(source, partial(_to_windows, AutoTokenizer.from_pretrained(tokenizer_folder)), output)


def map_file(source: str, to_windows: Callable[..., Any], output: str) -> None:
    import datasets

    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory(dir=Path(output).parent) as cache:
        builder = "parquet" if source.endswith(".parquet") else "json"
        dataset = datasets.load_dataset(builder, data_files=source, cache_dir=cache)["train"]
        dataset.map(
            to_windows,
            batched=True,
            batch_size=RECIPE_BATCH,
            num_proc=len(os.sched_getaffinity(0)),
            remove_columns=dataset.column_names,
        ).save_to_disk(output)


def _to_windows(tokenizer: Any, rows: dict[str, list[Any]]) -> dict[str, list[Any]]:
    overflow = {"truncation": "only_second", "return_overflowing_tokens": True, "return_offsets_mapping": True}
    questions = list(map(str.lstrip, rows["question"]))
    windows = tokenizer(questions, rows["context"], max_length=MAX_LENGTH, stride=STRIDE, **overflow)
    columns = {**windows, "offset_mapping": [], "start_positions": [], "end_positions": [], "example_id": []}
    for number, row in enumerate(columns.pop("overflow_to_sample_mapping")):
        sides = windows.sequence_ids(number)
        offsets = [pair if side else None for pair, side in zip(windows["offset_mapping"][number], sides, strict=True)]
        start, end = _label(offsets, sides.index(1), sides.count(1), rows["answers"][row])
        columns["offset_mapping"].append(offsets)
        columns["start_positions"].append(start)
        columns["end_positions"].append(end)
        columns["example_id"].append(rows["id"][row])
    return columns


def _label(offsets: list[Any], begin: int, size: int, answers: dict[str, list[Any]]) -> tuple[int, int]:
    for text, at in zip(answers["text"][:1], answers["answer_start"], strict=False):
        first = bisect_right(offsets, at, begin, begin + size, key=itemgetter(0)) - 1
        last = bisect_left(offsets, at + len(text), begin, begin + size, key=itemgetter(1))
        if first >= begin and last < begin + size:
            return first, last
    return 0, 0


if __name__ == "__main__":
    recipe(*sys.argv[1:])

"""How much of `chunker.predict`'s time is the model's, and how its memory goes with the number of samples."""

import argparse
import time
import tracemalloc
from typing import Any

from transformers import AutoModelForQuestionAnswering

import chunker


def model_share(windows: chunker.Windows, name: str) -> float:
    model, marks = AutoModelForQuestionAnswering.from_pretrained(name), []
    model.register_forward_pre_hook(lambda *_: marks.append(-time.perf_counter()))
    model.register_forward_hook(lambda *_: marks.append(time.perf_counter()))
    began = time.perf_counter()
    for _ in chunker.predict(windows, model, null_threshold=0):
        pass
    return sum(marks) / (time.perf_counter() - began)


def peak_megabytes(windows: chunker.Windows) -> float:
    """With a function that costs nothing as the model, so that many samples are quick."""

    def model(batch: dict[str, Any]) -> tuple[Any, Any]:
        return batch["input_ids"] % 97 / 10, batch["input_ids"] % 89 / 10

    tracemalloc.start()
    for _ in chunker.predict(windows, model):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="an output without splits")
    parser.add_argument("model")
    parser.add_argument(
        "--samples", type=int, default=2000, help="memory is measured at these and at ten times as many"
    )
    options = parser.parse_args()
    windows = chunker.open(options.output)

    def first(samples: int) -> chunker.Windows:
        return windows.select(windows.column("sample_index") < samples)

    print(f"The model takes {model_share(first(options.samples // 4), options.model):.1%} of the time.")
    for samples in (options.samples, 10 * options.samples):
        print(f"{len(first(samples)):,} windows allocate at most {peak_megabytes(first(samples)):.1f} MB.")


if __name__ == "__main__":
    main()

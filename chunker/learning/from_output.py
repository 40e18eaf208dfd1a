"""`chunker learn`: from a labelled output to a learned file."""

from pathlib import Path
from typing import Any

import numpy as np

from chunker.errors import ConfigError, OutputError
from chunker.learning.evidence import Span
from chunker.learning.learn import learn
from chunker.reporter import Reporter
from chunker.store.destination import check_destination, claim
from chunker.store.opening import open_source
from chunker.store.output import Output
from chunker.windows.source import WindowSource
from chunker.workers import usable_cpus

_TOP_KS = (1, 2, 3, 5, 10)


def learn_to_file(output: Output, to: Path, reporter: Reporter, workers: int | None) -> dict[str, Any]:
    """Return what `chunker learn --json` prints."""
    if to.suffix.lower() != ".json":
        raise ConfigError(f"--to {to}: a learned file is JSON, so its name must end in .json.")
    if not output.manifest.labelled:
        raise OutputError(
            f"{output} has no answers, so there is nothing to learn from. Run chunker on labelled rows, such as the "
            "labels.jsonl that the page saves; or give those to `chunker ask` with --labels and --top-k."
        )
    if output.manifest.format_version == 1:
        raise OutputError(f"{output} is too old to be cut again. Run `chunker run` again with its config.")
    check_destination(to, output)
    source = open_source(output)
    labels = _gold_spans(source)
    if not any(labels.values()):
        raise OutputError(f"no answer in {output} has a place in its document, so there is nothing to learn from.")
    with claim(to) as destination:
        ranker, figures = learn(source, labels, _TOP_KS, reporter, workers or usable_cpus())
        with destination.open() as file:
            file.write(ranker.to_json())
    return {"file": str(to), **figures}


def _gold_spans(source: WindowSource) -> dict[int, list[Span]]:
    """Return where each good sample's answers are. One is left out if it has answers, but none with a place."""
    labels: dict[int, list[Span]] = {}
    for samples in source.samples.units:
        indices = samples.sample_index
        good = source.good[indices]
        labels |= {index: [] for index in indices[good & (samples.answer_counts == 0)].tolist()}
        is_placed = samples.answers_have("start") & good[samples.answer_rows]
        columns = indices[samples.answer_rows], samples.answer_array("start"), samples.answer_array("end")
        for index, start, end in np.stack(columns, axis=1)[is_placed].tolist():
            labels.setdefault(index, []).append((start, end))
    return labels

"""The windows that a model must read, their ids, and warnings about the answers that they cannot give."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from chunker.arrays import Array, run_starts
from chunker.errors import warn
from chunker.readers.executor import Executor
from chunker.text import count, describe_lost
from chunker.training.selection import Selection
from chunker.windows.counts import Counts
from chunker.windows.passages import model_inputs
from chunker.windows.source import WindowSource

Item = TypeVar("Item")

NOWHERE = -1
_IDS_AT_ONCE = 1024
_ID = np.dtype("S16")  # the bytes that a `window_id` has in hex
_HEX_ID = re.compile("[0-9a-f]{32}")
_MANY_ANSWERS = 0.05


def rows_to_read(selection: Selection, max_answer_tokens: int | None = None) -> Array:
    """Return the rows that a model must read, in order, and warn of the answers that it cannot find in them."""
    source = selection.source
    warn_if_windows_are_missing(selection)
    warn_if_answers_are_longer(selection, max_answer_tokens)
    rows = selection.rows if selection.is_whole else np.unique(selection.rows)
    if source.config.labels.answers == "each":  # a window has a row for each of its answers
        starts_sample = run_starts(source.numbers("sample_index", rows))
        starts_window = run_starts(source.numbers("window_index", rows))
        rows = rows[starts_sample | starts_window]
    return rows


def lost_counts(selection: Selection) -> dict[str, int]:
    """Count the gold answers that no window holds, and the samples that are left with none. Zeros are left out."""
    if not (selection.is_whole and selection.source.labelled):
        return {}
    lost = selection.counts.model_dump(include={"lost_answers", "lost_samples"})
    return {name: number for name, number in lost.items() if number}


def warn_if_windows_are_missing(selection: Selection) -> None:
    source = selection.source
    config = source.config
    top_k = config.windows.top_k
    max_windows = config.windows.max_windows
    counts = selection.counts if source.labelled and (top_k or max_windows) else Counts()
    causes = []
    may_lose = max_windows and (counts.lost_answers or not source.labelled)
    unfinished = sum(unit.count_unfinished() for unit in source.unit_windows()) if may_lose else 0
    if unfinished:
        causes.append(
            f"windows.max_windows is {max_windows}, so in {count(unfinished, 'sample')} of {selection} the end of the "
            "context is not read; remove that key to read it all."
        )
    if counts.lost_answers and counts.outranked_windows:
        causes.append(
            f"windows.top_k is {top_k}, so {selection} leaves out {count(counts.outranked_windows, 'window')}; "
            "`chunker check` shows what other values keep."
        )
    if causes and counts.lost_answers:
        causes.append(f"At these settings, {describe_lost(counts.lost_answers, counts.lost_samples)}.")
    if causes:
        warn(" ".join(causes))
    dropped = selection.counts.dropped_windows if config.labels.drops_windows else 0
    if dropped:
        warn(
            f"{selection} dropped {count(dropped, 'window')} by their labels, so results on it are skewed. "
            "Evaluate on an output with labels.negatives: 1 and labels.partial: negative."
        )


def warn_if_answers_are_longer(selection: Selection, max_answer_tokens: int | None) -> None:
    if not max_answer_tokens:
        return
    lengths = np.concatenate([unit.answer_lengths for unit in selection.source.samples.units])
    longer = int((lengths > max_answer_tokens).sum())
    if longer > _MANY_ANSWERS * len(lengths):
        warn(
            f"max_answer_tokens is {max_answer_tokens}, but {longer / len(lengths):.0%} of gold answers are longer, "
            f"so they cannot be found. {int(np.percentile(lengths, 99, method='higher'))} would reach 99% of them."
        )


class WindowIds:
    """The `window_id` of each of some sorted rows. A window's *number* is its position in `rows`."""

    def __init__(self, source: WindowSource, rows: Array, executor: Executor) -> None:
        def digests(part: Array) -> bytes:
            return b"".join(each.digest() for each in model_inputs(source, part))

        self.source = source
        self.rows = rows
        self._ids = np.frombuffer(b"".join(executor.map_rows("finding ids", digests, source, rows)), _ID)
        self._order = np.argsort(self._ids, kind="stable")
        self.first = self._search(self._ids)  # for each window, the number of the first with the same id
        self.is_first = self.first == np.arange(len(rows))
        self.distinct = int(self.is_first.sum())

    def __getitem__(self, number: int) -> str:
        return self._ids[number : number + 1].tobytes().hex()

    def numbers(self, ids: Sequence[str]) -> Array:
        """Return the number of the first window with each id, or `NOWHERE`."""
        wanted = np.array([bytes.fromhex(id) if _HEX_ID.fullmatch(id) else b"" for id in ids], _ID)
        if not len(self.rows):
            return np.full(len(ids), NOWHERE)
        found = self._search(wanted)
        return np.where(self._ids[found] == wanted, found, NOWHERE)

    def numbered(self, items: Iterator[tuple[str, Item]]) -> Iterator[tuple[int, Item]]:
        """Replace the id in each pair with its window's number, looking up many at once."""
        while part := list(islice(items, _IDS_AT_ONCE)):
            ids, values = zip(*part, strict=True)
            yield from zip(self.numbers(ids).tolist(), values, strict=True)

    def _search(self, ids: Array) -> Array:
        return self._order.take(self._ids.searchsorted(ids, sorter=self._order), mode="clip")

"""Which windows have a reading, where each lies, and the answers that they make.

A stored reading is a line of JSON. This holds a few numbers for each window, and reads a line only when it is needed.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from chunker.answering.answerers.base import Answerer
from chunker.answering.answers import Answer
from chunker.arrays import Array
from chunker.jobs.passes import Passes
from chunker.windows.passages import shown_of
from chunker.windows.source import WindowSource

NOWHERE = -1
_WINDOWS_AT_ONCE = 1024
_ID = np.dtype("S16")  # the bytes that a `window_id` has in hex
_HEX_ID = re.compile("[0-9a-f]{32}")
_LINE = np.dtype([("file", np.int32), ("size", np.int32), ("offset", np.int64)])


class WindowIds:
    """The ids of some rows of a source. A window's number is its position in `rows`; equal windows go by the first."""

    def __init__(self, source: WindowSource, rows: Array, passes: Passes) -> None:
        def digests(part: Array) -> bytes:
            return b"".join(each.digest() for each in shown_of(source, part))

        self.rows = rows
        self._ids = np.frombuffer(b"".join(passes.over_rows("finding ids", digests, source, rows)), _ID)
        self._order = np.argsort(self._ids, kind="stable")
        self.first = self._search(self._ids)  # the number that each goes by
        self.is_first = self.first == np.arange(len(rows))
        self.distinct = int(self.is_first.sum())

    def __getitem__(self, number: int) -> str:
        return self._ids[number : number + 1].tobytes().hex()

    def numbers(self, ids: Sequence[str]) -> Array:
        """`NOWHERE` for an id that none of the windows has."""
        wanted = np.array([bytes.fromhex(id) if _HEX_ID.fullmatch(id) else b"" for id in ids], _ID)
        if not len(self.rows):
            return np.full(len(ids), NOWHERE)
        found = self._search(wanted)
        return np.where(self._ids[found] == wanted, found, NOWHERE)

    def _search(self, ids: Array) -> Array:
        return self._order.take(self._ids.searchsorted(ids, sorter=self._order), mode="clip")


class Readings:
    def __init__(self, ids: WindowIds) -> None:
        self.ids, self._files = ids, dict[Path, int]()
        self._lines = np.zeros(len(ids.rows), _LINE)

    def add(self, number: int, file: Path, offset: int, size: int) -> None:
        self._lines[number] = self._files.setdefault(file, len(self._files)), size, offset

    @property
    def unread(self) -> Array:
        """Whether each window lacks a reading. Of equal windows, only the first does."""
        lacking: Array = self.ids.is_first & (self._lines["size"] == 0)
        return lacking

    def answers(self, answerer: Answerer, flaws: Counter[str], passes: Passes) -> Iterator[Answer]:
        def fetch(numbers: Array) -> list[Any]:
            return list(map(answerer.from_json, self._fetch(numbers)))

        return answers_of(answerer, self.ids, ~self.unread, fetch, flaws, passes)

    def _fetch(self, numbers: Array) -> list[Any]:
        lines, paths, found = self._lines[numbers], list(self._files), [None] * len(numbers)
        for file in np.unique(lines["file"]).tolist():
            (own,) = (lines["file"] == file).nonzero()
            with paths[file].open("rb", buffering=0) as opened:
                for at, (_, size, offset) in zip(own.tolist(), lines[own].tolist(), strict=True):
                    found[at] = from_json(os.pread(opened.fileno(), size, offset))
        return found


def answers_of(
    answerer: Answerer,
    ids: WindowIds,
    is_read: Array,
    fetch: Callable[[Array], list[Any]],
    flaws: Counter[str],
    passes: Passes,
) -> Iterator[Answer]:
    """One for each sample that has any reading. `fetch` gives readings by number. Equal windows add to `flaws` once."""

    def answer(part: slice) -> tuple[list[Answer], list[str]]:
        if not len(read := part.start + np.flatnonzero(is_read[ids.first[part]])):
            return [], []
        findings = answerer.findings(ids.rows[read], fetch(ids.first[read]))
        counted = compress(findings, ids.is_first[read].tolist())
        return list(answerer.answers(ids.rows[read], findings)), [flaw for each in counted for flaw in each.flaws]

    for answers, found in passes.over("answering", answer, answerer.whole_samples(ids.rows, _WINDOWS_AT_ONCE)):
        flaws.update(found)
        yield from answers

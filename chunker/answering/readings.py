"""Which windows have a reading, where each lies, and the answers that they make.

A stored reading is a line of JSON. This holds a few numbers for each window, and reads a line only when it is needed.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json

from chunker.answering.answers import Answer
from chunker.answering.decoder import Answerer
from chunker.arrays import Array, in_parts
from chunker.jobs.passes import Passes
from chunker.readers.window_ids import WindowIds

_WINDOWS_AT_ONCE = 1024
_LINE = np.dtype([("file", np.int32), ("size", np.int32), ("offset", np.int64)])


class Readings:
    def __init__(self, ids: WindowIds) -> None:
        self.ids, self._files = ids, dict[Path | int, int]()
        self._lines = np.zeros(len(ids.rows), _LINE)

    def add(self, number: int, file: Path | int, offset: int, size: int) -> None:
        """`file` is a path, or the descriptor of a file that stays open."""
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
            with open(paths[file], "rb", buffering=0, closefd=isinstance(paths[file], Path)) as opened:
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
    """One for each sample. `fetch` gives readings by number. Equal windows add to `flaws` once."""

    def answer(part: slice) -> tuple[list[Answer], list[str]]:
        read = part.start + np.flatnonzero(is_read[ids.first[part]])
        findings = dict[int, Any]()
        for some in in_parts(read, _WINDOWS_AT_ONCE):  # one sample may be huge
            findings.update(zip(some.tolist(), answerer.findings(ids.rows[some], fetch(ids.first[some])), strict=True))
        counted = compress(findings.values(), ids.is_first[read].tolist())
        answers = answerer.answers(ids.rows[part], list(map(findings.get, range(part.start, part.stop))))
        return list(answers), [flaw for each in counted for flaw in each.flaws]

    _ = answerer.window_counts  # now, so that the workers share it
    for answers, found in passes.over("answering", answer, answerer.whole_samples(ids.rows, _WINDOWS_AT_ONCE)):
        flaws.update(found)
        yield from answers

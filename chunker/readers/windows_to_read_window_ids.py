"""The ids of many windows, and the way back from an id to its window."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from chunker.arrays import Array
from chunker.readers.executor import Passes
from chunker.windows.passages import shown_of
from chunker.windows.source import WindowSource

Item = TypeVar("Item")

NOWHERE = -1
_IDS_AT_ONCE = 1024
_ID = np.dtype("S16")  # the bytes that a `window_id` has in hex
_HEX_ID = re.compile("[0-9a-f]{32}")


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

    def numbered(self, items: Iterator[tuple[str, Item]]) -> Iterator[tuple[int, Item]]:
        """With a window's number in place of each id. Many are looked up at once."""
        while part := list(islice(items, _IDS_AT_ONCE)):
            ids, values = zip(*part, strict=True)
            yield from zip(self.numbers(ids).tolist(), values, strict=True)

    def _search(self, ids: Array) -> Array:
        return self._order.take(self._ids.searchsorted(ids, sorter=self._order), mode="clip")

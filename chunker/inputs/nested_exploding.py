"""`input.explode`: a row for each item of some lists. And noticing a list that is read only in part."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from chunker.inputs.fields import Record, is_within, lookup, overlap, replaced
from chunker.inputs.fields_cells import container_in
from chunker.inputs.nested import ALIASES, IMPOSSIBLE
from chunker.text import count


class Item(dict[str, Any]):
    """A record in which one item of each exploded list stands in that list's place."""

    number = 0  # among those made from the same record


def explode(record: Record, paths: list[str], empty: Counter[str]) -> Iterator[Record | str]:
    """Lists go side by side, and one in the items of another is exploded within each. `empty` counts empty ones."""
    for number, row in enumerate(_rows(record, paths, empty)):
        if isinstance(row, dict):
            row = Item(row)
            row.number = number
        yield row


def _rows(record: Record, paths: list[str], empty: Counter[str]) -> Iterator[Record | str]:
    inner = [path for path in paths if any(other != path and is_within(path, other) for other in paths)]
    values = {path: lookup(record, path) for path in paths if path not in inner}
    lists = {path: items_of(value) for path, value in values.items() if value is not None}
    if len(set(map(len, lists.values()))) > 1:
        sizes = ", ".join(f"{path} has {count(len(items), 'item')}" for path, items in lists.items())
        yield f"its lists in input.explode cannot go side by side: {sizes}"
        return
    if lists and not any(lists.values()):
        empty[next(iter(lists))] += 1
    for items in zip(*lists.values(), strict=True) if lists else [()]:
        row = record
        for path, item in zip(lists, items, strict=True):
            row = replaced(row, path, item)
        yield from _rows(row, inner, empty) if inner else [row]


def items_of(value: Any) -> list[Any]:
    """A list may be written out in a cell, or be an object of lists, as `datasets` stores it. All else is one item."""
    value = container_in(value)
    columns = list(value.values()) if isinstance(value, dict) else []
    if columns and all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
        return [dict(zip(value, items, strict=True)) for items in zip(*columns, strict=True)]
    return value if isinstance(value, list) else [value]


class ListWatcher:
    """Makes rows of records, and counts the records whose lists may not be read as the user means them."""

    def __init__(self, exploded: list[str], wanted: Iterable[str], answers: Sequence[str]) -> None:
        self.doubts = Counter[str]()  # by a message, in which {} stands for how many records
        self._exploded = exploded
        self._read: dict[str, set[str]] = defaultdict(set)  # the items of each list that paths name by their number
        for steps in (path.split(".") for path in wanted):
            for at in (at for at, step in enumerate(steps) if step.isdecimal()):
                self._read[".".join(steps[:at])].add(steps[at])
        per_row = [*answers, IMPOSSIBLE, ALIASES]
        self._shared = [path for path in per_row if not any(overlap(path, each) for each in exploded)]
        self.is_needed = bool(exploded or self._read)

    def rows(self, record: Record | str) -> list[Record | str]:
        if isinstance(record, str):
            return [record]
        empty = Counter[str]()
        rows: list[Record | str] = list(explode(record, self._exploded, empty)) if self._exploded else [record]
        for path, times in empty.items():
            self.doubts[f"{{}} had nothing in {path}, and so gave no row"] += times
        for path in self._shared if len(rows) > 1 else ():
            if len(items_of(lookup(record, path))) == len(rows):
                self.doubts[
                    f"in {{}}, {path} has as many items as {self._exploded[0]}, yet each row got them all. "
                    "If they go side by side, name both in input.explode"
                ] += 1
        for path, numbers in self._read.items():
            if any(len(items) > len(numbers) for row in rows for items in _lists_at(row, path)):
                self.doubts[
                    f"in {{}}, {path} has more items than {path}.{min(numbers)}, and those are not read. To make a row "
                    f"of each, set input.explode: [{path}] and drop the number from the paths; * takes all answers"
                ] += 1
        return rows


def _lists_at(row: Record | str, path: str) -> list[list[Any]]:
    found = lookup(row, path)
    return [each for each in ((found or []) if "*" in path else [found]) if isinstance(each, list)]

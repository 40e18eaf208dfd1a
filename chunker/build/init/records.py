"""The columns that hold text, how likely each is as the question or the context, and the lists on the way to them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from chunker.inputs.columns import USUAL_NAMES, last_name
from chunker.inputs.fields import Record, container_in, field_paths, is_within, lookup
from chunker.inputs.nested import explode, items_of
from chunker.text import UNSPACED

# What `init` has found out so far.


NAMED_SECONDS = 3


@dataclass
class Guess:
    """The `input` section, less its paths, and what is unsure about it."""

    columns: dict[str, str | None] = field(default_factory=dict)  # None for a role that is needed, but was not found
    options: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, list[dict[str, str]]] = field(default_factory=dict)  # by key, other settings that would fit
    warnings: list[str] = field(default_factory=list)
    contexts: list[str] = field(default_factory=list)  # some of their texts
    skipped_lines: list[str] = field(default_factory=list)  # of a list of questions
    takes_free_answers: bool = False  # whether the target needs no answer to lie in its context

    @property
    def answers(self) -> str | None:
        return self.columns.get("answers") or self.columns.get("answer_start")

    def doubt(self, key: str, chosen: str, others: list[dict[str, str]]) -> None:
        if others := others[:NAMED_SECONDS]:
            self.seconds[key] = others
            names = " or ".join(next(iter(each.values())) for each in others)
            self.warnings.append(f"unsure of the {key}: chose {chosen}, but {names} would fit too. See the config")


_DEEPEST, _SEEN_TEXTS = 6, 1000
_VAGUE_NAMES = ("text", "body", "content", "input")  # an answer or a question may have a field of such a name too
_QUESTION_MARKS = ("?", "？", "؟")


@dataclass(frozen=True)
class TextColumn:
    steps: tuple[str, ...]  # keys, and * for each list on the way
    texts: list[str]  # some of them
    size: int  # characters in all
    is_single: bool  # whether none of those lists was seen with a second item

    def __str__(self) -> str:
        return ".".join(step for step in self.steps if step != "*")

    @property
    def lists(self) -> list[str]:
        """Those to explode, after which `str` of this is its path."""
        return [".".join(s for s in self.steps[:at] if s != "*") for at, step in enumerate(self.steps) if step == "*"]

    @property
    def first_item(self) -> str:
        return ".".join(self.steps).replace("*", "0")

    @property
    def phrase_share(self) -> float:
        return sum(map(_is_phrase, self.texts)) / len(self.texts)

    @property
    def is_in_pieces(self) -> bool:
        """Whether each text is a list of words, or of lists. No row can be made of one of those."""
        return len(set(self.lists)) < len(self.lists) or (not self.is_single and self.phrase_share <= 0.5)


def columns_of(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(path for record in records for path in field_paths(record)))


def text_columns(records: list[Record]) -> list[TextColumn]:
    found, several = defaultdict[tuple[str, ...], list[str]](list), set()
    for record in records:
        for steps, text, has_company in _texts(record, (), False):
            found[steps].append(text)
            several |= {steps} if has_company else set()
    # An empty list in a cell is no text.
    return [
        TextColumn(steps, texts[:_SEEN_TEXTS], sum(map(len, texts)), steps not in several)
        for steps, texts in found.items()
        if len(texts) >= len(found.get((*steps, "*"), ()))
    ]


def _texts(value: Any, steps: tuple[str, ...], has_company: bool) -> Iterator[tuple[tuple[str, ...], str, bool]]:
    if len(steps) == 1 and isinstance(listed := container_in(value), list) and listed is not value:
        value, has_company = listed, True  # only `explode` can enter a list that is written out in a cell
    if isinstance(value, str | bytes) and value.strip():
        yield steps, value if isinstance(value, str) else value.decode(errors="replace"), has_company
    elif isinstance(value, dict) and len(steps) < _DEEPEST:
        for name, inner in value.items():
            yield from _texts(inner, (*steps, str(name)), has_company)
    elif isinstance(value, list) and len(steps) < _DEEPEST:
        for item in value:
            yield from _texts(item, (*steps, "*"), has_company or len(value) > 1)


def _is_phrase(text: str) -> bool:
    return len(text.split(None, 1)) > 1 or (len(text) > 3 and _asks(text)) or len(UNSPACED.findall(text[:50])) > 5


def _asks(text: str) -> bool:
    return len(text.strip()) > 1 and text.rstrip().endswith(_QUESTION_MARKS)


def _name_weight(role: str, column: TextColumn) -> float:
    """1 for a usual name, the likeliest by a little, and half for one that only contains the role's word."""
    names, path = USUAL_NAMES[role], str(column)
    for name in (last_name(path), last_name(path.rpartition(".")[2])):
        for usual in (name, name.removesuffix("s")):
            if usual in names:
                is_vague = usual in _VAGUE_NAMES and role != "text"
                return (0.5 if is_vague else 1) - 0.01 * (names.index(usual) + path.count("."))
    return 0.5 * bool(re.search("question" if role == "question" else "context|passage|document", path.lower()))


def likely_questions(columns: list[TextColumn]) -> list[tuple[TextColumn, float]]:
    """Each that may be the question, with its weight, the likeliest first."""
    weighted = []
    for column in columns:
        name, asking = _name_weight("question", column), sum(map(_asks, column.texts)) / len(column.texts)
        asking = 1 if last_name(str(column)) == "question" else asking  # its name says so, with or without a mark
        if name > 0.5 or asking > 0.5 or (name and (column.phrase_share > 0.5 or column.is_in_pieces)):
            weighted.append((column, name + 0.8 * asking + 0.2 * column.phrase_share))
    return sorted(weighted, key=lambda each: -each[1])


def likely_contexts(columns: list[TextColumn], role: str) -> list[tuple[TextColumn, float]]:
    """Likewise. Any text may be a context, and the more of it there is, the likelier."""
    most = max((column.size for column in columns), default=1)
    weights = [1.2 * _name_weight(role, each) + (last_name(str(each)) == role) + each.size / most for each in columns]
    return sorted(zip(columns, weights, strict=True), key=lambda each: -each[1])


def rows_of(records: list[Record], lists: list[str]) -> list[Record]:
    return [row for record in records for row in explode(record, lists, Counter()) if isinstance(row, dict)]


def lists_beside(records: list[Record], lists: list[str]) -> list[str]:
    """The other lists that mostly have an item for each item of the last of these."""
    if not lists:
        return []
    rows = rows_of(records, lists[:-1])
    sizes = [len(items_of(lookup(row, lists[-1]))) for row in rows]
    telling = [(row, size) for row, size in zip(rows, sizes, strict=True) if size >= min(max(sizes), 2)]
    found: list[str] = []
    for path in columns_of(rows):
        if "*" in path or any(is_within(each, path) for each in lists) or any(is_within(path, each) for each in found):
            continue
        values = [(value, size) for row, size in telling if (value := lookup(row, path)) is not None]
        fitting = sum(items != [value] and len(items) == size for value, size in values for items in [items_of(value)])
        if 2 * fitting > len(values) and not is_within(path, lists[-1]):
            found.append(path)
    return found

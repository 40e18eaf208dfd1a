"""Which columns mean what: guessed from their names, and then tried on some records."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, get_args

from chunker.config.schema import Columns, Input, OffsetUnit
from chunker.inputs.answers import OFFSET_KEYS, GivenAnswer, UnreadableError, parse_answers
from chunker.inputs.fields import Record, field_paths, lookup
from chunker.inputs.names import last_name, likely_columns
from chunker.inputs.placing import Context, is_inside_word, place
from chunker.inputs.rows import Roles

_TRIED_CONTEXTS = 3
# Spans of the context that tools keep beside the answers.
_NOT_ANSWERS = re.compile(r"(^|[._])(tokens|candidates|predictions?|plausible|drafts|aliases)([._]|$)")
_NAMES_A_SPAN = re.compile("|".join([*OFFSET_KEYS, ".*(ans|span|char|word|token|byte).*"]))
# What a row is worth as evidence: its text is at its offset, its bare span is whole words, or its text is somewhere.
_EXACT, _WHOLE_WORDS, _SOMEWHERE = 1.0, 0.9, 0.6
_NAME_BONUS, _BARE_OFFSETS_BONUS = 0.45, 0.05
_LONG_PENALTY = 0.1  # beside a long answer there is a short one


@dataclass(frozen=True)
class Trial:
    """How well some settings read the records."""

    columns: dict[str, str]
    offset_unit: str
    evidence: list[float]  # of each row that has answers
    answers: list[tuple[str, str]]  # a context, and an answer's text
    has_offsets: bool

    @property
    def share(self) -> float:
        """Of the rows with answers, those in whose context one lies."""
        return sum(map(bool, self.evidence)) / max(len(self.evidence), 1)

    @property
    def score(self) -> float:
        return sum(self.evidence) / max(len(self.evidence), 1)


def columns_of(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(path for record in records for path in field_paths(record)))


def text_columns(role: str, records: list[Record]) -> list[str]:
    """Those with a name that suits the role, and text in them. Of a list, the first item is meant."""
    named = (column.replace("*", "0") for column in likely_columns(role, columns_of(records)))
    paths = (path for column in named for path in (column, f"{column}.0"))
    return [path for path in paths if any(isinstance(lookup(record, path), str | bytes) for record in records)]


def id_column(records: list[Record]) -> str | None:
    return next((column for column in likely_columns("id", columns_of(records)) if "*" not in column), None)


def longest_texts(records: list[Record]) -> list[str]:
    """The columns of text, the one with most of it first."""
    paths = (column.replace("*", "0") for column in columns_of(records))
    sizes = {path: sum(len(v) for r in records if isinstance(v := lookup(r, path), str)) for path in paths}
    return sorted(filter(sizes.get, sizes), key=lambda path: -sizes[path])


def answer_trials(records: list[Record], question: str, contexts: list[str]) -> list[Trial]:
    """The best way to read each column that may hold answers, the most convincing first."""
    columns = columns_of(records)
    likely = likely_columns("answers", columns)
    named = [column for column in likely if re.search("answer|annotation|span|label|gold|target", column.lower())]
    offsets, ranked = list(_offset_columns([each for each in columns if not _NOT_ANSWERS.search(each)])), []
    for context, answers in product(contexts[:_TRIED_CONTEXTS], dict.fromkeys([*likely, *columns, None])):
        if answers in (context, question) or _NOT_ANSWERS.search(answers or ""):
            continue
        roles = {"question": question, "context": context} | ({"answers": answers} if answers else {})
        # Offsets without a text prove little, so their names must say what they are: `start_page` does not.
        tried = (
            [{}, *offsets]
            if answers
            else [own for own in offsets if _NAMES_A_SPAN.fullmatch(last_name(own["answer_start"]))]
        )
        if not tried:
            continue
        best = _best_trial(records, roles, tried)
        if answers in named:
            ranked.append((best.score + _NAME_BONUS - _LONG_PENALTY * ("long" in (answers or "")), best))
        elif best.has_offsets and best.share > 0.5 and best.score > _SOMEWHERE:  # a title lies in its context too
            ranked.append((best.score + (0 if answers else _BARE_OFFSETS_BONUS), best))
    ranked.sort(key=lambda each: (each[1].share <= 0.5, -round(each[0], 2)))
    return [trial for _, trial in ranked]


def _offset_columns(columns: list[str]) -> Iterator[dict[str, str]]:
    """Each column of starts, with that of its ends if there is one."""
    by_name = {column.lower(): column for column in columns}
    for column in columns:
        if last_name(column) in OFFSET_KEYS or re.search("start|begin", last_name(column)):
            end = by_name.get(re.sub("start|begin", "end", column.lower()))
            yield {"answer_start": column} | ({"answer_end": end} if end else {})


def _best_trial(records: list[Record], roles: dict[str, str], offsets: list[dict[str, str]]) -> Trial:
    best = _try(records, roles | offsets[0], "characters")
    has_own_offsets = best.has_offsets and "answers" in roles and best.score >= _EXACT
    for own in offsets[:1] if has_own_offsets or ("answers" in roles and not best.evidence) else offsets:
        for unit in get_args(OffsetUnit):
            trial = _try(records, roles | own, unit)
            best = trial if trial.score > best.score else best
            if not trial.has_offsets or best.score >= _EXACT:
                break
    return best


def _try(records: list[Record], columns: dict[str, str], unit: str) -> Trial:
    roles = Roles.of(Input(columns=Columns(**columns)), False)
    evidence, answers, has_offsets, context = [], [], False, Context("")
    for record in records:
        row, text = roles.read(record)
        if row.problem or not text:
            continue
        context = context if context.text == text else Context(text)
        try:
            given = parse_answers(row.answers, row.starts, row.ends, text)
        except UnreadableError:
            evidence.append(0.0)
            continue
        if given:
            evidence.append(_evidence(given[0], context, unit, row.answers, columns))
            answers.append((text, given[0].text or text[given[0].start : given[0].end]))
            has_offsets |= given[0].start is not None
    return Trial(columns, unit, evidence, answers, has_offsets)


def _evidence(answer: GivenAnswer, context: Context, unit: str, cell: Any, columns: dict[str, str]) -> float:
    text, _, start, end, *_ = place(answer, context, unit, repair=False)
    if start is None or end is None:
        # A rating or a class occurs in many a text.
        is_code = len(answer.text) < 3 and (answer.text.isdigit() or isinstance(cell, int | float))
        return _SOMEWHERE * (bool(answer.text) and not is_code and answer.text.strip() in context.text)
    if answer.text:
        return _EXACT
    # Any two numbers give whole words if they count words, so that is for their names to say.
    names = f"{cell} {columns.get('answer_start', '')}".lower()
    if (unit == "words") != bool(re.search("token|word", names)):
        return 0.0
    return _WHOLE_WORDS * (text == text.strip() and not any(is_inside_word(context.text, at) for at in (start, end)))

"""What models put round a quote: JSON, Markdown, the numbers of a list, tags and lead-ins."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from chunker.answers.quotes import QUOTATION_MARKS

_CODE_FENCE = re.compile(r"```\w*")
_TAG = re.compile(r"</?\w{1,20}>")
_BULLET = re.compile(r"\A[-*+•>] +")
_LIST_ITEM = re.compile(r"[\s>*_]{0,8}(?:[-*+•]|(?P<number>\d{1,2}[.)]|[a-z]\)))[*_]{0,2}\s")
_HEADING = re.compile(r"(?i)\W{0,8}(\w+ )?(answer|quote|explanation|note|source)s?\W*")

_JSON_START = re.compile(r'(?m)(?:^|(?<=:))[ \t`]{0,8}(?:json ?)?(?=[{\[]|"[^\n\\]{0,2000}\\)')
_JSON_END = re.compile(r"[ \t`.\r]*(\n|\Z)")
_JSON_TRIES = 3
_JSON_CLOSERS = ("", '"}', '"]', '"]}', '"}]', '"}]}')  # for a reply that was cut off
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_QUOTE_KEY = re.compile(r"(?i)(\w*_)?(quote|answer|text|span|excerpt|evidence|citation)s?(_text)?")

# `says` is the lead-in, and `mark` the sign that sets off the quote from it.
_QUOTED = rf"(?P<quote>(?P<mark>[{QUOTATION_MARKS}]).*[{QUOTATION_MARKS}][*.]*)"
_LEAD_INS = (
    re.compile(r"(?s)(?P<says>(?:[^\s:：]{1,30} ){0,11}[^\s:：]{1,30} ?(?P<mark>：|:(?!\d)))(?P<quote>.+)"),
    re.compile(rf"(?s)(?P<says>(?:\S{{1,30}} ){{1,11}}(?:is|are|was|were|says|states|reads|that),? )\**{_QUOTED}"),
    re.compile(rf"(?s)(?P<says>)[-*> ]{{0,4}}{_QUOTED} [(\[][^\n]{{1,60}}"),  # before a source, such as (Section 3)
)
_USUAL_LEAD_IN = re.compile(
    r"""(?ix) \W{0,8} (?:
          (?:yes|no) [*_]{0,2} [,.!]
        | (?:according\ to|based\ on)\ the\ (?:\w+\ )? (?:passage|text|document) ,
        | (?:the\ )? (?:\w+\ )? (?:answer|quote)\ is :?
        | the\ (?:passage|text|document)\ (?:says|states) (?:\ that|[:,])?
    ) [*_]{0,2} \s"""
)
_ABOUT_QUOTING = re.compile(r"(?i)\b(a|answers?|quotes?|passage|antwort|réponse|respuesta|ответ)\W*\Z|答案|回答|引用")
_NEGATION = re.compile(r"(?i)\b(no|not|cannot)\s|n['’]t\b")
_MOST_LEAD_INS = 2  # as in "Answer: The passage says: ..."


class Undressed(NamedTuple):
    """A line without some of its dress. What was taken off might have been the beginning of a quote."""

    quote: str
    lead_in: str = ""  # unless it is plainly the model's own
    mark: str = ""  # the colon or quotation mark after that


def undressed(line: str, lead_ins: int = _MOST_LEAD_INS) -> Iterator[Undressed]:
    """Yield the line without a bullet, and then each shorter text that may be the quote in it."""
    line = _BULLET.sub("", line, 1)
    yield Undressed(line)
    line, tags = _TAG.subn(" ", line)
    if number := list_number(line):
        line = line.partition(number)[2]
    line = line.strip()
    if tags or number:
        yield Undressed(line)
    if not lead_ins:
        return
    if usual := _USUAL_LEAD_IN.match(line):
        yield from undressed(line[usual.end() :], lead_ins - 1)
    for match in filter(None, (pattern.fullmatch(line) for pattern in _LEAD_INS)):
        if _ABOUT_QUOTING.search(match["says"]) and not _NEGATION.search(match["says"]):
            yield from undressed(match["quote"], lead_ins - 1)
        elif not _NEGATION.search(match["says"]):
            yield Undressed(match["quote"], match["says"], match["mark"])


def list_number(line: str) -> str:
    """Return the "1." or "a)" with which a line begins, if any."""
    item = _LIST_ITEM.match(line)
    return (item and item["number"]) or ""


def is_list_item(line: str) -> bool:
    return _LIST_ITEM.match(line) is not None


def is_heading(line: str) -> bool:
    return _HEADING.fullmatch(line) is not None


def lines_of(text: str) -> list[str]:
    """Return the lines that are neither blank nor the fence of a block of code."""
    lines = filter(None, map(str.strip, text.splitlines()))
    return [line for line in lines if not _CODE_FENCE.fullmatch(line)]


def json_texts(reply: str, passage: str, is_cut_off: bool) -> list[str] | None:
    """Return the texts in the JSON value that a reply holds, or None if it has none but a quoted one."""
    if not any(map(reply.__contains__, "{[\\")):
        return None
    for start in islice(_JSON_START.finditer(reply), _JSON_TRIES):
        for closer in _JSON_CLOSERS if is_cut_off else ("",):
            closed = reply + closer
            try:
                value, end = _JSON.raw_decode(closed, start.end())
                written = closed[start.end() : end]
                # Beside other lines, a value such as [1] or [ ] is a remark or a quote.
                is_own = written not in passage if '"' in written else len(lines_of(reply)) == 1
                if is_own and _JSON_END.match(closed, end):
                    return list(_texts_in(value))
            except (ValueError, RecursionError):
                continue
    return None


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        quotes = [inner for key, inner in value.items() if _QUOTE_KEY.fullmatch(key[:100])]
        yield from _texts_in(quotes or list(value.values()))
    elif isinstance(value, list):
        for inner in value:
            yield from _texts_in(inner)
    elif value:
        yield "Yes" if value is True else str(value)

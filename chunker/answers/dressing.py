"""What models put round a quote: JSON, Markdown, the numbers of a list, tags and lead-ins."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from chunker.answers.quotes import QUOTATION_MARKS

_CODE_FENCE = re.compile(r"```\w*")
_TAG = re.compile(r"</?\w{1,20}>|\\boxed\{|\[\d{1,2}\]\.?\Z")
_BULLET = re.compile(r"\A[-*+•>] +")
_LIST_ITEM = re.compile(r"[\s>*_]{0,8}(?:[-*+•]|(?P<number>\d{1,2}[.)]|[a-z]\)))[*_]{0,2}\s")
_HEADING = re.compile(r"(?i)\W{0,8}(?!no )(\w+ )?(answer|quote|explanation|note|source)s?\W*")
_BOLD_TITLE = re.compile(r"(\*\*|__)(\S{1,30} ){0,5}\S{0,30}\w\1")
_ONE_QUOTE = "(?:" + "|".join(f"{left}[^{left}{right}]+{right}" for left, right in ('""', "“”", "''")) + ")"
_QUOTE_IN_ROW = re.compile(_ONE_QUOTE)
_ROW_OF_QUOTES = re.compile(rf"[-*\[ ]{{0,3}}{_ONE_QUOTE}(?:[,;]? (?:and )?{_ONE_QUOTE})+[\].]?")
_LONGEST_ROW = 20_000  # characters

_JSON_START = re.compile(r'(?m)(?:^|(?<=:))[ \t`]{0,8}(?:json ?)?(?=[{\[])|\A(?="[^\n\\]*\\)')
_LINE_END = re.compile(r"[ \t`.\r]*(\n|\Z)")
_JSON_TRIES = 3
_JSON_CLOSERS = ("", '"}', '"]', '"]}', '"}]', '"}]}')  # for a reply that was cut off
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_ANSWER_KEY = re.compile(r"(?i)(final_)?answer")
_HAS_ANSWER_KEY = re.compile(r"(?i)has_answer|(is_)?answerable|found")
_QUOTE_KEY = re.compile(r"(?i)(\w*_)?(quote|answer|text|span|excerpt|evidence|citation)s?(_text)?")

# `says` is the lead-in, and `mark` the sign that sets off the quote from it.
_MARK = f"[{QUOTATION_MARKS}]"
_QUOTED = rf"(?P<quote>(?P<mark>{_MARK}).*{_MARK}[*.]*)"
_LEAD_INS = (
    re.compile(r"(?s)(?P<says>(?:[^\s:：]{1,30} ){0,19}[^\s:：]{1,30} ?(?P<mark>：|:(?!\d)))(?P<quote>.+)"),
    re.compile(rf"(?s)(?P<says>(?:\S{{1,30}} ){{1,19}}(?:is|are|was|were|says|states|reads|that),? )\**{_QUOTED}"),
    # A quote before its source or a remark, as in "A" (Section 3), or "A." This shows it.
    re.compile(rf"(?P<says>)\**(?P<quote>(?P<mark>{_MARK})[^{QUOTATION_MARKS}]+{_MARK})[*.,]* [-–—(\[A-Z].*"),
)
_USUAL_LEAD_IN = re.compile(
    r"""(?ix) \W{0,8} (?:
          (?:yes|no) [*_]{0,2} [,.!] (?!\ (?:it|they|he|she|there)\ \w+(?:\ not)?\W*\Z)
        | (?:according\ to|based\ on)\ the\ (?:\w+\ )? (?:passage|text|document) ,
        | (?:the\ )? (?:\w+\ )? (?:answer|quote)\ is :? (?!\ (?:not|unknown|unclear)\b)
        | the\ (?:passage|text|document)\ (?:says|states) (?:\ that|[:,])?
    ) [*_]{0,2} \s | 根据\w{1,6}[，,]"""
)
_ABOUT_QUOTING = re.compile(
    r"(?i)(\Aa|\b(answers?|quotes?|passage|antwort|réponse|respuesta|ответ))\W*\Z|答案|回答|引用"
)
_ABOUT_SOURCE = re.compile(r"(?i)\W*(source|section|reference|heading|location|note|explanation|reason(ing)?)s?\W*")
_DENIAL = re.compile(
    r"(?i)(\b(no|not|cannot)|n['’]t) (\w+ ){0,2}"
    r"(mention|say|state|specif|contain|answer|f(ou|i)nd|provid|address|inform)"
)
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
        remarks = line[: match.start("quote")] + line[match.end("quote") :]
        if _DENIAL.search(remarks) or _ABOUT_SOURCE.fullmatch(match["says"]):
            continue
        if _ABOUT_QUOTING.search(match["says"]):
            yield from undressed(match["quote"], lead_ins - 1)
        else:
            yield Undressed(match["quote"], match["says"], match["mark"])


def list_number(line: str) -> str:
    """Return the "1." or "a)" with which a line begins, if any."""
    item = _LIST_ITEM.match(line)
    return (item and item["number"]) or ""


def is_list_item(line: str) -> bool:
    return _LIST_ITEM.match(line) is not None


def is_heading(line: str) -> bool:
    return _HEADING.fullmatch(line) is not None


def is_bold_title(line: str) -> bool:
    return _BOLD_TITLE.fullmatch(line) is not None and line[2].isupper()


def lines_of(text: str) -> list[str]:
    """Return the lines that are neither blank nor the fence of a block of code."""
    lines = filter(None, map(str.strip, text.splitlines()))
    return [line for line in lines if not _CODE_FENCE.fullmatch(line)]


def quotes_in_a_row(line: str) -> list[str]:
    """Return the quotes of a line such as "A" and "B", or ['A', 'B']. For any other line there are none."""
    if len(line) > _LONGEST_ROW or not _ROW_OF_QUOTES.fullmatch(line):
        return []
    return [f'"{each[0][1:-1]}"' for each in _QUOTE_IN_ROW.finditer(line)]


def json_texts(reply: str, passage: str, is_cut_off: bool, is_no_answer: Callable[[str], bool]) -> list[str] | None:
    """Return the texts in a reply's JSON values, or None if it has no value but such as the passage has too."""
    if not any(map(reply.__contains__, "{[\\")):
        return None
    values = []
    at = 0
    mistakes = 0
    is_one_line = len(lines_of(reply)) == 1
    while mistakes < _JSON_TRIES and (start := _JSON_START.search(reply, at)):
        value, written = _json_at(reply, start.end(), is_cut_off)
        at = start.end() + max(len(written), 1)
        is_own = written not in passage if '"' in written else written and is_one_line
        # With more on its line, only an object is sure to be JSON. [1] is a citation.
        if is_own and (isinstance(value, dict) or _LINE_END.match(reply, min(at, len(reply)))):
            values.append(value)
        else:
            mistakes += 1
    try:
        return list(_texts_in(values, is_no_answer)) if values else None
    except RecursionError:
        return None


def _json_at(reply: str, start: int, is_cut_off: bool) -> tuple[Any, str]:
    """Return the value that begins at a position, and how it is written. That is empty if there is none."""
    for closer in _JSON_CLOSERS if is_cut_off else ("",):
        with suppress(ValueError, RecursionError):
            closed = reply + closer
            value, end = _JSON.raw_decode(closed, start)
            return value, closed[start:end]
    return None, ""


def _denies_answer(key: str, value: Any, is_no_answer: Callable[[str], bool]) -> bool:
    if _ANSWER_KEY.fullmatch(key):  # false is an answer to a question of yes or no
        return value is None or (isinstance(value, str) and is_no_answer(value))
    return value is False and _HAS_ANSWER_KEY.fullmatch(key) is not None


def _texts_in(value: Any, is_no_answer: Callable[[str], bool]) -> Iterator[str]:
    if isinstance(value, dict):
        if any(_denies_answer(key, inner, is_no_answer) for key, inner in value.items()):
            return
        value = [inner for key, inner in value.items() if _QUOTE_KEY.fullmatch(key[:100])] or list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _texts_in(inner, is_no_answer)
    elif value:
        yield "Yes" if value is True else str(value)

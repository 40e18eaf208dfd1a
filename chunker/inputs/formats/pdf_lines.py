"""From the lines of a PDF's pages to running text, without the breaks that printing made."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from statistics import median_low

from chunker.inputs.formats.pdf_heads import Body
from chunker.inputs.pages import PAGE_END
from chunker.text import UNSPACED

BREAK = "\ufffe"  # what pdfium gives for "-" at the end of a line
_SOFT_BREAK = "\uffff"  # stands for any other hyphen there
_BREAKS = (BREAK, _SOFT_BREAK)
_OTHER_END_HYPHEN = re.compile(r"[\xad\u2010](?<=\w.)[^\S\n]*$", re.MULTILINE)
_UNWANTED = re.compile(r"[\x00-\t\x0b-\x1f\x7f-\xa0\xad\u200b\u200e\u200f\u202a-\u202e\ufb00-\ufdff\ufe70-\ufeff]")
_LIST_MARK = re.compile(r"[•◦▪‣·●○■\uf0b7]|([-–*]|\(?(\d{1,3}|[a-zA-Z]|[ivx]{2,5})[.)]|\d+(\.\d+)+\.?(?= [A-Z])) ")
_WIDE = re.compile(f"{UNSPACED.pattern}|[\u3000-\u303f\uff01-\uff60]")
_PARAGRAPH_END = re.compile(r"[.!?:;。]\W?\n|\n\Z")
_NO_WORD = re.compile(r"\W")
_PUNCTUATION = ".,;:!?()[]\"'“”‘’„«»"
_CHARACTERS_TO_A_BREAK = 1000  # with more breaks than this, they cannot all be those of compounds
_PREFIXES = ("non", "self", "semi")


def joined(bodies: list[Body]) -> str:
    """Join the lines of paragraphs and the halves of words, and end each page with a form feed."""
    pages = [_cleaned(body.lines) for body in bodies]
    wrapped = [_wrapped_widths(lines) for lines in pages]
    usual_width = median_low([width for widths in wrapped for width in widths] or [float("inf")])
    next_firsts = [lines[0] if lines else "" for lines in pages[1:]]
    texts = []
    for lines, widths, next_first in zip(pages, wrapped, [*next_firsts, ""], strict=True):
        width = median_low(widths) if len(widths) > 5 else usual_width
        text = "".join([_ended(line, following, width) for line, following in pairwise([*lines, next_first])])
        # Some tokenizers delete a form feed, and would join the words around it.
        texts.append(text if text.endswith((" ", "\n", *_BREAKS)) else f"{text} ")
    return _with_whole_words(PAGE_END.join([*_with_running_lines(texts, bodies), ""]))


def _with_running_lines(texts: list[str], bodies: list[Body]) -> Iterator[str]:
    """Put heads at a page's first break between paragraphs, and feet at its last, or else on a later page."""
    waiting: list[str] = []
    starts_paragraph = True
    for text, body in zip(texts, bodies, strict=True):
        waiting += body.heads
        if (waiting or body.feet) and not text.isspace():
            breaks = [match.end() for match in _PARAGRAPH_END.finditer(text)]
            if starts_paragraph:
                breaks.insert(0, 0)
            if breaks:
                first = breaks[0]
                last = breaks[-1]
                text = text[:first] + _as_text(waiting) + text[first:last] + _as_text(body.feet) + text[last:]
            waiting = [] if breaks else waiting + body.feet
        starts_paragraph = text.endswith("\n") or text.isspace()
        yield text


def _as_text(lines: list[str]) -> str:
    return "".join(re.sub(f"[{BREAK}{_SOFT_BREAK}]", "-", line) + "\n" for line in _cleaned(lines))


def _cleaned(lines: list[str]) -> list[str]:
    """Spell out ligatures and the joined forms of Arabic, and remove what is invisible."""
    text = "\n".join(lines).replace("\r\n", "\n").replace(_SOFT_BREAK, "")
    if "\xad" in text or "\u2010" in text:
        text = _OTHER_END_HYPHEN.sub(_SOFT_BREAK, text)
    return list(filter(None, map(str.strip, _UNWANTED.sub(_replacement, text).split("\n"))))


def _replacement(match: re.Match[str]) -> str:
    if match[0].isprintable():
        return unicodedata.normalize("NFKC", match[0])
    return " " if match[0].isspace() else ""


def _width(line: str) -> float:
    """Estimate a line's width in small letters. Capitals are wider, and a Chinese character is as wide as two."""
    return (len(line) + len(line.encode())) * (0.675 if line.isupper() and line[0] < "\u2e80" else 0.5)


def _wrapped_widths(lines: list[str]) -> list[float]:
    """Return the widths of the lines that seem to end inside a sentence."""
    pairs = pairwise(lines)
    widths = [
        _width(line) for line, rest in pairs if rest[0].isalpha() and not rest[0].isupper() and line[-1].isalpha()
    ]
    return [width for width in widths if width > 24]


def _ended(line: str, following: str, full_width: float) -> str:
    """Add what stands between a line and the next: a line end, a space, or nothing."""
    last = line[-1]
    if last in _BREAKS:
        return line if following else line[:-1] + "-\n"
    if not following or not _is_wrapped(line, following, full_width):
        return line + "\n"
    if last in "-–—/" and line[-2:-1] not in " -":
        return line
    return line if last > "\x7f" and _WIDE.match(last) and _WIDE.match(following) else line + " "


def _is_wrapped(line: str, following: str, full_width: float) -> bool:
    """Tell whether a line ends only because the next word had no room."""
    last = line[-1]
    filled = (_width(line) + following[:15].find(" ")) / full_width
    if filled < 0.45:
        return False
    if _LIST_MARK.match(following):
        return filled > 0.9 and (last.islower() or last == ",") and not line.endswith((" and", " or"))
    if last.isdigit() and following[-1].isdigit():  # rows of a table, or of contents
        return False
    may_be_heading = following[-1] not in ".。" and len(following) < 0.7 * len(line)
    if last in ".:。":
        return filled > 0.9 and not may_be_heading
    return following[0].islower() or (filled > 0.8 and not (last.isdigit() and may_be_heading))


def _with_whole_words(text: str) -> str:
    """Join broken words. A hyphen stays if the rest of the document shows that it belongs there."""
    marks = [mark for mark in _BREAKS if mark in text]
    if not marks:
        return text
    for mark in marks:  # a word that is split over two pages belongs to the first
        text = re.sub(rf"{mark}\f(\S{{1,40}})(\s?)", lambda match: f"{match[0][0]}{match[1]}{match[2] or ' '}\f", text)
    words = {token.lower().strip(_PUNCTUATION) for token in set(text.replace("\u2010", "-").split())}
    for parts in [word.split("-") for word in words if "-" in word]:
        words.update(parts, map("-".join, pairwise(parts)))
    # Browsers hyphenate with a sign of their own, so each sign is judged by itself.
    for mark in marks:
        pieces = text.split(mark)
        halves = [(_word_at(before[:-40:-1])[::-1], _word_at(after)) for before, after in pairwise(pieces)]
        shown_whole = sum((left + right).lower() in words for left, right in halves)
        hyphenates = shown_whole > len(halves) / 5 or len(text) / len(pieces) < _CHARACTERS_TO_A_BREAK
        hyphens = ["-" if _has_hyphen(left, right, words, hyphenates) else "" for left, right in halves]
        text = "".join(piece + hyphen for piece, hyphen in zip(pieces, [*hyphens, ""], strict=True))
    return text


def _word_at(text: str) -> str:
    return _NO_WORD.split(text[:40], 1)[0]


def _has_hyphen(left: str, right: str, words: set[str], hyphenates: bool) -> bool:
    """Tell whether two halves are a compound, given the document's words and whether it breaks plain words."""
    if f"{left}-{right}".lower() in words:
        return True
    if (left + right).lower() in words:
        return False
    if not hyphenates or len(left) < 2 or not (left + right).isalpha() or (left.islower() and right[:1].isupper()):
        return True
    return left.lower() in _PREFIXES or (min(len(left), len(right)) > 3 and {left.lower(), right.lower()} <= words)

"""Text files: one that is a document, and one with a question on each line."""

import re
from collections.abc import Iterable, Iterator

from chunker.config.schema import Input
from chunker.inputs.fields import Numbered
from chunker.inputs.files import MAX_ROW_BYTES, TEXT_TOO_LONG, BadDocumentError, FileNotes, InputFile, Part, encoding_of
from chunker.inputs.formats.file_kinds import check_kind
from chunker.inputs.rows import Roles
from chunker.text import quote

# Such as 1. or 1) or (a) or Q1: or a bullet. U+F0B7 is the bullet of Word's symbol font.
_LIST_MARK = re.compile(
    r"(\(?(\d{1,3}(\.\d{1,3})*|[a-z]|[ivx]{1,5})[.)]|[A-Z]\)|[-–—*+]( \[[ x]\])?)\s+"
    r"|(Q\d{0,3}[.:)]|Question \d{1,3}[.:)]|\d{1,3} [-–](?!\s*\d))\s+"
    r"|\d{1,2}(\.\d{1,2})+\s+(?=[A-Z][a-z])|\[[ x]?\]\s+"
    r"|\d{1,3}[.)](?=[^\W\d])|\d{1,3}[、．）](?!\d)\s*|[•◦▪‣·●○■\uf0b7]\s*"
)
_BOLD = re.compile(r"\*\*([^*]+)\*\*")
_COLONS = (":", "：")


def document(file: InputFile, settings: Input, notes: FileNotes) -> str:
    with file.open() as stream:
        data = stream.read(MAX_ROW_BYTES + 1)
    if len(data) > MAX_ROW_BYTES:
        raise BadDocumentError(TEXT_TOO_LONG)
    check_kind(data, "text")
    notes.encoding = settings.encoding or encoding_of([data])
    return data.decode(notes.encoding)


def questions(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    """Yield the questions without their numbers or bullets. Headings and comments go into the notes."""
    with part.file.open_text(settings.encoding, notes) as stream:
        lines = _whole_lines(stream)
    asked = [line for line in lines.values() if not _is_comment(line)]
    has_headings = not all(line.endswith(_COLONS) for line in asked)  # or else they are fields, such as "Tenant:"
    for number, line in lines.items():
        mark = _LIST_MARK.match(line)
        is_heading = has_headings and not mark and line.endswith(_COLONS)
        is_title = lines.get(number + 1, "").startswith("===") and not line.endswith("?")
        if is_heading or is_title or _is_comment(line):
            notes.skipped_lines.append(f"line {number}: {quote(line)}")
        else:
            yield number, {settings.columns.question: line[mark.end() :] if mark else line}


def _whole_lines(stream: Iterable[str]) -> dict[int, str]:
    """Return the lines that have text, by their numbers. An indented line may continue an unfinished item of a list."""
    lines: dict[int, str] = {}
    unfinished = None
    for number, written in enumerate(stream, 1):
        line = _BOLD.sub(r"\1", written).strip()
        if unfinished and line and written[0].isspace() and not (_LIST_MARK.match(line) or _is_comment(line)):
            number = unfinished
            line = f"{lines[number]} {line}"
        if line:
            lines[number] = line
        unfinished = number if _LIST_MARK.match(line) and not line.endswith((*_COLONS, "?", "？", ".")) else None
    return lines


def _is_comment(line: str) -> bool:
    """Tell whether a line is a comment, a line of dashes, or a list's number with nothing after it."""
    return line.startswith(("#", "//")) or not any(map(str.isalnum, line)) or bool(_LIST_MARK.fullmatch(f"{line} "))

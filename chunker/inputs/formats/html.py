"""The text that a web page shows. Nothing that it refers to is loaded."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass, field

from chunker.config.schema import Input
from chunker.inputs.files import UTF_8, BadDocumentError, FileNotes, InputFile, encoding_of
from chunker.inputs.formats.file_kinds import checked_bytes

MAX_BYTES = 128 << 20
_LONGEST_CELL = 400  # a longer one with several lines lays out a page, and is no table's value

_UNSEEN = re.compile("title|script|style|template|del|s|strike|iframe|noembed|noframes|datalist|rp|rt|ix:header")
_UNSEEN_STYLE = re.compile(r"(?i)(?<![\w-])(display\s*:\s*none|text-decoration(-line)?\s*:[^;]*line-through)")
_PARAGRAPHS = re.compile("p|h[1-6]|pre|blockquote|table|[uod]l|hr|section|article|aside|header|footer|nav|main|figure")
_LINES = re.compile("div|li|dt|dd|tr|center|address|(fig)?caption|form|fieldset|legend|details|summary|option|textarea")
_DECLARED = re.compile(rb"""(?i)<(?:meta\s[^<>]*charset|\?xml\s[^<>]*encoding)\s*=\s*["']?([\w-]+)""")
# Browsers take these names for larger encodings, and pages rely on that.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
_SPACES = re.compile(r"[ \t\r\n\f\xa0]+")
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\ufeff]")


def document(file: InputFile, settings: Input, notes: FileNotes) -> str:
    from lxml import etree

    data = checked_bytes(file, "html", MAX_BYTES)
    notes.encoding = _encoding(data, settings)
    source = data.decode(notes.encoding).replace("\0", "")
    # With a target no tree is built, whose limit on depth would drop the rest of the page.
    parser = etree.HTMLParser(target=_Page(), encoding=UTF_8, huge_tree=True)
    text = tidied(etree.fromstring(source.encode(), parser))
    if not text:
        raise BadDocumentError("it has no text. If a browser shows some, print the page to a PDF")
    return text


def _encoding(data: bytes, settings: Input) -> str:
    if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return encoding_of([data])
    is_utf_8 = not data.isascii() and data.decode(errors="ignore").encode() == data
    if is_utf_8 and b"\0" not in data:  # an editor saves a page as UTF-8, and leaves its declaration as it was
        return UTF_8
    if settings.encoding:
        return settings.encoding
    declared = _DECLARED.search(data, 0, 1 << 16)
    if declared:
        with suppress(LookupError, UnicodeError):  # then the page was saved in another one
            name = codecs.lookup(declared[1].decode()).name
            name = _SUPERSETS.get(name, name)
            if "<" in data.decode(name):
                return name
    return encoding_of([data])


@dataclass
class _Element:
    """An element whose end has not come yet. It shares its parent's lists, unless it is a cell or a row."""

    pieces: list[str] = field(default_factory=list)
    cells: list[str] | None = None
    is_seen: bool = True
    keeps_lines: bool = False


class _Page:
    """Collects text while lxml parses."""

    def __init__(self) -> None:
        self._open = [_Element()]
        self._hidden_selectors: set[str] = set()

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        parent = self._open[-1]
        style = attributes.get("style", "")
        is_hidden = attributes.get("hidden", "until-found") != "until-found"
        if self._hidden_selectors and "display" not in style:
            selectors = [f"#{attributes.get('id')}", *(f".{name}" for name in attributes.get("class", "").split())]
            is_hidden |= any({each, tag + each} & self._hidden_selectors for each in selectors)
        is_seen = parent.is_seen and not (is_hidden or _UNSEEN.fullmatch(tag) or _UNSEEN_STYLE.search(style))
        is_seen |= tag in ("html", "body", "style")  # some pages hide all until a script has run
        keeps_lines = parent.keeps_lines or tag == "pre" or bool(re.search(r"white-space\s*:\s*pre", style))
        pieces = [] if tag in ("td", "th", "style") else parent.pieces
        cells = [] if tag == "tr" else parent.cells
        self._open.append(_Element(pieces, cells, is_seen, keeps_lines))
        if is_seen:
            _end_line(pieces, tag)

    def data(self, text: str) -> None:
        element = self._open[-1]
        if not element.is_seen:
            return
        if not element.keeps_lines:
            text = _SPACES.sub(" ", text)
            if not element.pieces or element.pieces[-1].endswith((" ", "\n")):
                text = text.lstrip(" ")
        if text:
            element.pieces.append(text)

    def end(self, tag: str) -> None:
        element = self._open.pop()
        if not element.is_seen:
            return
        if tag == "style":
            self._hidden_selectors |= _hidden_selectors("".join(element.pieces))
        elif tag in ("td", "th"):
            cells = self._open[-1].pieces if element.cells is None else element.cells
            cells.append("".join(element.pieces) + "\n")
        elif tag == "tr" and element.cells:
            element.pieces.extend(row_text(element.cells).splitlines(keepends=True))
        elif tag == "br":
            element.pieces.append("\n")
        _end_line(element.pieces, tag)

    def close(self) -> str:
        return "".join(self._open[0].pieces)


def _hidden_selectors(sheet: str) -> set[str]:
    """Return the selectors, such as ".note", that a style sheet always hides and none of its rules may show."""
    hidden: set[str] = set()
    shown: set[str] = set()
    depth = 0  # above 0 within a condition, such as @media print
    for rule in re.sub(r"(?s)/\*.*?(\*/|$)|<!--", "", sheet).split("}"):
        *heads, style = rule.split("{")
        if heads and not depth and len(heads) == 1 and _UNSEEN_STYLE.search(style):
            hidden.update(map(str.strip, heads[0].split(",")))
        elif heads and "display" in style:
            shown.update(re.findall(r"[.#][\w-]+", heads[-1]))
        depth += len(heads) - 1
    return {selector for selector in hidden if shown.isdisjoint(re.findall(r"[.#][\w-]+", selector))}


def _end_line(pieces: list[str], tag: str) -> None:
    if _PARAGRAPHS.fullmatch(tag):
        pieces.append("\n\n")
    elif _LINES.fullmatch(tag) and pieces and not pieces[-1].endswith("\n"):
        pieces.append("\n")


def row_text(cells: list[str]) -> str:
    """Put a table's row on one line, with tabs between its cells. Cells that lay out a page follow each other."""
    if any(_lays_out_page(cell.strip(), len(cells)) for cell in cells):
        return "\n\n".join(cells) + "\n\n"
    line = "\t".join(" ".join(cell.split()) for cell in cells)
    return f"{line}\n" if line.strip() else ""


def _lays_out_page(cell: str, cells_in_row: int) -> bool:
    holds_table = re.search(r"\t[^\t\n]*\n[^\t\n]*\t", cell)
    return "\n" in cell and bool(cells_in_row == 1 or len(cell) > _LONGEST_CELL or holds_table)


def tidied(text: str) -> str:
    """Remove control characters, form feeds, spaces at the ends of lines, and all but one blank line in a row."""
    lines = _CONTROLS.sub("", text).splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines))).strip()

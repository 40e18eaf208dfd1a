"""The text of a DOCX, as Word shows it once all changes are accepted."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from chunker.config.schema import Input
from chunker.inputs.files import BadDocumentError, FileNotes, InputFile
from chunker.inputs.formats.file_kinds import LOCKED, checked_bytes, damaged
from chunker.inputs.formats.html import row_text, tidied
from chunker.inputs.formats.pdf_heads import PAGE_NUMBER

MAX_BYTES = 512 << 20
MAX_XML_BYTES = 128 << 20
MAX_UNPACKED_BYTES = 2 << 30

_UNSEEN = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr"}
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "den": "/", "sup": "^"}


def document(file: InputFile, settings: Input, notes: FileNotes) -> str:
    data = checked_bytes(file, "docx", MAX_BYTES)
    if not data.startswith(b"PK"):
        raise BadDocumentError("it is not a Word file. If it is plain text, rename it to end in .txt")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            text = tidied("\n\n".join(_texts(_Package(archive))))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError):
        raise damaged("it cannot be unpacked") from None
    except SyntaxError:  # lxml's errors are of this kind
        raise damaged("its XML is not valid") from None
    if not text:
        raise BadDocumentError("it has no text. If it holds scans, save it as .pdf and add text by OCR")
    return text


class _Package:
    """The XML files in a DOCX. Pictures are never unpacked."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._room = MAX_XML_BYTES
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BadDocumentError(f"it unpacks beyond the limit of {MAX_UNPACKED_BYTES >> 30} GiB. Split it")
        if "_rels/.rels" not in archive.namelist():
            raise BadDocumentError("it seems to be a zip archive, and no Word file. Unpack it")

    def parse(self, name: str) -> Any:
        from lxml import etree

        entry = self._archive.getinfo(name)
        self._room -= entry.file_size
        if self._room < 0:
            raise BadDocumentError(f"its text unpacks beyond the limit of {MAX_XML_BYTES >> 20} MiB. Split it")
        if entry.flag_bits & 1:
            raise BadDocumentError(LOCKED)
        # The stated size may be false. Only with Word's methods, and given a size, does zipfile stop in time.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged("it is not packed as Word does it")
        with self._archive.open(entry) as stream:
            data = stream.read(entry.file_size)
        root = etree.fromstring(data, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))
        if root.getroottree().docinfo.doctype:
            raise damaged("its XML has a DOCTYPE, which Word never writes")
        return root

    def related(self, name: str, kind: str) -> dict[str, str]:
        """Return the files of one kind, such as "footer", that a file refers to, by their ids."""
        folder, base = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{base}.rels")
        links = self.parse(listing) if listing in self._archive.namelist() else []
        targets = {link.get("Id"): link.get("Target", "") for link in links if link.get("Type", "").endswith(kind)}
        return {id: posixpath.normpath(posixpath.join(folder, path)).lstrip("/") for id, path in targets.items()}


def _texts(package: _Package) -> Iterator[str]:
    """Yield the headers, the body, the footnotes and endnotes, and the footers."""
    main = next(iter(package.related("", "/officeDocument").values()), "")
    root = package.parse(main)
    if root.find(".//{*}altChunk") is not None:
        raise BadDocumentError("part of its text is a file of another format within it. Save it again from Word")
    styles = [style for name in package.related(main, "/styles").values() for style in package.parse(name)]
    hiding = _hiding_styles(styles)
    reader = _Reader(hiding)

    settings = [package.parse(name) for name in package.related(main, "/settings").values()]
    has_even_pages = any(_is_on(_child(each, "evenAndOddHeaders")) for each in settings)
    yield from _margins(package, main, _shown_ids(root, "header", has_even_pages), "header", hiding)
    yield reader.text(root)
    for kind in ("footnote", "endnote"):
        for name in package.related(main, f"/{kind}s").values():
            notes = package.parse(name)
            yield from (reader.text(note).strip() for note in notes if (kind, _attribute(note, "id")) in reader.cited)
    yield from _margins(package, main, _shown_ids(root, "footer", has_even_pages), "footer", hiding)


def _shown_ids(root: Any, kind: str, has_even_pages: bool) -> Iterator[str]:
    """Yield the ids of the headers or footers. Word also keeps those of first and even pages that are switched off."""
    for reference in root.iter(f"{{*}}{kind}Reference"):
        switches = {"first": _is_on(_child(reference.getparent(), "titlePg")), "even": has_even_pages}
        if switches.get(_attribute(reference, "type"), True):
            yield from (value for name, value in reference.items() if name.endswith("}id"))


def _margins(package: _Package, main: str, ids: Iterator[str], kind: str, hiding: dict[str, bool]) -> list[str]:
    """Return each line of these headers or footers once, without page numbers."""
    names = package.related(main, f"/{kind}")
    text = "".join(_Reader(hiding).text(package.parse(names[id])) for id in dict.fromkeys(ids))
    return [line for line in dict.fromkeys(map(str.strip, text.splitlines())) if not PAGE_NUMBER.fullmatch(line)]


def _attribute(element: Any, name: str = "val") -> Any:
    """Return an attribute in the element's namespace, which differs between the two standards of DOCX."""
    return None if element is None else element.get(element.tag[: element.tag.find("}") + 1] + name)


class _Reader:
    """Gives the visible text of elements, which it must see in their order."""

    def __init__(self, hiding: dict[str, bool]) -> None:
        self.cited: set[tuple[str, str | None]] = set()
        self._hiding = hiding
        self._in_field_code: list[bool] = []  # for each open field
        self._boxes: list[str] = []  # they wait for the end of their paragraph

    def text(self, element: Any, is_hidden: bool = False) -> str:
        return "".join([self._text(child, is_hidden) for child in element])

    def _text(self, element: Any, is_hidden: bool) -> str:
        tag = element.tag.rpartition("}")[2]
        if tag in _UNSEEN:
            return ""
        if tag == "t":
            return "" if is_hidden or any(self._in_field_code) else element.text or ""
        if tag in _SIGNS:
            return "" if is_hidden else _SIGNS[tag] + self.text(element)
        if tag == "r":
            return self.text(element, self._hides(_child(element, "rPr"), is_hidden))
        if tag == "p":
            return self._paragraph(element)
        if tag == "tr":
            return self._row(element)
        if tag == "tbl":
            return self.text(element) + "\n"
        if tag == "AlternateContent":  # it holds the same thing in several forms
            return self.text(element[0], is_hidden) if len(element) else ""
        if tag == "txbxContent":
            box = "" if is_hidden else self.text(element)
            self._boxes.append(box)
            return ""
        if tag == "ddList" and not is_hidden:
            entries = [_attribute(entry) for entry in element.iterchildren("{*}listEntry")]
            return "".join(entries[int(_attribute(_child(element, "result")) or 0) :][:1])
        if tag == "fldChar":
            self._pass_field_mark(_attribute(element, "fldCharType"))
        elif tag in ("footnoteReference", "endnoteReference") and not is_hidden:
            self.cited.add((tag.removesuffix("Reference"), _attribute(element, "id")))
        return self.text(element, is_hidden)

    def _paragraph(self, element: Any) -> str:
        properties = _child(element, "pPr")
        is_hidden = self._hiding.get(_attribute(_child(properties, "pStyle")), False)
        text = self.text(element, is_hidden)
        self._in_field_code.clear()  # a field that lacks its end must not swallow the rest
        mark = _child(properties, "rPr")
        if _child(mark, "del") is not None or _child(mark, "moveFrom") is not None:
            return text  # its end was deleted, so the next paragraph continues it
        boxes = "".join(self._boxes)
        self._boxes.clear()
        return f"{text}\n\n{boxes}"

    def _row(self, element: Any) -> str:
        if _child(_child(element, "trPr"), "del") is not None:
            return ""
        cells = (cell for cell in element.iter("{*}tc") if next(cell.iterancestors("{*}tr")) is element)
        return row_text(["" if _continues_above(cell) else self.text(cell) for cell in cells])

    def _pass_field_mark(self, kind: str | None) -> None:
        """Follow a field, whose code lies between "begin" and "separate", and whose result ends at "end"."""
        if kind != "begin":
            del self._in_field_code[-1:]
        if kind != "end":
            self._in_field_code.append(kind == "begin")

    def _hides(self, properties: Any, inherited: bool) -> bool:
        for child in reversed([] if properties is None else properties):
            if child.tag.endswith("}vanish"):
                return _is_on(child)
            if child.tag.endswith("}rStyle"):
                return self._hiding.get(_attribute(child), inherited)
        return inherited


def _hiding_styles(styles: list[Any]) -> dict[str, bool]:
    """Say for each style that decides it, by itself or by the one that it is based on, whether it hides text."""
    marks = {_attribute(style, "styleId"): _child(_child(style, "rPr"), "vanish") for style in styles}
    hiding = {name: _is_on(mark) for name, mark in marks.items() if name and mark is not None}
    bases = {_attribute(style, "styleId"): _attribute(_child(style, "basedOn")) for style in styles}
    while True:
        inherited = {name: hiding[base] for name, base in bases.items() if name not in hiding and base in hiding}
        if not inherited:
            return hiding
        hiding.update(inherited)


def _continues_above(cell: Any) -> bool:
    merge = _child(_child(cell, "tcPr"), "vMerge")
    return merge is not None and _attribute(merge) != "restart"


def _is_on(switch: Any) -> bool:
    return switch is not None and _attribute(switch) not in ("0", "false", "off")


def _child(element: Any, name: str) -> Any:
    return None if element is None else next(element.iterchildren("{*}" + name), None)

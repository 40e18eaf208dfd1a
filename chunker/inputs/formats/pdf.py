"""The text of a PDF, with a form feed at the end of each page."""

import math
import re
from contextlib import closing
from ctypes import c_double
from itertools import accumulate
from statistics import mode
from typing import Any

from chunker.config.schema import Input
from chunker.inputs.files import BadDocumentError, FileNotes, InputFile
from chunker.inputs.formats.file_kinds import LOCKED, checked_bytes, damaged
from chunker.inputs.formats.pdf_heads import Page, Place, bodies
from chunker.inputs.formats.pdf_lines import BREAK, joined

MAX_BYTES = 512 << 20
MAX_PAGES = 20_000
_PLACED_LINES = 5  # at each end of a page's text, which is where running heads are drawn. Placing all is slow.
_LONGEST_STAMP = 200

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_OCR = "Add text by OCR, such as with ocrmypdf --force-ocr"


def document(file: InputFile, settings: Input, notes: FileNotes) -> str:
    import pypdfium2

    data = checked_bytes(file, "pdf", MAX_BYTES)
    if b"%PDF-" not in data[:1024]:
        raise BadDocumentError(
            "it is not a PDF. If it is plain text, rename it to end in .txt; otherwise copy it again"
        )
    # Of a cut file, pdfium may read the first pages or an earlier version without complaint.
    end = data.rfind(b"startxref")
    if end < 0 or data.find(b" obj", end) >= 0:
        raise damaged("its end is missing")
    try:
        with closing(pypdfium2.PdfDocument(data)) as pdf:
            pages = _pages(pdf)
            if _is_garbage(pdf, pages):
                raise BadDocumentError(f"its fonts do not name their letters, so its text is garbage. {_OCR}")
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise BadDocumentError(LOCKED) from None
        raise damaged("its pages cannot be opened") from None
    text = joined(bodies(pages))
    is_stamp = len(text.strip()) < _LONGEST_STAMP / 2 and all(page.is_picture or not page.lines for page in pages)
    if is_stamp or not re.search(r"\w", text):
        raise BadDocumentError(f"it seems to be a scan: no page has text, beyond a stamp or a number. {_OCR}")
    return text


def _pages(pdf: Any) -> list[Page]:
    from pypdfium2 import raw

    if len(pdf) > MAX_PAGES:
        raise BadDocumentError(
            f"it has {len(pdf):,} pages, and the limit is {MAX_PAGES:,}. Split it into several files"
        )
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise BadDocumentError("it is an XFA form, which only Adobe's programs show. Print it to a PDF from there")
    pdf.init_forms()
    pages = []
    for number in range(len(pdf)):
        if pdf.formenv:  # what was filled in becomes text of the page, once that is loaded again
            with closing(pdf[number]) as page:
                raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        with closing(pdf[number]) as page:
            read = _page(page)
            rotation = mode([place.rotation for place in read.places] or [0])
            if read.places and rotation != page.get_rotation():  # pdfium mixes up lines that are not shown upright
                page.set_rotation(rotation)
                read = _page(page)
        pages.append(read)
    return pages


def _is_garbage(pdf: Any, pages: list[Page]) -> bool:
    """Tell whether most pages give numbers of glyphs. Some fonts lack a map and yet give the right letters."""
    from pypdfium2 import raw

    texts = {number: "".join(page.lines[:10]) for number, page in enumerate(pages) if page.lines}
    odd = [number for number, text in texts.items() if _looks_unmapped(text)]
    if len(odd) <= len(texts) / 2:
        return False
    with closing(pdf[odd[len(odd) // 2]]) as page:
        characters = page.get_textpage()
        count = characters.count_chars()
        errors = [at for at in range(count) if raw.FPDFText_HasUnicodeMapError(characters, at)]
    return bool(len(errors) > count / 2)


def _looks_unmapped(text: str) -> bool:
    return len(_CONTROL.findall(text)) > len(text) / 100 and sum(map(str.islower, text)) < len(text) / 4


def _page(page: Any) -> Page:
    characters = page.get_textpage()
    text = characters.get_text_range(errors="replace")
    lines = text.replace(BREAK, BREAK + "\n").split("\n") if text else []
    is_picture = len(text) <= _LONGEST_STAMP and _is_picture(page)
    return Page(lines, _places(lines, page, characters.raw), is_picture)


def _is_picture(page: Any) -> bool:
    """Tell whether images fill most of a page, and no invisible text says what they show."""
    from pypdfium2 import raw

    area = 0
    for thing in page.get_objects():
        if raw.FPDFTextObj_GetTextRenderMode(thing) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
            return False
        if thing.type == raw.FPDF_PAGEOBJ_IMAGE:
            left, bottom, right, top = thing.get_bounds()
            area += (right - left) * (top - bottom)
    return bool(area > 0.6 * page.get_width() * page.get_height())


def _places(lines: list[str], page: Any, characters: Any) -> list[Place]:
    """Place the first and last lines. Up is where their letters point, so a page may be turned."""
    from pypdfium2 import raw

    left, bottom, right, top = page.get_bbox()
    # pdfium counts in UTF-16, and has no line end after a hyphen.
    lengths = [len(line) if line.isascii() else len(line.encode("utf-16-le")) // 2 - (BREAK in line) for line in lines]
    starts = [0, *accumulate(lengths)]
    numbers = [number for number, line in enumerate(lines) if line.strip()]
    del numbers[_PLACED_LINES:-_PLACED_LINES]
    x = c_double()
    y = c_double()
    matrix = raw.FS_MATRIX()
    places = []
    for number in numbers:
        indent = len(lines[number]) - len(lines[number].lstrip())
        first = raw.FPDFText_GetCharIndexFromTextIndex(characters, starts[number] + number + indent)
        raw.FPDFText_GetCharOrigin(characters, first, x, y)
        raw.FPDFText_GetMatrix(characters, first, matrix)
        size = raw.FPDFText_GetFontSize(characters, first)
        up = size * matrix.d
        across = size * matrix.c
        if abs(up) >= abs(across):
            rotation = 0 if up >= 0 else 180
            distances = (top - y.value, y.value - bottom)
        else:
            rotation = 90 if across < 0 else 270
            distances = (x.value - left, right - x.value)
        places.append(Place(number, math.hypot(up, across), rotation, distances if rotation < 180 else distances[::-1]))
    return places

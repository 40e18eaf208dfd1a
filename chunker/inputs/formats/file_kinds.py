"""What a document's file really is, going by its bytes and not by its name."""

import re

from chunker.inputs.files import BadDocumentError, InputFile

_HTML_START = (
    rb"(?is)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--([^-]|-(?!->))*-->\s*)*<(!doctype html|html[\s>]|head>|body[\s>])"
)
_IMAGE_START = rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|\0...ftyp(hei|avi|mif)"
_OFFICE_START = rb"\xd0\xcf\x11\xe0"
_ZIP_START = rb"PK\x03\x04"
_START_BYTES = 4096
_SAVE = "Save it as .docx or .pdf"
LOCKED = "it is locked with a password. Save a copy without one"

# How a file begins, what else it holds, its format, and what to say if its name promises another. The first fit counts.
_KINDS = [
    (rb"\s*%PDF-\d", b"", "pdf", "it seems to be a PDF. Rename it to end in .pdf"),
    (_OFFICE_START, "EncryptedPackage".encode("utf-16-le"), None, LOCKED),
    (_OFFICE_START, "WordDocument".encode("utf-16-le"), None, f"it seems to be an old Word file (.doc). {_SAVE}"),
    (_OFFICE_START, b"", None, f"it seems to be an old Office file, such as .doc, .xls or .msg. {_SAVE}"),
    (rb"\{\\rtf", b"", None, f"it seems to be an RTF file. {_SAVE}"),
    (rb"(?s)PK.{28}mimetype.{,64}opendocument", b"", None, f"it seems to be an OpenDocument file (.odt). {_SAVE}"),
    (_ZIP_START, b"word/document", "docx", "it seems to be a Word file. Rename it to end in .docx"),
    (_ZIP_START, b"xl/workbook.", None, "it seems to be an Excel workbook (.xlsx). Save it as .pdf"),
    (_ZIP_START, b"ppt/presentation.", None, "it seems to be a PowerPoint file (.pptx). Save it as .pdf"),
    (_ZIP_START, b"", "docx", "it seems to be a zip archive. Unpack it"),
    (rb"\x1f\x8b\x08", b"", None, "it seems to be packed with gzip. Add .gz to its name"),
    (_IMAGE_START, b"", None, "it seems to be an image. Make a PDF with text of it by OCR, such as with ocrmypdf"),
    (
        _HTML_START,
        b"",
        "html",
        "it seems to be a web page. If a download failed, download it again; otherwise rename it to end in .html",
    ),
]


def check_kind(data: bytes, format: str) -> None:
    """Refuse bytes that are surely of another kind than this format."""
    for start, inner, kind, message in _KINDS:
        if re.match(start, data[:_START_BYTES]) and inner in data:
            is_source = kind == "html" and format == "text"  # labels may refer to a page's source, tags and all
            if kind != format and not is_source:
                raise BadDocumentError(message)
            return


def checked_bytes(file: InputFile, format: str, limit: int) -> bytes:
    """Read a file that is to be converted, unless it is empty, too large or of another kind."""
    too_large = BadDocumentError(f"it is larger than the limit of {limit >> 20} MiB. Split it into several files")
    if file.size > limit:
        raise too_large
    with file.open() as stream:
        # Asking for more than there is would reserve all of that memory.
        data = stream.read(limit + 1 if file.compression else file.size)
    if len(data) > limit:
        raise too_large
    if not data or data.isspace():
        raise BadDocumentError("it is empty. Copy or download it again")
    check_kind(data, format)
    return data


def damaged(sign: str) -> BadDocumentError:
    return BadDocumentError(f"it is cut short or damaged ({sign.rstrip('. ')}). Copy or download it again")

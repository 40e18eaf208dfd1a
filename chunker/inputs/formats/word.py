"""The text of a DOCX, as Word shows it once all changes are accepted."""

import io
import zipfile

from chunker.config.schema import Input
from chunker.inputs.files import BadDocumentError, FileNotes, InputFile
from chunker.inputs.formats.file_kinds import checked_bytes, damaged
from chunker.inputs.formats.html import tidied

MAX_BYTES = 512 << 20


def document(file: InputFile, settings: Input, notes: FileNotes) -> str:
    from lxml import etree

    data = checked_bytes(file, "docx", MAX_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            body = etree.fromstring(archive.read("word/document.xml"), etree.XMLParser(resolve_entities=False))
    except (zipfile.BadZipFile, KeyError, etree.XMLSyntaxError):
        raise damaged("it cannot be unpacked") from None
    paragraphs = ("".join(run.text or "" for run in paragraph.iter("{*}t")) for paragraph in body.iter("{*}p"))
    text = tidied("\n\n".join(paragraphs))
    if not text:
        raise BadDocumentError("it has no text. If it holds scans, save it as .pdf and add text by OCR")
    return text

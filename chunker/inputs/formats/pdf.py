"""The text of a PDF, with a form feed at the end of each page."""

from contextlib import closing

from chunker.config.schema import Input
from chunker.inputs.files import BadDocumentError, FileNotes, InputFile
from chunker.inputs.formats.file_kinds import LOCKED, checked_bytes, damaged
from chunker.inputs.pages import PAGE_END

MAX_BYTES = 512 << 20


def document(file: InputFile, settings: Input, notes: FileNotes) -> str:
    import pypdfium2

    data = checked_bytes(file, "pdf", MAX_BYTES)
    pages = []
    try:
        with closing(pypdfium2.PdfDocument(data)) as pdf:
            for page in pdf:
                with closing(page):
                    pages.append(page.get_textpage().get_text_range())
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise BadDocumentError(LOCKED) from None
        raise damaged("its pages cannot be opened") from None
    if not any(map(str.strip, pages)):
        raise BadDocumentError("it has no text, and seems to be a scan. Add text by OCR, such as with ocrmypdf")
    return "".join(" ".join(page.replace("\ufffe", "").split()) + f" {PAGE_END}" for page in pages)

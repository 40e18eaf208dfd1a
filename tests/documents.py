"""Small PDF, DOCX and HTML files, made without any library."""

import io
import zipfile
from html import escape

from chunker.config.schema import Input
from chunker.inputs.files import FileNotes, InputFile, uncompressed_name
from chunker.inputs.formats import FORMATS, document_text

_OFFICE = "http://schemas.openxmlformats.org"
_NAMESPACES = (
    f'xmlns:w="{_OFFICE}/wordprocessingml/2006/main" xmlns:mc="{_OFFICE}/markup-compatibility/2006" '
    f'xmlns:r="{_OFFICE}/officeDocument/2006/relationships" xmlns:m="{_OFFICE}/officeDocument/2006/math"'
)


def pdf_bytes(pages):
    """Make a PDF of these texts, line for line, in Western letters. An empty one gives a page with only a picture."""
    return drawn_pdf([pdf_lines(page) if page else PICTURE for page in pages])


PICTURE = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q "


def pdf_lines(text, x=72, y=700):
    """Return the commands that draw a text's lines, from this place down."""
    lines = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in text.split("\n"))
    return f"BT /F 10 Tf 12 TL {x} {y} Td {lines} ET "


def drawn_pdf(drawings, in_page="", in_catalog="", in_trailer="", encoding="/WinAnsiEncoding"):
    """Make a PDF with a page for each string of drawing commands."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(drawings)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {in_catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(drawings)} /MediaBox [0 0 612 792] >>",
        f"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding {encoding} >>",
    ]
    for drawing in drawings:
        resources = "/Resources << /Font << /F 3 0 R >> >>"
        objects.append(f"<< /Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R {resources} {in_page} >>")
        objects.append(f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream")
    text = "%PDF-1.4\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {in_trailer} >>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + table + trailer).encode("latin-1")


def locked_pdf_bytes():
    """Make a PDF that no empty password opens."""
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >> /ID [<00> <00>]"
    return drawn_pdf([pdf_lines("The rent is secret.")], in_trailer=lock)


def docx_bytes(paragraphs):
    return docx_of("".join(map(word_paragraph, paragraphs)))


def word_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{escape(text)}</w:t></w:r>'


def word_paragraph(text):
    return f"<w:p>{word_run(text)}</w:p>"


def docx_of(body, **parts):
    """Make a DOCX from the XML of its body, and of parts such as `styles` or `header1`, whose name is also their id."""
    main = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
    files = {
        "[Content_Types].xml": f'<Types xmlns="{_OFFICE}/package/2006/content-types">'
        f'<Override PartName="/word/document.xml" ContentType="{main}"/></Types>',
        "_rels/.rels": _relationships({"officeDocument": "word/document.xml"}),
        "word/_rels/document.xml.rels": _relationships({name: f"{name}.xml" for name in parts}),
        "word/document.xml": f"<w:document {_NAMESPACES}><w:body>{body}</w:body></w:document>",
    }
    for name, content in parts.items():
        root = {"header": "hdr", "footer": "ftr"}.get(name[:6], name)
        files[f"word/{name}.xml"] = f"<w:{root} {_NAMESPACES}>{content}</w:{root}>"
    return zip_bytes(files)


def _relationships(targets):
    kinds = f"{_OFFICE}/officeDocument/2006/relationships"
    entries = "".join(
        f'<Relationship Id="{name}" Type="{kinds}/{name.rstrip("0123456789")}" Target="{target}"/>'
        for name, target in targets.items()
    )
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{entries}</Relationships>'


def zip_bytes(files, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return stream.getvalue()


def html_bytes(paragraphs):
    body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    return f'<!DOCTYPE html><html><head><meta charset="utf-8"></head><body>{body}</body></html>'.encode()


def converted(path, data, encoding=None, notes=None):
    """Write a file, and return the text that the format of its ending gives."""
    path.write_bytes(data)
    name = next(name for name, format in FORMATS.items() if uncompressed_name(path).suffix in format.endings)
    settings = Input(path=str(path), encoding=encoding)
    return document_text(InputFile(path, path.name, name, True, path.stem), settings, notes or FileNotes())

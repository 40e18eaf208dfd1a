"""The text of DOCX files, and those that are refused."""

import io
import struct
import tracemalloc
import zipfile

import pytest

from chunker.inputs.files import BadDocumentError
from chunker.inputs.formats import word
from tests.documents import converted, docx_bytes, docx_of, zip_bytes
from tests.documents import word_paragraph as paragraph
from tests.documents import word_run as run

MAIN = "word/document.xml"


@pytest.fixture
def convert(tmp_path):
    return lambda data: converted(tmp_path / "a.docx", data)


def files_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def field(code, result):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end"))
    return f"{begin}<w:r><w:instrText>REF x</w:instrText></w:r>{code}{separate}{result}{end}"


def cell(content, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{content}</w:tc>"


@pytest.mark.parametrize(
    "middle",
    [
        f"<w:ins>{run('30')}</w:ins><w:del><w:r><w:delText>60</w:delText><w:tab/></w:r></w:del>",
        f"<w:moveFrom>{run('60')}</w:moveFrom><w:moveTo>{run('30')}</w:moveTo>",
        run("60", "<w:vanish/>") + run("30", '<w:vanish w:val="0"/>'),
        run("60", '<w:rStyle w:val="Child"/>') + run("30", '<w:rStyle w:val="Child"/><w:vanish w:val="false"/>'),
        run("30", "<w:rPrChange><w:rPr><w:vanish/></w:rPr></w:rPrChange>"),
        f'<w:hyperlink r:id="link">{run("30")}</w:hyperlink><w:r><w:commentReference w:id="1"/></w:r>',
        field(field("", run("60")), run("30")),
        f"<w:sdt><w:sdtPr><w:alias w:val='Days'/></w:sdtPr><w:sdtContent>{run('30')}</w:sdtContent></w:sdt>",
        '<w:r><w:ddList><w:result w:val="1"/><w:listEntry w:val="60"/><w:listEntry w:val="30"/></w:ddList></w:r>',
        run("3\xad0") + "<w:r><w:softHyphen/><w:drawing/></w:r>",
    ],
)
def test_only_what_word_shows_is_read(convert, middle):
    styles = (
        '<w:style w:styleId="Child"><w:basedOn w:val="Secret"/></w:style>'
        '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
    )
    hidden = f'<w:p><w:pPr><w:pStyle w:val="Secret"/></w:pPr>{run("Ask for more.")}</w:p>'
    body = f"<w:p>{run('Pay in ')}{middle}{run(' days.')}</w:p>{hidden}"
    comments = f'<w:comment w:id="1">{paragraph("Too short")}</w:comment>'
    assert convert(docx_of(body, styles=styles, comments=comments)) == "Pay in 30 days."


def test_a_deleted_paragraph_end_joins_two_paragraphs(convert):
    body = f"<w:p><w:pPr><w:rPr><w:del/></w:rPr></w:pPr>{run('Pay in ')}</w:p>{paragraph('30 days.')}"
    assert convert(docx_of(body)) == "Pay in 30 days."


def test_breaks_and_signs_give_no_form_feed(convert):
    signs = '<w:r><w:t>a</w:t><w:br w:type="page"/><w:t>b</w:t><w:noBreakHyphen/><w:t>c</w:t><w:tab/></w:r>'
    half = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
    assert convert(docx_of(f"<w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr>{signs}{half}</w:p>")) == "a\nb-c\t1/2"


def test_a_table_has_a_row_on_each_line_and_merged_cells_once(convert):
    rows = [
        cell(paragraph("Fees"), '<w:gridSpan w:val="2"/>'),
        cell(paragraph("Rent"), '<w:vMerge w:val="restart"/>') + cell(paragraph("500") + paragraph("a month")),
        "<w:trPr><w:del/></w:trPr>" + cell(paragraph("Gone")),
        cell(paragraph("Rent"), "<w:vMerge/>")
        + f"<w:sdt><w:sdtContent>{cell(paragraph('600'))}</w:sdtContent></w:sdt>",
    ]
    table = "".join(f"<w:tr>{row}</w:tr>" for row in rows)
    assert convert(docx_of(f"<w:tbl>{table}</w:tbl>{paragraph('End')}")) == "Fees\nRent\t500 a month\n\t600\n\nEnd"


def test_notes_boxes_and_margins_stand_once_outside_the_sentence(convert):
    box = f"<w:txbxContent>{paragraph('Box')}</w:txbxContent>"
    forms = f"<mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>"
    marks = '<w:footnoteReference w:id="2"/><w:endnoteReference w:id="2"/>'
    section = (
        '<w:sectPr><w:headerReference r:id="header1"/><w:headerReference r:id="header2"/>'
        '<w:headerReference w:type="first" r:id="header3"/><w:footerReference r:id="footer1"/></w:sectPr>'
    )
    data = docx_of(
        f"<w:p>{run('Pay')}<w:r>{marks}{forms}</w:r>{run(' soon.')}</w:p>{section}",
        footnotes="".join(f'<w:footnote w:id="{id}">{paragraph(f"Foot {id}")}</w:footnote>' for id in (1, 2)),
        endnotes=f'<w:endnote w:id="2">{paragraph("End")}</w:endnote>',
        header1=paragraph("Lease"),
        header2=paragraph("Lease"),
        header3=paragraph("Switched off"),
        footer1=paragraph("Acme") + paragraph("Page 1 of 9"),
    )
    assert convert(data).split("\n\n") == ["Lease", "Pay soon.", "Box", "Foot 2", "End", "Acme"]


def test_the_strict_standard_and_another_name_for_the_body_are_read(convert):
    files = files_of(docx_of(f"<w:p>{run('Rent')}{run('60', '<w:vanish/>')}</w:p>"))
    files["word/document2.xml"] = files.pop(MAIN).replace("schemas.openxmlformats.org", "purl.oclc.org/ooxml")
    files["_rels/.rels"] = files["_rels/.rels"].replace(MAIN, "/word/document2.xml")
    assert convert(zip_bytes(files)) == "Rent"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (docx_bytes([" "]), "no text"),
        (docx_bytes(["Rent"])[:-40], "cut short"),
        (docx_of("<w:p>"), "XML is not valid"),
        (docx_of(paragraph("Rent") + "<w:altChunk/>"), "another format within it"),
        (zip_bytes(files_of(docx_bytes(["Rent"])), zipfile.ZIP_BZIP2), "not packed as Word does"),
        (b"Rent is due.", "not a Word file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_docx_is_refused_with_its_cause(convert, data, cause):
    with pytest.raises(BadDocumentError, match=cause):
        convert(data)


def test_entities_neither_grow_nor_read_a_file(convert, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("<unclosed")  # reading it would give another error
    laughs = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for entities, cause in [(f'<!ENTITY e9 SYSTEM "{secret.as_uri()}">', "DOCTYPE"), (laughs, "damaged")]:
        files = files_of(docx_of("<w:p><w:r><w:t>Rent &e9;</w:t></w:r></w:p>"))
        files[MAIN] = f"<!DOCTYPE document [{entities}]>{files[MAIN]}"
        with pytest.raises(BadDocumentError, match=cause):
            convert(zip_bytes(files))


@pytest.mark.parametrize(("stated_size", "cause"), [(20 << 20, "limit of 1 MiB"), (3 << 30, "2 GiB"), (900, "damaged")])
def test_a_bomb_is_refused_without_unpacking_it(convert, monkeypatch, stated_size, cause):
    convert(docx_bytes(["The imports do not count."]))
    monkeypatch.setattr(word, "MAX_XML_BYTES", 1 << 20)
    data = bytearray(docx_of(" " * (20 << 20)))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, stated_size)
    tracemalloc.start()
    try:
        with pytest.raises(BadDocumentError, match=cause):
            convert(data)
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()

"""The text of PDFs, and the files that are refused."""

import gzip
import re
import shutil

import pytest

from chunker.inputs.files import BadDocumentError
from chunker.inputs.formats import pdf
from chunker.inputs.pages import page_at, pages_of, pages_without_text
from tests.documents import (
    PICTURE,
    converted,
    docx_bytes,
    drawn_pdf,
    html_bytes,
    locked_pdf_bytes,
    pdf_bytes,
    pdf_lines,
    zip_bytes,
)

ANIMALS = ["cats", "dogs", "birds", "fish", "goats", "hens"]
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)


@pytest.fixture
def convert(tmp_path):
    return lambda data: converted(tmp_path / "a.pdf", data)


def body(page):
    animal = ANIMALS[page]
    return f"The tenant may keep {animal} in the yard, and\nshall feed the {animal} daily and keep them in"


def with_margins(heads, feet):
    pages = enumerate(zip(heads, feet, strict=True))
    return drawn_pdf([pdf_lines(head, y=750) + pdf_lines(foot, y=45) + pdf_lines(body(n)) for n, (head, foot) in pages])


def test_every_page_ends_with_a_form_feed_after_white_space(convert):
    text = convert(pdf_bytes(["", "Rent\fis due.", "", "Pets are welcome.", ""]))
    assert text == " \fRent is due.\n\f \fPets are welcome.\n\f \f"
    assert pages_without_text(text) == [1, 3, 5]


@pytest.mark.parametrize(
    ("heads", "feet", "first", "last"),
    [
        (["Lease"] * 2, ["1", "2"], "Lease\n", ""),
        (["Lease\nExecution copy"] * 3, [f"Page {n} of 3" for n in (1, 2, 3)], "Lease\nExecution copy\n", ""),
        (["", "Lease", "Lease"], ["", "- 2 -", "- 3 -"], "", "Lease\n"),
        (["", ""], ["", "Page 2"], "", ""),
        (["Lease", "Acme Ltd"] * 3, [f"Draft | {n}" for n in range(1, 7)], "Lease\nDraft | 1\n", "Acme Ltd\n"),
        (["Rent 11", "12 Pets", "Notices 13"], ["Draft"] * 3, "Rent 11\nDraft\n", "12 Pets\nNotices 13\n"),
        (["Rent", "Rent", "Pets", "Term", "Term"], ["i", "ii", "1", "2", "3"], "Rent\n", "Pets\nTerm\n"),
    ],
)
def test_running_heads_and_feet_stand_once_and_outside_the_sentences(convert, heads, feet, first, last):
    sentences = [body(page).replace("\n", " ") for page in range(len(heads))]
    assert convert(with_margins(heads, feet)) == first + " \f".join(sentences) + f"\n{last}\f"


@pytest.mark.parametrize("head", ["Invoice No. 104{}", "SCHEDULE {}", "ACME-00041{}"])
def test_a_head_that_changes_stays_on_its_page(convert, head):
    heads = [head.format(number) for number in (1, 2, 3)]
    pages = [
        pdf_lines(each, y=750) + pdf_lines(f"Keep {animal}.", y=700)
        for each, animal in zip(heads, ANIMALS, strict=False)
    ]
    assert [page.splitlines()[0] for page in pages_of(convert(drawn_pdf(pages)))] == heads


@pytest.mark.parametrize(
    ("turn", "in_page"),
    [
        ("0 1 -1 0 792 0 cm ", "/Rotate 90 /MediaBox [0 0 792 612]"),
        ("", "/Rotate 90"),
        ("", "/Rotate 180"),
        ("-1 0 0 -1 612 792 cm ", ""),
    ],
)
def test_turned_pages_give_the_same_text(convert, turn, in_page):
    pages = [pdf_lines("Lease", y=750) + pdf_lines(body(n)) + pdf_lines(body(n + 3), y=676) for n in range(3)]
    assert convert(drawn_pdf([turn + page for page in pages], in_page=in_page)) == convert(drawn_pdf(pages))


@pytest.mark.parametrize(
    "pages",
    [
        [pdf_lines("Lease", y=750) + pdf_lines(body(0)) + pdf_lines("Signed 2024", y=45)],
        [pdf_lines("The rent is due.\nPets are welcome.")] * 3,
        [pdf_lines(f"Item Price\nBolt {n}\nNut {n + 1}\nPin {n + 2}\nTotal 9", y=760) for n in range(3)],
        [pdf_lines("Order form") + pdf_lines(body(n), y=650) + pdf_lines("Signature: ___", y=90) for n in range(4)],
        [pdf_lines(f"Article {n + 1}") + pdf_lines(body(n), y=650) for n in range(4)],
        [pdf_lines(f"Invoice no. {n + 1001}") + pdf_lines(body(n), y=650) for n in range(4)],
        [pdf_lines(body(n)) + pdf_lines(f"{n + 1} See {ANIMALS[n]}.", y=90) for n in range(3)],
        [pdf_lines(f"Built in\n{2020 + n}") for n in range(3)],
    ],
    ids=["one page", "same pages", "table", "form", "headings", "invoices", "footnotes", "years"],
)
def test_body_text_that_repeats_is_kept(convert, pages):
    drawn = " ".join(bytes.fromhex(line).decode() for line in re.findall(r"<(\w+)>", "".join(pages)))
    assert convert(drawn_pdf(pages)).split() == drawn.split()


@pytest.mark.parametrize(
    "title",
    [
        pdf_lines("Lease", y=750) + pdf_lines("of 2024", y=728),
        pdf_lines("Lease", y=725),
        pdf_lines("Lease", y=750).replace("10 Tf", "18 Tf"),
    ],
)
def test_a_title_stays_though_it_is_also_the_running_head(convert, title):
    pages = [title + pdf_lines(body(0)), *(pdf_lines("Lease", y=750) + pdf_lines(body(n)) for n in (1, 2))]
    assert [page.count("Lease") for page in pages_of(convert(drawn_pdf(pages)))] == [1, 0, 0]


def test_headings_items_and_rows_keep_their_line_ends(convert):
    lines = [
        "1. Rent",
        "The tenant shall pay the rent to the account of the ",
        "landlord on the first day of each month, to Acme ",
        "Holdings, as follows:",
        "(a) by cheque, which must reach the landlord in time; or",
        "(b) by transfer.",
        "Base rent for the first and the second year 1,000",
        "Base rent for the third and the fourth year 1,200",
        "Pets",
    ]
    assert convert(pdf_bytes(["\n".join(lines)])) == "\n".join(lines).replace(" \n", " ") + "\n\f"


def test_broken_words_are_joined_and_compounds_keep_their_hyphen(convert):
    page = "A third-party agreement binds no third-\nparty. This agree-\nment has a non-\ncompete termi-\nnation."
    expected = "A third-party agreement binds no third-party. This agreement has a non-compete termination."
    assert convert(pdf_bytes([page])) == expected + "\n\f"


def test_a_dash_joins_its_line_to_the_next_but_a_rule_does_not(convert):
    page = f"{body(0)}—\nif need be in a shed in the yard -----\nor a barn."
    assert convert(pdf_bytes([page])).endswith("them in—if need be in a shed in the yard ----- or a barn.\n\f")


def test_a_document_that_breaks_no_plain_word_keeps_its_hyphens(convert):
    assert convert(pdf_bytes([body(0)] * 30 + ["It is royalty-\nfree."])).endswith("It is royalty-free.\n\f")


def test_a_word_split_over_two_pages_belongs_to_the_first(convert):
    pages = [pdf_lines("An agreement is an agree-") + pdf_lines("Page 1", y=40), pdf_lines("ment in writing.")]
    assert convert(drawn_pdf(pages)) == "An agreement is an agreement \fin writing.\n\f"


def with_letters(letters, page):
    """Make a PDF whose font shows these letters in place of a, b, c and so on."""
    names = "".join(f"/uni{ord(letter):04X}" for letter in letters)
    return drawn_pdf([pdf_lines(page)], encoding=f"<< /Differences [97 {names}] >>")


def test_ligatures_become_letters_and_controls_vanish(convert):
    assert convert(with_letters("\ufb03\x07\ud800", "boaxe")) == "offixe\n\f"
    assert convert(with_letters("\ud800", "xax")).encode()


def test_chinese_lines_are_joined_without_a_space(convert):
    assert convert(with_letters("租金。", f"{'ab' * 10}\n{'ab' * 10}\nabc")) == "租金" * 21 + "。\n\f"


def test_filled_in_fields_are_read(convert):
    field = "<< /Subtype /Widget /FT /Tx /T (n) /V (Ada Byron) /Rect [130 690 300 712] /F 4 /DA (/F 10 Tf 0 g) >>"
    form = "/AcroForm << /Fields [] /DR << /Font << /F 3 0 R >> >> >>"
    data = drawn_pdf([pdf_lines("Tenant:")], in_page=f"/Annots [{field}]", in_catalog=form)
    assert convert(data).split() == ["Tenant:", "Ada", "Byron"]


def test_short_texts_on_pictures_are_no_stamps(convert):
    slides = [PICTURE + pdf_lines(body(page)) for page in range(3)]
    assert pages_without_text(convert(drawn_pdf(slides))) == []


def test_the_invisible_text_of_a_scan_is_kept(convert):
    assert convert(drawn_pdf([PICTURE + "3 Tr " + pdf_lines("Rent is due.")])) == "Rent is due.\n\f"


def test_stamped_scans_among_other_pages_have_no_text(convert):
    scans = [PICTURE + pdf_lines(f"Scanned by Acme {n}", y=400) for n in (7, 9)]
    text = convert(drawn_pdf([PICTURE + pdf_lines("Annual report"), pdf_lines(body(0)), *scans]))
    assert pages_without_text(text) == [3, 4]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pdf_bytes(["", ""]), "a scan.*ocrmypdf"),
        (pdf_bytes(["Page 1", "Page 2"]), "a scan"),
        (drawn_pdf([PICTURE + pdf_lines("Scanned with a phone", y=20)]), "a scan"),
        (locked_pdf_bytes(), "locked with a password"),
        (pdf_bytes(["Rent"])[:-30], "cut short"),
        (pdf_bytes(["Rent"]) + b"5 0 obj\n<< /Length 90 >>\nstream\nBT", "cut short"),
        (b"%PDF-1.4\nstartxref\n0\n%%EOF", "damaged"),
        (pdf_bytes(["\x01\x04\x05\x06" * 20]), "garbage"),
        (b"", "empty"),
        (b"Rent is due.", "not a PDF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_pdf_is_refused_with_its_cause(convert, data, cause):
    with pytest.raises(BadDocumentError, match=cause):
        convert(data)


@pytest.mark.parametrize(
    ("data", "own_ending", "cause"),
    [
        (pdf_bytes(["Rent"]), "pdf", "a PDF. Rename"),
        (docx_bytes(["Rent"]), "docx", "a Word file. Rename"),
        (html_bytes(["404 Not Found"]), "html", "a web page"),
        (OLD_OFFICE + "WordDocument".encode("utf-16-le"), None, "old Word file"),
        (OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), None, "locked with a password"),
        (rb"{\rtf1 Rent}", None, "RTF"),
        (zip_bytes({"mimetype": "application/vnd.oasis.opendocument.text"}, method=0), None, "OpenDocument"),
        (zip_bytes({"xl/workbook.xml": ""}), None, "Excel"),
        (zip_bytes({"a.txt": "Rent"}), None, "zip archive"),
        (b"\x89PNG\r\n\x1a\n", None, "an image"),
        (gzip.compress(b"Rent"), None, "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrongly_named_file_is_called_what_it_is(tmp_path, data, own_ending, cause):
    fitting = {"html", "txt"} if own_ending == "html" else {own_ending}
    for ending in {"pdf", "docx", "html", "txt"} - fitting:
        with pytest.raises(BadDocumentError, match=cause):
            converted(tmp_path / f"a.{ending}", data)


def test_bytes_before_and_after_a_pdf_do_no_harm(convert):
    assert convert(b"\xef\xbb\xbf\n" + pdf_bytes(["Rent"]) + bytes(5000)) == "Rent\n\f"


def test_the_limits_hold_for_what_a_file_unpacks_to(tmp_path, monkeypatch):
    path = tmp_path / "a.pdf.gz"
    packed = gzip.compress(pdf_bytes(["Rent", "Pets"]))
    assert converted(path, packed) == "Rent\n\fPets\n\f"
    with pytest.raises(BadDocumentError, match="cut or damaged"):
        converted(path, packed[:-20])
    monkeypatch.setattr(pdf, "MAX_PAGES", 1)
    with pytest.raises(BadDocumentError, match="2 pages, and the limit is 1"):
        converted(path, packed)
    monkeypatch.setattr(pdf, "MAX_BYTES", len(packed))
    with pytest.raises(BadDocumentError, match="larger than the limit"):
        converted(path, packed)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_hyphenated_columns_that_chromium_printed_give_their_text_back(convert):
    sentence = "The sub|con|trac|tor shall in|dem|ni|fy the of|fice for clause {} of this agree|ment. "
    source = "".join(map(sentence.format, range(90))).replace("|", "\xad")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(f'<title>Lease</title><div style="columns: 2; text-align: justify">{source}</div>')
        data = page.pdf(display_header_footer=True, margin={"top": "1in", "bottom": "1in"})
    text = convert(data)
    head, foot, rest = text.split("\n", 2)  # page 1 has no other break between paragraphs
    assert (head.split()[-1], foot) == ("Lease", "about:blank")
    assert rest.split() == source.replace("\xad", "").split()
    assert page_at(text, text.index("clause 89")) == 2

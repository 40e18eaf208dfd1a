"""The text of web pages."""

import socket

import pytest

from chunker.inputs.files import BadDocumentError, FileNotes
from tests.documents import converted

RUSSIAN = "Арендатор обязан вносить плату за помещение не позднее пятого числа каждого месяца."


@pytest.fixture
def convert(tmp_path):
    return lambda source: converted(tmp_path / "a.html", source.encode())


@pytest.mark.parametrize(
    "unseen",
    [
        *(f"<{tag}>6<b>0</b></{tag}>" for tag in ("script", "style", "template", "del", "s", "strike")),
        "<span hidden>60</span>",
        '<span style="color: red; DISPLAY : none !important">60</span>',
        '<span style="text-decoration: line-through">60</span>',
        '<style>/* a */ i.old, #b { display: none }</style><i class="x old">60</i><b id="b">90</b>',
        "<!-- 60 -->",
        '<img src="a.png" alt="60">',
    ],
)
def test_what_a_browser_hides_or_strikes_out_is_left_out(convert, unseen):
    assert convert(f"<title>Tab</title><p>Pay in {unseen} <ins>3</ins><span>0</span>\n days.") == "Pay in 30 days."


@pytest.mark.parametrize(
    "sheet",
    [
        "@media print { b { color: red } .tab { display: none } }",
        ".tab { display: none } .tab.open { display: block }",
        "nav .tab { display: none }",
    ],
)
def test_what_a_style_sheet_hides_only_at_times_is_kept(convert, sheet):
    assert convert(f'<style>{sheet}</style><body style="display: none"><p class="tab open">Rent') == "Rent"


def test_blocks_keep_their_lines_and_there_are_no_pages(convert):
    source = "<h1>Lease</h1>a\fb&#12;c<br>d&shy;e&nbsp;f<ul><li>g<li><a href='x'>h</a></ul><pre>i\n  j\fk\x01\0</pre>"
    assert convert(source) == "Lease\n\na b c\nde f\n\ng\nh\n\ni\n  j\nk"


def test_a_table_has_a_row_on_each_line(convert):
    source = "<table><tr><th>Fee<th>Old<th>New<tr><td><p>Base<p>rent<td>&nbsp;<td>500<br>a month<tr><td></table>End"
    assert convert(source) == "Fee\tOld\tNew\nBase rent\t\t500 a month\n\nEnd"


def test_cells_that_lay_out_a_page_follow_each_other(convert):
    clause = "The rent is due. " * 30 + "Pay it."
    fees = "<table><tr><td>Rent<td>500<tr><td>Gas<td>40</table>"
    source = f"<table><tr><td>Menu<td><h1>Lease</h1><p>{clause}<tr><td>Fees<td>{fees}</table>"
    assert convert(source) == f"Menu\n\nLease\n\n{clause}\n\nFees\n\nRent\t500\nGas\t40"


def test_deep_nesting_and_huge_texts_lose_nothing(convert):
    assert convert("<div><font>" * 3000 + "deep" + "</font></div>" * 3000 + "end").split() == ["deep", "end"]
    assert convert(f"<p>{'x' * 11_000_000}<p>end") == "x" * 11_000_000 + "\n\nend"
    assert convert(f"<img src='data:{'x' * 11_000_000}'>a</body></html><p>end") == "a\n\nend"


def test_xhtml_is_read(convert):
    source = (
        '<?xml version="1.0" encoding="UTF-8"?>\n<html><head><title/><script src="a"/></head><body>Café</body></html>'
    )
    assert convert(source) == "Café"


@pytest.mark.parametrize(
    ("start", "text", "saved_as", "setting"),
    [
        ('<meta charset="koi8-r">', "Да", "koi8-r", None),
        ('<meta charset="cp1252">', "Да", "koi8-r", "koi8-r"),
        ('<meta charset="iso-8859-1">', "Café", "utf-8", None),
        ('<meta http-equiv="Content-Type" content="text/html; charset=ISO-8859-1">', "“5 €”", "cp1252", None),
        ("<?xml version='1.0' encoding='Shift_JIS'?>", "家賃①", "cp932", None),
        ('<meta charset="cp1252">', "Café", "utf-16", None),
        ('<meta charset="cp1252">', "Café", "utf-8-sig", None),
        ('<meta charset="utf-16">', "Café!", "utf-8", None),
        ('<meta charset="unknown">', "Café", "utf-8", None),
        ('<meta charset="utf-8">', RUSSIAN, "cp1251", None),
        ("", RUSSIAN, "cp1251", None),
        ("", "Да", "cp866", "cp866"),
    ],
)
def test_the_encoding_is_the_declared_one_or_else_as_saved(tmp_path, start, text, saved_as, setting):
    notes = FileNotes()
    assert converted(tmp_path / "a.htm", f"{start}<p>{text}".encode(saved_as), setting, notes) == text
    assert notes.encoding.removesuffix("-sig") == saved_as.removesuffix("-sig")


def test_a_page_without_text_or_with_damaged_text_is_refused(convert, tmp_path):
    with pytest.raises(BadDocumentError, match="no text"):
        convert("<script>show()</script>")
    with pytest.raises(BadDocumentError, match="no text"):
        convert("<!-- Rent -->")
    with pytest.raises(BadDocumentError, match="encoding is unclear"):
        converted(tmp_path / "a.html", RUSSIAN.encode() + b"\xff")


def test_nothing_that_a_page_refers_to_is_loaded(convert, tmp_path):
    secret = tmp_path / "secret.txt"
    secret.write_text("Password")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for url in (f"http://127.0.0.1:{server.getsockname()[1]}/", secret.as_uri()):
            text = convert(
                f'<?xml version="1.0"?><!DOCTYPE html SYSTEM "{url}" [<!ENTITY e SYSTEM "{url}">]><html>'
                f'<link rel="stylesheet" href="{url}"><script src="{url}"></script><iframe src="{url}"></iframe>'
                f'<img src="{url}"><object data="{url}"></object><p>Rent &e;'
            )
            assert "Rent" in text
            assert "Password" not in text
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

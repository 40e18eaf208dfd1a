import pytest

from chunker.inputs.pages import name_pages, page_at, pages_of, pages_without_text


@pytest.mark.parametrize(
    ("text", "pages", "without_text", "page_of_x"),
    [
        ("a x", 0, [], None),
        ("x\f", 1, [], 1),
        ("a\fx", 2, [], 2),
        ("a\fx\f\n", 2, [], 2),
        ("\f - \fx\f\f", 4, [1, 2, 4], 3),
    ],
)
def test_a_form_feed_ends_a_page(text, pages, without_text, page_of_x):
    assert len(pages_of(text)) == pages
    assert pages_without_text(text) == without_text
    assert page_at(text, text.index("x")) == page_of_x


def test_neighbouring_pages_are_named_as_a_range():
    assert name_pages([7]) == "page 7"
    assert name_pages([2, 3, 4, 9, 11, 12]) == "pages 2-4, 9, 11-12"

"""The text round an answer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chunker.reports.excerpts import document_name, excerpt
from tests.awkward_text import fragments


@pytest.mark.parametrize(
    ("context", "shown"),
    [
        ("Far away. Near. It is X here. Next. Far away too.", "Near. It is X here. Next."),
        ("one two three four five X six seven eight nine", "four five X six seven"),
        ("很远很远很远很远很远很远很远。这是X的港口。很远很远很远很远很远很远很远。", "这是X的港口。"),
        ("a" * 20 + "X" + "b" * 20, "a" * 14 + "X" + "b" * 14),
        ("Short. X. End", "Short. X. End"),
    ],
)
def test_whole_sentences_or_else_whole_words(context, shown):
    start = context.index("X")
    assert context[slice(*excerpt(context, start, start + 1, 14))] == shown


@given(st.lists(st.lists(fragments).map("".join), min_size=3, max_size=3), st.integers(0, 30))
def test_an_excerpt_holds_its_span_and_stays_within_reach(parts, reach):
    context, start, end = "".join(parts), len(parts[0]), len(parts[0] + parts[1])
    low, high = excerpt(context, start, end, reach)
    assert max(start - reach, 0) <= low <= start
    assert end <= high <= min(end + reach, len(context))


def test_a_document_without_an_id_goes_by_its_first_words():
    assert document_name(None, "\ufeff\n\n  Lease of\n the barn") == "Lease of the barn"
    assert document_name(None, "Lease of the barn " * 9) == "Lease of the barn " * 3 + "Lease…"

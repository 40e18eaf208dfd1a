"""The words that `windows.top_k` compares."""

import sys
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chunker.windows.words import split_words
from tests.awkward_text import fragments
from tests.reference import words_of


def found(*texts):
    """For each text, its words with the characters at which they start."""
    words = split_words(texts)
    spellings = list(words.vocabulary)
    pairs = list(zip(words.places.tolist(), words.numbers.tolist(), strict=True))
    bounds = words.text_places.tolist()
    return [
        sorted((place - start, spellings[number]) for place, number in pairs if start <= place < stop)
        for start, stop in pairwise(bounds)
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The party's FEE: 1,500", ["the", "party", "s", "fee", "1", "500"]),
        ("governed 12345678", ["govern", "governed", "12345678"]),
        ("İzmir, Ｏｓｌｏ", ["izmir", "oslo"]),
        ("किराया है", ["किराया", "है"]),
        ("付押金5元", ["付", "付押", "押", "押金", "金", "5", "元"]),
        ("น้ำดี", ["น้", "น้ํา", "ํา", "ําดี", "ดี"]),
        ("\u1107\u1169\u110c\u1173\u11bc", ["보", "보증", "증"]),
        ("\u0301 ❤\ufe0f _ \xad", []),
        ("", []),
    ],
)
def test_words(text, expected):
    assert [word for _, word in found(text)[0]] == expected


@given(st.lists(st.lists(fragments, max_size=12).map("".join), max_size=4))
def test_texts_are_split_as_each_is_alone_by_the_reference(texts):
    assert found(*texts) == [sorted(words_of(text)) for text in texts]


def test_every_letter_gives_a_word():
    letters = [chr(point) for point in range(sys.maxunicode + 1) if chr(point).isalnum()]
    words = split_words(letters)
    assert "" not in words.vocabulary
    lacking = set(words.text_places[:-1].tolist()) - set(words.places.tolist())
    assert len(lacking) == 0x1200 - 0x1160  # the vowels and ends of Hangul syllables, which need a beginning

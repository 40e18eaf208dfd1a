"""Written answers get their place."""

import pytest

from chunker.answering.replies import place_reply
from chunker.windows.passages import Span

TEXT = 'The "Havørn" left\r\n  Bergen (at noon). Die Straße: no answer came to the ferry.'
PASSAGE = Span(TEXT, 100, 100 + len(TEXT))


def placed(reply):
    return place_reply(reply, -1.0, PASSAGE, "NO ANSWER")


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("(at noon)", "(at noon)"),
        ('"Havørn"', '"Havørn"'),
        ("HAVØRN", "Havørn"),
        (" left Bergen\n", "left\r\n  Bergen"),
        ("“die straße”", "Die Straße"),
        ("the", "the"),
        ("no answer came", "no answer came"),
        ("<think>Is it the ferry?</think>\n\nBergen", "Bergen"),
        ("The prompt opened this thought.</think>Bergen", "Bergen"),
    ],
)
def test_a_quote_gets_the_contexts_own_characters(reply, text):
    found = placed(reply)
    assert (found.text, found.start, found.end) == (text, 100 + TEXT.index(text), 100 + TEXT.index(text) + len(text))
    assert not found.ambiguous


def test_a_quote_that_is_there_twice_is_the_first_and_ambiguous():
    assert (placed("THE").start, placed("THE").ambiguous) == (100, True)


@pytest.mark.parametrize("reply", ["Bergen at noon", "Bergn", "It left Bergen", ".*", '""'])
def test_anything_else_stays_as_it_was_written(reply):
    assert (placed(reply).text, placed(reply).start, placed(reply).end) == (reply, None, None)


@pytest.mark.parametrize("reply", ["NO ANSWER", "No answer.", '"NO ANSWER"', " \n", "<think>Cut off in Bergen"])
def test_no_answer_is_not_looked_for(reply):
    assert (placed(reply).text, placed(reply).start) == ("", None)

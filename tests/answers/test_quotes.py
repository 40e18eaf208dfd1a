"""Written answers get their place."""

import pytest

import chunker
from chunker.answers.text_decoder import place_reply
from chunker.readers.reader import Reply
from chunker.windows.passages import Span
from tests.chat import CHAT
from tests.support import FERRY, read_jsonl, row

TEXT = 'The "Havørn" left\r\n  Bergen (at noon). Die Straße: no answer came to the ferry.'
PASSAGE = Span(TEXT, 100, 100 + len(TEXT))


def placed(reply):
    return place_reply(Reply(reply, -1.0), PASSAGE, "NO ANSWER").candidate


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


def test_a_quote_that_is_there_twice_is_the_first():
    assert placed("THE").start == 100


@pytest.mark.parametrize(
    ("reply", "flaws"),
    [
        (Reply("the"), ()),  # since only one is exact
        (Reply("THE"), ("ambiguous",)),
        (Reply("Oslo"), ("unplaced",)),
        (Reply("NO ANSWER"), ()),
        (Reply("It left B", cut_off=True), ("cut_off", "unplaced")),
        (Reply("<think>It left B", cut_off=True), ("cut_off",)),
    ],
)
def test_a_placed_reply_tells_what_is_doubtful_about_it(reply, flaws):
    assert place_reply(reply, PASSAGE, "NO ANSWER").flaws == flaws


@pytest.mark.parametrize(("reply", "text"), [("izmir", "İZMİR"), ("KIRMIZI", "kırmızı"), ("οδος α", "ΟΔΟΣ  Α")])
def test_letters_with_odd_capitals_keep_their_places(reply, text):
    context = "İİ İZMİR kırmızı ΟΔΟΣ  Α"
    found = place_reply(Reply(reply), Span(context, 0, len(context)), "").candidate
    assert (found.text, found.start) == (text, context.index(text))


@pytest.mark.parametrize("reply", ["Bergen at noon", "Bergn", "It left Bergen", ".*", '""'])
def test_anything_else_stays_as_it_was_written(reply):
    assert (placed(reply).text, placed(reply).start, placed(reply).end) == (reply, None, None)


@pytest.mark.parametrize("reply", ["NO ANSWER", "No answer.", '"NO ANSWER"', " \n", "<think>Cut off in Bergen"])
def test_no_answer_is_not_looked_for(reply):
    assert (placed(reply).text, placed(reply).start) == ("", None)


@pytest.mark.parametrize(
    ("reply", "start"),
    [("No", None), ("Yes", None), ("19", 28), ("rooms", 31), ("Novem", 3), ("None", 47), ("none", None), ("北京", 63)],
)
def test_whole_words_come_first_and_a_short_reply_must_be_one(reply, start):
    text = "In November 1931, Bedrooms: 19 rooms for eyes. None of them. 他在北京住"
    assert place_reply(Reply(reply), Span(text, 0, len(text)), "none").candidate.start == start


def test_in_a_chat_a_quote_ranks_before_a_likelier_text_that_is_not_in_its_window(project):
    project.run([row(FERRY), row(FERRY, question="Which two?")], **CHAT)
    passages, scores = list(chunker.open(project.output).passages()), [-1.0, -5.0, -2.0, -3.0]
    replies = zip(["At dawn", "at night", "Bergen", "Bergen"], scores, passages, strict=True)
    project.write(
        "replies.jsonl", [{"window_id": each.window_id, "text": text, "score": score} for text, score, each in replies]
    )
    project.invoke("merge", "out", "replies.jsonl", "--to", "a.jsonl")
    first, second = read_jsonl(project.folder / "a.jsonl")
    assert [(each["text"], each["start"]) for each in first["candidates"]] == [("at night", 54), ("At dawn", None)]
    assert (first["text"], first["spans"]) == ("at night", first["candidates"][:1])
    assert [each["start"] for each in second["spans"]] == [15, 47]

"""Replies as models write them, and the places that their quotes get."""

import json

import pytest

import chunker
from chunker.answers.quotes import Searchable
from chunker.answers.replies import ReplyParser
from tests.chat import SHORT_CHAT
from tests.support import FERRY, read_jsonl, row

LEASE = "The fee is 1500 euros. It is non-refundable. None of the tenant's rights is unlawful."
FEE = "The fee is 1500 euros"


def read(reply, text=LEASE, no_answer="NO ANSWER", one_per_line=False, is_cut_off=False):
    """The document's text for each quote, or None for one that has no place."""
    quotes = ReplyParser(Searchable(text), no_answer, one_per_line).quotes(reply, is_cut_off)
    return [text[slice(*each.places[0])] if each.places else None for each in quotes]


@pytest.mark.parametrize(
    "dress",
    [
        "**{}**",
        "*{}*",
        "`{}`",
        "“{}”",
        "«{}»",
        "> {}",
        "- {}",
        "1. {}",
        "a) {}",
        "<answer>{}</answer>",
        "Answer: {}",
        "**Answer:** {}",
        "1. **Quote:** “{}”",
        "The passage says: {}",
        'Answer: The passage says: "{}"',
        'The passage says "{}"',
        'The sum that is due is "{}"',
        "According to the passage, {}",
        "Yes, {}",
        "Gebühr: {}",
        "答案：{}",
        '"{}" (Section 3)',
        '"{}" This shows the cost.',
        '- "{}" – the clause on fees',
        'Sure! Here is the exact quote from the passage that answers the question: "{}"',
        'Why it is not free: "{}"',
        "{} [1]",
        "\\boxed{{{}}}",
        '{{"quote": "{}"}} I hope that this helps.',
        "### Answer\n{}",
        "## Unlawful\n{}",
        "**Quote:** {}\n**Source:** rights",
        "Here is the quote:\n\n> {}\n\nI hope that this helps.",
        "{}\nThis sentence states the fee.",
        "{}\nNO ANSWER",
        "{}\n[1]",
        "{}\n[ ]",
        "```text\n{}\n```",
        '{{"quote": "{}"}}',
        '{{"answer": "Yes", "quote": "{}", "confidence": "unlawful"}}',
        'Here you are:\n```json\n{{\n  "quotes": [\n    "{}"\n  ]\n}}\n```',
        '{{"answer": false, "quote": "{}"}}',
        '["{}"]',
    ],
)
def test_a_true_quote_is_placed_in_any_dress_and_a_changed_one_in_none(dress):
    assert list(filter(None, read(dress.format(FEE)))) == [FEE]
    for changed in (
        "The fee is 150 euros",
        "The cost is 1500 euros",
        "The fee 1500 euros",
        "The fee is just 1500 euros",
    ):
        assert not any(read(dress.format(changed)))


@pytest.mark.parametrize(
    ("reply", "text", "found"),
    [
        ("The fee is **1500 euros**", LEASE, FEE),
        ("1500 euros!", LEASE, "1500 euros"),
        ('"1500 EUROS."', LEASE, "1500 euros."),
        ("tenant’s rights", LEASE, "tenant's rights"),
        ("tenant", LEASE, "tenant"),
        ("nonrefundable", LEASE, "non-refundable"),
        ("non-\nrefundable", LEASE, "non-refundable"),
        ("The fee … euros", LEASE, FEE),
        ("The fee [...] It is ... rights", LEASE, LEASE[:72]),
        ("the ... end", "the start, and the very end", "the very end"),
        ("None of the tenant's rights", LEASE, "None of the tenant's rights"),
        ("no answer came", "So no answer came.", "no answer came"),
        ("final offer", "A ﬁnal o\xadffer.", "ﬁnal o\xadffer"),
        ("the refund", "Ask for the re-\r\nfund.", "the re-\r\nfund"),
        ("3 - 5 days", "In 3–5 days.", "3–5 days"),
        ("cafe\u0301 noir", "Un café noir.", "café noir"),
        ("Việt", "Ở Viê\u0323t Nam", "Viê\u0323t"),
        ("izmir KIRMIZI", "İİ İZMİR kırmızı", "İZMİR kırmızı"),
        ("οδος α", "Η ΟΔΟΣ  Α", "ΟΔΟΣ  Α"),
        ("DIE STRASSE", "Die Straße: lang", "Die Straße"),
        ("北京住了", "他在北京\n住了三年", "北京\n住了"),
        ("他在北\n京住", "他在北京住了三年", "他在北京住"),
        ("서울", "그는 서울에서 산다", "서울"),
        ("القاهرة", "دمشق والقاهرة", "القاهرة"),
        ("$ 1,500.50", "Pay $1,500.50 now", "$1,500.50"),
        ("30", "A 30-day notice", "30"),
        ("500", "Rates: 4.5 500 12", "500"),
        ("- it is", "Yes – it is.", "it is"),
        ("1 500", "Pay 1500 now", "1500"),
        ("p<0.05", "With p < 0.05.", "p < 0.05"),
        ("在15\n00年", "他在1500年", "在1500年"),
        ("**Acme Ltd**\nThat firm sells.", "The seller is Acme Ltd, of Oslo.", "Acme Ltd"),
        ("May 1 2020", "On May 1, 2020.", "May 1, 2020"),
        ("(AT NOON)", "It left (at noon).", "(at noon)"),
        ('"HAVØRN"', 'The "Havørn" left', '"Havørn"'),
        ('"HAVØRN"', 'The "Havørn II" left', "Havørn"),
        ("**2. TERM**", "1. Fee 2. Term", "2. Term"),
        ("Answer: 1500", "Fee: 1500", "1500"),
        ("[***]", "The fee is [***] a year.", "[***]"),
        ("left\nBergen", "It left Bergen.", "left Bergen"),
        ("IT LEFT.\nIt came back", "It left.\n\nIt came back.", "It left.\n\nIt came back"),
        ('"caf\\u00e9\\nnoir"', "Un café noir.", "café noir"),
        ('Send: {"fee": 3}\nNow', 'Send: {"fee": 3}\n\nNow.', 'Send: {"fee": 3}\n\nNow'),
        ('{"answer": 1500}', LEASE, "1500"),
        ("b < |im_end|> c", "a b <|im_end|> c d", "b <|im_end|> c"),
    ],
)
def test_a_quote_gets_the_documents_own_characters(reply, text, found):
    assert read(reply, text) == [found]


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("500 euros", LEASE),
        ("1. 500 euros", LEASE),
        ("The fee is 150", LEASE),
        ("lawful", LEASE),
        ("refundable", LEASE),
        ("It is non", LEASE),
        ("euros … The fee", LEASE),
        ("The cost … euros", LEASE),
        ("The cost is **1500 euros**", LEASE),
        ('The passage does not say that "The fee is 1500 euros"', LEASE),
        (".*", LEASE),
        ("Yes", "Yes, it is."),
        ("**No.**", "No. 3 is late."),
        ("Answer: No", "No fee is due."),
        ("fund", "Ask for the re-\nfund."),
        ("fund", "Ask for the re\xadfund."),
        ("inal", "A ﬁnal offer."),
        ("You can", "You can't go."),
        ("cafe", "Un café noir."),
        ("cafe", "Un cafe\u0301 noir."),
        ("15 days", "In 1.5 days."),
        ("5 days", "In 1.5 days."),
        ("1.500", "Pay 1,500 now."),
        ("500", "Pay 1,500 now."),
        ("500", "Pay 1 500 now."),
        ("19", "With COVID-19."),
        ("is 5 degrees", "It is -5 degrees."),
        ("5 degrees", "It is -5 degrees."),
        ("pages 12 and 3", "On pages 1, 2 and 3."),
        ("p > 0.05", "With p < 0.05."),
        ("aged ≤ 65", "Those aged ≥ 65."),
        ("CD4- cells", "In CD4+ cells."),
        ("Yes, it is.", LEASE),
        ("The answer is not available.", "The data is not available."),
        ('"The fee" is not mentioned.', LEASE),
        ("The fee is\n2000\neuros", LEASE),
        ("**Governing Law**\nThe passage is silent on this.", "It ends.\nGoverning Law\nThat of Ohio."),
        ("35 days", "In 3-5 days."),
        ("€500", "Pay $500 now."),
        ("5 a year", "It is 5% a year."),
        ("500年", "在1500年"),
        ("भार", "भारत एक देश है"),
        ("Exhibit A: two years", "Exhibit B: two years."),
        ("Period: two years", "Term: two years."),
        ("Term: years in all", "Term: two years in all."),
        ('The buyer is "Acme"', 'The seller is "Acme".'),
        ("The fee is due\nin ten days of work", "The fee is due\nin two days of work."),
        ("The sum is due\nin two days", "The fee is due in two days."),
        ("The fee is\nin two days", "The fee is due\nin two days."),
        ("The fee is due\ntoday", "The fee is due\nmonthly."),
    ],
)
def test_no_part_of_a_word_a_number_or_a_misquote_is_placed(reply, text):
    assert read(reply, text) == [None]


@pytest.mark.parametrize(
    "reply",
    [
        "NO ANSWER",
        "No answer.",
        "**NO ANSWER**",
        "NO ANSWER. The passage only says:\nThe fee is 1500 euros.",
        "Answer: NO ANSWER",
        "The passage does not say. NO ANSWER",
        "It does not say. No answer.",
        "It only discusses:\n- The fee\n- rights\n\nNO ANSWER",
        "The fee is 1500 euros.\nFinal answer: NO ANSWER",
        "<reasoning>\nThe fee is 1500 euros.\n</reasoning>\n<answer>NO ANSWER</answer>",
        '{"answer": "NO ANSWER", "evidence": "The fee is 1500 euros."}',
        '{"answerable": false, "closest": "The fee is 1500 euros."}',
        "None",
        "none.",
        "Answer: None",
        "N/A",
        "",
        '""',
        "[]",
        "{}",
        "null",
        '{"quote": null}',
        '{"quote": "", "reason": "The fee is 1500 euros"}',
        '```json\n{"quotes": ["NO ANSWER"]}\n```',
    ],
)
def test_no_answer_is_never_looked_for(reply):
    assert read(reply, LEASE + " No answer. N/A [] null") == []


def test_a_quote_may_begin_with_the_words_for_no_answer():
    assert read("**None of the tenant's rights**", no_answer="NONE") == ["None of the tenant's rights"]
    assert read("None of this is about pets.", no_answer="NONE") == []
    assert read("Nonetheless", no_answer="NONE") == [None]


@pytest.mark.parametrize("one_per_line", [False, True])
@pytest.mark.parametrize(
    "quotes", [["1500 euros", "tenant's rights"], [f"{FEE}.", "It is non-refundable."], ["unlawful", "fee"]]
)
def test_several_quotes_are_all_placed(quotes, one_per_line):
    forms = ["{}\n{}", "Quotes:\n1. {}\n2. {}\nThat is all.", '"{}" and "{}"', '{{"quote": "{}"}}\n{{"quote": "{}"}}']
    for reply in (json.dumps(quotes), *(form.format(*quotes) for form in forms)):
        assert list(filter(None, read(reply, one_per_line=one_per_line))) == quotes


def test_a_misquote_among_several_is_kept_but_a_remark_is_not():
    assert read("Quotes:\n- 1500 euros\n- 30 days\nThat is all.") == ["1500 euros", None]
    assert read("1500 euros\n30 days", one_per_line=True) == ["1500 euros", None]


def test_lines_that_were_asked_for_are_quotes_of_their_own():
    text = "Acme, Zenith\n(a) It is due.\n(b) It is late."
    lines = ["Acme", "Zenith", "(a) It is due.", "(b) It is late."]
    assert read("\n".join(lines), text, one_per_line=True) == lines
    assert read("Acme\nAcme and", '("Acme"). ACME and X. Acme and', one_per_line=True) == ["Acme", "Acme and"]


def test_a_quote_takes_a_place_that_no_other_has():
    long, short = ReplyParser(Searchable("Acme Ltd, or Acme")).quotes("Acme Ltd\nAcme")
    assert (long.places, short.places) == ([(0, 8)], [(13, 17), (0, 4)])
    _, later = ReplyParser(Searchable("Otis, then Acme and Otis")).quotes("Acme\nOtis")
    assert later.places[0] == (20, 24)


def test_a_word_that_the_limit_of_tokens_or_the_window_cut_is_completed():
    assert read("The fee is 15", is_cut_off=True) == ["The fee is 1500"]
    assert read('["1500 euros", "tenant\'s ri', is_cut_off=True) == ["1500 euros", "tenant's rights"]
    assert Searchable(LEASE, 12, 19).places("500 eur") == [(11, 21)]


@pytest.mark.parametrize("unit", ["a", " ", "\n", '"', "[", "a: ", "<a", "1.", "... ", "fee\n", "{0}\n", "fee … "])
def test_a_reply_that_never_ends_is_read(unit):
    reply = "".join(map(unit.format, range(30_000)))
    assert read(reply.strip()) in ([], [None], ["fee"])


def test_in_a_chat_a_quote_ranks_before_a_likelier_text_that_is_not_in_its_window(project):
    project.run([row(FERRY), row(FERRY, question="Which two?")], **SHORT_CHAT)
    passages = list(chunker.open(project.output).passages())
    replies = zip(["At dawn", "at night", "Bergen\nnoon", "Bergen"], [-1.0, -5.0, -2.0, -3.0], passages, strict=True)
    project.write(
        "replies.jsonl", [{"window_id": each.window_id, "text": text, "score": score} for text, score, each in replies]
    )
    project.invoke("merge", "out", "replies.jsonl", "--to", "a.jsonl")
    first, second = read_jsonl(project.folder / "a.jsonl")
    assert [(each["text"], each["start"]) for each in first["candidates"]] == [("at night", 54), ("At dawn", None)]
    assert (first["text"], first["spans"]) == ("at night", first["candidates"][:1])
    assert [each["start"] for each in second["spans"]] == [15, 25, 47]

"""Seeded quotes in several scripts: a true one is placed however it is dressed, and a changed one is not."""

import json
import random
import unicodedata

import pytest

from chunker.answers.quotes import Searchable
from chunker.answers.replies import ReplyParser

SYLLABLES = {
    "Latin": "ka re mi to fi sé nü la vo ße ç đi ffo",
    "Cyrillic": "ка ре ми то жи ёл ну ла йо ща",
    "Greek": "κα ρε μί το σω λύ νη φά",
    "Devanagari": "का रे मि तो सू ल ना प्र",
    "Arabic": "سا ري مُ تو أن قد زه",
    "Korean": "가 레 미 토 한 국 말 산",
    "Chinese": " ".join(map(chr, range(0x4E00, 0x4F00))),
    "Thai": "กา เร มิ โต น้ำ ขอ ดี",
}
DRESSES = [
    *("{}", "**{}**", "_{}_", "`{}`", '"{}"', "“{}”", "「{}」", "> {}", "- {}", "1. {}", "<quote>{}</quote>"),
    *("Answer: {}", "**Quote:** {}", 'The passage says: "{}"', "```\n{}\n```", "Here it is:\n\n{}"),
    "{}\n\nThis part of the passage answers the question.",
]
ROUNDS = 400


def new_word(chance, script):
    if chance.random() < 0.1:
        return chance.choice(["2{}", "${}.50", "4.{}%", "1,{}"]).format(chance.randrange(100, 1000))
    return "".join(chance.choices(SYLLABLES[script].split(), k=chance.randint(3, 5)))


def new_gap(chance, script):
    if script in ("Chinese", "Thai"):
        return chance.choices(["", "，", "。", "：", "\n"], [20, 3, 2, 1, 1])[0]
    return chance.choices(
        [" ", ", ", ". ", ": ", "\n", ".\n\n", " – ", " (", ") ", ' "'], [40, 4, 3, 1, 3, 1, 1, 1, 1, 1]
    )[0]


def joined(words, gaps):
    """Numbers get a space, or two would be one."""
    pairs = zip(words, [*gaps[: len(words) - 1], ""], strict=True)
    return "".join(word + (gap or " " * word.isascii()) for word, gap in pairs).strip()


def dressed(chance, quote):
    rewritten = chance.choice(
        [
            quote,
            quote.upper(),
            unicodedata.normalize("NFD", quote),
            " ".join(quote.split()),
            quote.replace("fi", "ﬁ").replace("–", "-").replace('"', "”"),
            quote.replace(", ", " ").replace("，", ","),
            quote + "!",
        ]
    )
    if chance.random() < 0.2:
        value = chance.choice([[rewritten], {"quote": rewritten}, {"answers": [{"text": rewritten}]}])
        return json.dumps(value, ensure_ascii=chance.random() < 0.5)
    return chance.choice(DRESSES).format(rewritten)


def trials(script):
    """Yield a window, the place of a quote in it, and that quote dressed, as it is and with one word changed."""
    chance = random.Random(script)
    for _ in range(ROUNDS):
        words = [new_word(chance, script) for _ in range(60)]
        gaps = [new_gap(chance, script) for _ in words]
        first = chance.randrange(40)
        own = words[first : first + chance.randint(3, 20)]
        quote = joined(own, gaps[first:])
        at = chance.randrange(len(own))
        changed = joined([*own[:at], "".join(SYLLABLES[script].split()[:6]), *own[at + 1 :]], gaps[first:])
        text = joined(words, gaps)
        yield (
            text,
            (text.index(quote), text.index(quote) + len(quote)),
            dressed(chance, quote),
            dressed(chance, changed),
        )


def places(text, reply):
    quotes = ReplyParser(Searchable(text), "NO ANSWER").quotes(reply)
    return [each.places[0] for each in quotes if each.places]


@pytest.mark.parametrize("script", SYLLABLES)
def test_true_quotes_are_placed_and_changed_ones_are_not_even_in_part(script):
    missed = []
    misplaced = []
    for text, place, true, changed in trials(script):
        if [text[start:end].strip('"()') for start, end in places(text, true)] != [text[slice(*place)]]:
            missed.append((text[slice(*place)], true))
        if places(text, changed):
            misplaced.append((text[slice(*place)], changed))
    assert len(missed) <= ROUNDS / 100, missed
    assert len(misplaced) <= ROUNDS / 100, misplaced

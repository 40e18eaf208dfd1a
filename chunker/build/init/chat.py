"""The settings of a first chat config that depend on the questions and answers."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from chunker.build.init.guess import Guess
from chunker.build.init.records import rows_of
from chunker.config.schema import Input
from chunker.inputs.answers import GivenAnswer, UnreadableError, parse_answers
from chunker.inputs.placing import mentions
from chunker.inputs.rows import Roles

_MAX_LENGTH = 1024
_TARGET_TOKENS = 128
_MOST_TARGET_TOKENS = 512
_FITTING_PERCENT = 95  # of the rows with answers have room for all of them in one target
_LONGEST_SHARING_QUESTION = 256  # tokens; room for a longer one would cost all others too much
_SPARE = 1.25  # times the longest question, so that one more question seldom moves the cuts
_RECURRING = 2 / 3  # of all pairs of a question and a document; the first records may end inside a document


class ChatSettings(NamedTuple):
    max_length: int = _MAX_LENGTH
    question_room: int | None = None
    quotes_all: bool = False
    max_target_tokens: int = _TARGET_TOKENS


class _Pair(NamedTuple):
    question: str
    document: str  # its text, or else its id
    answers: int
    separate: list[str]  # the texts of the answers that are no variants of another


def chat_settings(guess: Guess, count_tokens: Callable[[str], int]) -> ChatSettings:
    pairs = list(_pairs(guess))
    settings = ChatSettings()
    if guess.documents.get("pairing") == "all" or _questions_recur(pairs):
        lengths = map(count_tokens, {pair.question for pair in pairs})
        longest = max((each for each in lengths if each <= _LONGEST_SHARING_QUESTION), default=0)
        settings = settings._replace(question_room=_rounded_up(_SPARE * longest, 16) or None)
    # Where several people answered each question, a few of them chose different places.
    with_several = [pair for pair in pairs if pair.answers > 1]
    if 2 * sum(len(pair.separate) > 1 for pair in with_several) > len(with_several):
        totals = [count_tokens(" \n".join(pair.separate)) for pair in pairs if pair.separate]
        needed = _rounded_up(float(np.percentile(totals, _FITTING_PERCENT)) + 1, 64)  # one ends the turn
        limit = min(max(needed, _TARGET_TOKENS), _MOST_TARGET_TOKENS)
        max_length = _MAX_LENGTH + limit - _TARGET_TOKENS  # so that passages keep their room
        settings = settings._replace(quotes_all=True, max_target_tokens=limit, max_length=max_length)
    return settings


def _rounded_up(number: float, step: int) -> int:
    return math.ceil(number / step) * step


def _questions_recur(pairs: list[_Pair]) -> bool:
    questions = len({pair.question for pair in pairs})
    documents = len({pair.document for pair in pairs})
    asked = len({(pair.question, pair.document) for pair in pairs})
    return questions > 1 and documents > 1 and asked > _RECURRING * questions * documents


def _pairs(guess: Guess) -> Iterator[_Pair]:
    """Parse the first records as a run would, and leave out the bad rows."""
    columns = {role: column for role, column in guess.columns.items() if column}
    settings = Input.model_validate({"columns": columns, "documents": guess.documents or None, **guess.options})
    roles = Roles.of(settings, False)
    for record in rows_of(guess.records, settings.explode):
        row, context = roles.parse(record)
        if row.problem:
            continue
        try:
            given = parse_answers(row.answers, row.starts, row.ends, context or "")
        except UnreadableError:
            continue
        answers = [each for each in given if each.text.strip() not in settings.no_answer]
        separate = _separate_texts(answers, context or "")
        yield _Pair(row.question, context or row.document_id or "", len(answers), separate)


def _separate_texts(answers: list[GivenAnswer], context: str) -> list[str]:
    """List the texts of the answers that have a place, and neither overlap nor repeat one before them."""
    places = []
    for text, start, end in answers:
        if start is not None:
            places.append((start, end or start + len(text), text or context[start:end]))
        elif text:
            places += [(*span, text) for span in mentions(context, text)[:1]]
    texts = []
    reached = 0
    for start, end, text in sorted(places):
        if start >= reached and not (text and text in texts):
            texts.append(text)
            reached = end
    return texts

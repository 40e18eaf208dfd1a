"""Recognizes the labels that the page saves, and follows them into a document that has changed."""

import re
import unicodedata
from functools import lru_cache

from chunker import digests
from chunker.inputs.fields import Record
from chunker.inputs.placing import only_place

_DIGEST = re.compile("[0-9a-f]{16}")


def is_saved_label(record: Record) -> bool:
    """Tell whether a record has the fields of a label that the page saved of a document with an id."""
    has_fields = record.keys() >= {"document_id", "question", "answers", "digest"}
    return has_fields and _DIGEST.fullmatch(str(record["digest"])) is not None


def text_digest(context: str) -> str:
    """Return a label's `digest`. It leaves out the question, so that a person may reword that in the file."""
    return context_digest(context)[:16]


@lru_cache(1)  # neighbouring samples often share a long one
def context_digest(context: str) -> str:
    return digests.of_bytes(context.encode())


def question_key(question: str) -> str:
    """Leave out what makes no other question: white space, case, and how accents are composed."""
    return " ".join(unicodedata.normalize("NFD", question).casefold().split())


def follow_quotes(texts: list[str], context: str) -> list[tuple[str, int]] | None:
    """Return each quote with its start in a document that has changed, or None if their label is outdated."""
    if not texts:  # the new text may have an answer
        return None
    followed = []
    for text in dict.fromkeys(texts):
        start = only_place(context, text) if text else None
        if start is None:
            return None
        followed.append((text, start))
    return followed

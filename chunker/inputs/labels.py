"""Tells whether a label was made on a document's present text, and where its quotes are if it was not."""

from functools import lru_cache

from chunker import digests
from chunker.inputs.placing import only_place


def sample_digest(question: str, context: str) -> str:
    """Tell a question on a document from any other. The question's white space does not count."""
    return digests.of_bytes(f"{context_digest(context)} {' '.join(question.split())}".encode())[:16]


@lru_cache(1)  # neighbouring samples often share a long one
def context_digest(context: str) -> str:
    return digests.of_bytes(context.encode())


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

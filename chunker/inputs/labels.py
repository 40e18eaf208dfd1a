"""Tells whether a label was made on a document's present text, and where its quotes are if it was not."""

from functools import lru_cache

from chunker import digests


def sample_digest(question: str, context: str) -> str:
    """Tell a question on a document from any other. The question's white space does not count."""
    return digests.of_bytes(f"{context_digest(context)} {' '.join(question.split())}".encode())[:16]


@lru_cache(1)  # neighbouring samples often share a long one
def context_digest(context: str) -> str:
    return digests.of_bytes(context.encode())

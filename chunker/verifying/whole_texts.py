"""Tokens straight from the library, for `verify`: no cut rule and no cache has a part in them."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from chunker.arrays import Array, bounds_of
from chunker.encoding.backend import Backend
from chunker.encoding.encoder import MAX_PIECE_BYTES, Tokens
from chunker.encoding.tokenizer import Tokenizer

# The library takes over 200 bytes of memory a byte, so it gets a longer text in stretches that overlap. In characters:
_STRETCH, _OVERLAP = 500_000, 4000


def encode_whole(tokenizer: Tokenizer, texts: list[bytes]) -> Tokens:
    """A text that a run refuses as too long has no tokens here either."""
    too_long = np.array([len(text) >= MAX_PIECE_BYTES and tokenizer.encode([text]).too_long[0] for text in texts], bool)
    tables = [
        np.concatenate(list(_stretches(tokenizer.backend, "" if is_refused else text.decode())))
        for text, is_refused in zip(texts, too_long, strict=True)
    ]
    table = np.concatenate(tables)
    return Tokens(table[:, 0].copy(), table[:, 1:].copy(), bounds_of(list(map(len, tables))), too_long)


def _stretches(backend: Backend, text: str) -> Iterator[Array]:
    """One takes over from another in the middle of their overlap, if they have the same tokens there.

    Inside one long word they could agree by chance, so that is the last resort.
    """
    start, stop, taken = 0, _STRETCH, 0
    tokens = _encode(backend, text, start, stop)
    while stop < len(text):
        low, high = stop - _OVERLAP // 2, stop - _OVERLAP // 4
        following = _encode(backend, text, stop - _OVERLAP, stop + _STRETCH)
        ours, theirs = _starting_in(tokens, low, high), _starting_in(following, low, high)
        may_join = len(text[low:high].split()) > 1 or stop - start >= 4 * _STRETCH
        if may_join and len(ours) and np.array_equal(tokens[ours], following[theirs]):
            yield tokens[taken : ours[0]]
            start, stop, taken, tokens = stop - _OVERLAP, stop + _STRETCH, theirs[0], following
        else:
            stop += stop - start
            tokens = _encode(backend, text, start, stop)
    yield tokens[taken:]


def _starting_in(tokens: Array, low: int, high: int) -> Array:
    return np.flatnonzero((low <= tokens[:, 1]) & (tokens[:, 1] < high))


def _encode(backend: Backend, text: str, start: int, stop: int) -> Array:
    """A row for each token: its id, and its start and end in the whole text."""
    ids, offsets = backend.encode(text[start:stop])
    pairs = np.fromiter(chain.from_iterable(offsets), np.int32, 2 * len(ids)).reshape(-1, 2)
    return np.column_stack([np.array(ids, np.int32), pairs + np.int32(start)])

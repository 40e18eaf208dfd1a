"""Tokenizes each distinct piece of text once, and assembles whole texts from the pieces with NumPy.

Where cutting is not exact, a text is one piece, and is still tokenized only once.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bounds_of, run_numbers, slices, to_arrow, to_numpy
from chunker.tokens.backend import Backend
from chunker.tokens.cache import KEY_BYTES, EncodedPieces, Exchange, Keys, PieceCache
from chunker.tokens.pieces import PieceRule

# Never part of UTF-8. It sets a text's first piece apart, which some tokenizers treat differently.
_START = b"\xff"
# Later pieces are encoded behind this word, so that none of them seems to start a text.
_ANCHOR = "a"
_PIECES_PER_CALL = 256
# A token's start and end travel as the two halves of one number. A multiple of this moves both.
_BOTH_OFFSETS = (1 << 32) + 1
_CACHE_BYTES = 64 << 20
# Batches this small keep their arrays in the processor's cache.
_BATCH_BYTES = 1 << 20
# The library takes over 200 bytes of memory for each byte of a piece.
MAX_PIECE_BYTES = 8 << 20


@dataclass(frozen=True)
class Tokens:
    """The tokens of several texts, end to end."""

    ids: Array  # int32
    offsets: Array  # int32, shape (tokens, 2): characters from the start of each text
    bounds: Array  # text i has the tokens [bounds[i], bounds[i + 1])
    too_long: Array  # the texts that have no tokens here, because a piece of theirs is over the limit


class Encoder:
    """Safe to share between threads."""

    def __init__(self, backend: Backend, rule: PieceRule) -> None:
        self.backend, self.rule = backend, rule
        self._cache = PieceCache()
        self._lock = threading.Lock()
        self._exchange: Exchange | None = None

    @contextmanager
    def sharing_pieces(self) -> Iterator[None]:
        """Processes that are forked within this share the pieces that they tokenize."""
        with closing(Exchange()) as self._exchange:
            try:
                yield
            finally:
                self._exchange = None

    def encode(self, texts: Sequence[str | bytes]) -> Tokens:
        """Bytes are UTF-8."""
        parts = [text.encode() if isinstance(text, str) else text for text in texts]
        sizes = np.array([len(part) + 1 for part in parts], np.int64)
        batches = [self._encode_batch(parts[batch], sizes[batch]) for batch in slices(sizes, _BATCH_BYTES)]
        nothing = np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, bool)
        ids, offsets, lengths, too_long = map(np.concatenate, zip(nothing, *batches, strict=True))
        return Tokens(ids, offsets.view(np.int32).reshape(-1, 2), bounds_of(lengths), too_long)

    def _encode_batch(self, parts: list[bytes], sizes: Array) -> tuple[Array, Array, Array, Array]:
        """Ids and offsets, and for each text its number of tokens and whether it is too long."""
        data = np.frombuffer(_START.join([b"", *parts, bytes(KEY_BYTES)]), np.uint8)
        starts = bounds_of(sizes)
        cuts = starts if self.rule.obstacle else self._cuts(data, starts)
        if starts[-1] <= _BATCH_BYTES:
            return *self._tokens(data, cuts, np.searchsorted(cuts, starts))[:3], np.zeros(len(parts), bool)
        # This is one long text, which is taken a stretch at a time.
        if np.diff(cuts).max() > MAX_PIECE_BYTES:
            return np.empty(0, np.int32), np.empty(0, np.int64), np.zeros(1, np.int64), np.ones(1, bool)
        stretches, before = [], 0
        for pieces in slices(np.diff(cuts), _BATCH_BYTES):
            own = cuts[pieces.start : pieces.stop + 1]
            ids, offsets, _, characters = self._tokens(data, own, np.array([0, len(own) - 1]))
            stretches.append((ids, offsets + before * _BOTH_OFFSETS))
            before += characters
        ids, offsets = map(np.concatenate, zip(*stretches, strict=True))
        return ids, offsets, np.array([len(ids)]), np.zeros(1, bool)

    def _tokens(self, data: Array, cuts: Array, text_bounds: Array) -> tuple[Array, Array, Array, int]:
        with self._lock:
            if self._cache.nbytes > _CACHE_BYTES:
                self._cache = PieceCache()
            self._swap_pieces()
            return self._assemble(self._numbers(data, cuts), text_bounds)

    def _cuts(self, data: Array, starts: Array) -> Array:
        """Where each piece starts, and where the last one ends."""
        marks = self.rule.marks(data)
        marks[starts[:-1] + 1] = False
        # Not `np.unique`, whose first call imports `numpy.ma`, in every worker.
        for at in set(np.searchsorted(starts, self.rule.deleted_controls(data[: starts[-1]]), "right").tolist()):
            marks[starts[at - 1] : starts[at]] = False
        marks[starts] = True
        return np.flatnonzero(marks)

    def _numbers(self, data: Array, cuts: Array) -> Array:
        """Each piece's number in the cache. Only distinct pieces that no key settles become Python objects."""
        cache, keys = self._cache, Keys.of(data, cuts)
        numbers, missed = cache.recognise(keys)
        pieces = pa.Array.from_buffers(pa.large_binary(), len(numbers), [None, pa.py_buffer(cuts), pa.py_buffer(data)])
        encoded = pieces.take(to_arrow(missed)).dictionary_encode()
        distinct: list[bytes] = encoded.dictionary.to_pylist()
        found = np.fromiter(map(cache.numbers.get, distinct, repeat(-1)), np.int64, len(distinct))
        if len(unseen := np.flatnonzero(found < 0)):
            new = [distinct[at] for at in unseen.tolist()]
            self._encode_new(new)
            found[unseen] = [cache.numbers[piece] for piece in new]
        numbers[missed] = found.take(to_numpy(encoded.indices))
        cache.remember(keys, missed, numbers[missed])
        return numbers

    def _encode_new(self, pieces: list[bytes]) -> None:
        """Tokenize new pieces, many to a call, and hand each token back to the piece in which it starts."""
        ordered: list[bytes] = []
        characters: list[int] = []
        ids: list[int] = []
        flat_offsets, call_pieces, call_anchors = [], [], []
        for anchor, group, texts in _calls(pieces, self.rule):
            call_ids, call_offsets = self.backend.encode(anchor + "".join(texts))
            ordered += group
            characters += map(len, texts)
            ids += call_ids
            flat_offsets.append(np.fromiter(chain.from_iterable(call_offsets), np.int32, 2 * len(call_ids)))
            call_pieces.append(len(group))
            call_anchors.append(len(anchor))

        call = np.repeat(np.arange(len(flat_offsets)), [len(each) // 2 for each in flat_offsets])
        offsets = np.concatenate(flat_offsets).reshape(-1, 2) - np.array(call_anchors, np.int32)[call, None]
        real = offsets[:, 0] >= 0  # the anchor's own tokens start before its pieces do
        call, offsets = call[real], offsets[real]
        piece_starts, first_piece = bounds_of(characters), bounds_of(call_pieces)
        call_start = piece_starts[first_piece[call]]
        piece = np.searchsorted(piece_starts, call_start + offsets[:, 0], "right") - 1
        # A trimmed token of trailing space starts at the very end of its call.
        piece = np.minimum(piece, first_piece[call + 1] - 1)
        offsets -= (piece_starts[piece] - call_start).astype(np.int32)[:, None]
        tokens = np.bincount(piece, minlength=len(ordered))
        encoded = EncodedPieces(ordered, np.array(characters), tokens, np.array(ids, np.int32)[real], offsets)
        self._cache.add(encoded)
        self._swap_pieces(encoded)

    def _swap_pieces(self, *own: EncodedPieces) -> None:
        for encoded in self._exchange.swap(*own) if self._exchange else ():
            self._cache.add(encoded)

    def _assemble(self, numbers: Array, text_bounds: Array) -> tuple[Array, Array, Array, int]:
        """Ids, offsets, the number of tokens of each text, and the number of characters in all."""
        cache = self._cache
        token_bounds = bounds_of(cache.tokens.values.take(numbers))
        piece = run_numbers(token_bounds)
        index = (cache.first_token.values.take(numbers) - token_bounds[:-1]).take(piece)
        index += np.arange(len(index))
        edges = bounds_of(cache.characters.values.take(numbers))
        shifts = edges[:-1]
        shifts -= np.repeat(shifts[text_bounds[:-1]], np.diff(text_bounds))
        shifts *= _BOTH_OFFSETS
        offsets = cache.offsets.values.take(index)
        offsets += shifts.take(piece)
        return cache.ids.values.take(index), offsets, np.diff(token_bounds[text_bounds]), int(edges[-1])


def _calls(pieces: list[bytes], rule: PieceRule) -> Iterator[tuple[str, list[bytes], list[str]]]:
    """The anchor, the pieces and their texts for each call. Pieces share one only if a cut could lie between them."""
    joinable, texts = [], []
    for piece in pieces:
        if piece.startswith(_START):
            yield "", [piece], [piece[1:].decode()]
        elif not rule.may_end_piece((text := piece.decode())[-1]):
            yield _ANCHOR, [piece], [text]
        else:
            joinable.append(piece)
            texts.append(text)
    for start in range(0, len(joinable), _PIECES_PER_CALL):
        part = slice(start, start + _PIECES_PER_CALL)
        yield _ANCHOR, joinable[part], texts[part]

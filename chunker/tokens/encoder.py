"""The encoder, which tokenizes each distinct piece of text once, and assembles whole texts from pieces with NumPy.

It keeps pieces in a bounded cache, and workers pass new ones on through shared memory. If a tokenizer allows no
borders, each text is one piece, and is still tokenized only once.
"""

import mmap
import os
import pickle
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from chunker.arrays import Array, bounds_of, run_numbers, slices, to_arrow, to_numpy
from chunker.tokens.backend import Backend
from chunker.tokens.pieces import PieceRule

KEY_BYTES = 16

_BYTES_PER_PIECE = 150
_SLOT_BITS = 21
# By a piece's length, the bytes to lay over its key: those past its end, or all if it is too long to have a key.
_FILLER = np.array([[0] * size + [0xFF] * (KEY_BYTES - size) for size in (*range(KEY_BYTES + 1), 0)], np.uint8)
_NO_KEY = np.uint64((1 << 64) - 1)
# The size of an exchange. The pieces that come later are rare, so it is no loss that a full one takes no more.
_EXCHANGE_BYTES = 16 << 20
_POSITION = struct.Struct("q")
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


class Keys(NamedTuple):
    """The bytes of short pieces, filled up with one that UTF-8 never has, and their places in a hash table."""

    words: Array  # two 64-bit words for each piece
    slot: Array

    @classmethod
    def of(cls, data: Array, borders: Array) -> "Keys":
        """Make a key for each piece. `data` must go on for `KEY_BYTES` after the last one's start."""
        from_each_byte: Array = np.ndarray(len(data) - KEY_BYTES + 1, f"V{KEY_BYTES}", data, strides=(1,))
        words = from_each_byte[borders[:-1]].view(np.uint64).reshape(-1, 2)
        words |= _FILLER.view(np.uint64).take(np.diff(borders), axis=0, mode="clip")
        slot = words[:, 1] * np.uint64(0x9E3779B97F4A7C15)
        slot ^= words[:, 0]
        slot *= np.uint64(0xBF58476D1CE4E5B9)
        slot >>= np.uint64(64 - _SLOT_BITS)
        return cls(words, slot.view(np.int64))


class EncodedPieces(NamedTuple):
    """Pieces with their tokens."""

    pieces: list[bytes]
    characters: Array  # how many each piece has
    tokens: Array  # how many each piece has
    ids: Array
    offsets: Array  # shape (tokens, 2): characters from the start of each token's piece


class _Growing:
    """An array with cheap appends."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.values: Array = np.zeros(1 << 12, dtype)
        self.size = 0

    def extend(self, more: Array) -> None:
        size = self.size + len(more)
        if size > len(self.values):
            self.values = np.concatenate([self.values, np.zeros((size, *more.shape[1:]), self.values.dtype)])
        self.values[self.size : size] = more
        self.size = size


class PieceCache:
    """The tokens of pieces, which are numbered as they come.

    The dict `numbers` finds any piece. A hash table of keys finds most of them sooner, without making Python objects.
    """

    def __init__(self) -> None:
        self.numbers: dict[bytes, int] = {}
        self.nbytes = 0
        # One entry a piece:
        self.first_token = _Growing(np.int32)
        self.tokens = _Growing(np.int32)
        self.characters = _Growing(np.int32)
        self._keys = _Growing((np.uint64, 2))
        # One entry a token. Its two offsets, counted from the start of its piece, move as one 64-bit value.
        self.ids = _Growing(np.int32)
        self.offsets = _Growing(np.int64)
        self._slots = np.zeros(1 << _SLOT_BITS, np.int32)

    def add(self, new: EncodedPieces) -> None:
        pieces, characters, tokens, ids, offsets = new
        self.numbers.update(zip(pieces, range(self.tokens.size, self.tokens.size + len(pieces)), strict=True))
        self.first_token.extend(bounds_of(tokens)[:-1] + self.ids.size)
        self.tokens.extend(tokens)
        self.characters.extend(characters)
        self._keys.extend(np.zeros((len(pieces), 2), np.uint64))  # no piece starts with a zero byte
        self.ids.extend(ids)
        self.offsets.extend(offsets.view(np.int64).ravel())
        self.nbytes += sum(map(len, pieces)) + _BYTES_PER_PIECE * len(pieces) + 12 * len(ids)

    def recognise(self, keys: Keys) -> tuple[Array, Array]:
        """Return the number in each key's slot, and the positions at which that is another piece's."""
        numbers = self._slots.take(keys.slot).astype(np.int64)
        differs = self._keys.values.take(numbers, axis=0) != keys.words
        return numbers, np.flatnonzero(differs.view(np.uint16) != 0)  # in either word

    def remember(self, keys: Keys, positions: Array, numbers: Array) -> None:
        """Put the keys at these positions into their slots. A displaced piece is still found in the dict."""
        has_key = keys.words[positions, 0] != _NO_KEY
        positions = positions[has_key]
        numbers = numbers[has_key]
        self._keys.values[numbers] = keys.words[positions]
        self._slots[keys.slot[positions]] = numbers


class Exchange:
    """A growing list of items, shared by the processes that are forked after it is made."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _EXCHANGE_BYTES)
        self._read_to = 0
        # The position at which the items end lies in this pipe. A process takes it out to write, so it is also a lock.
        self._pipe_out, self._pipe_in = os.pipe()
        os.write(self._pipe_in, _POSITION.pack(0))

    def swap(self, *items: Any) -> list[Any]:
        """Add these items, and return those that others have added since the last call."""
        data = b"".join(map(pickle.dumps, items))
        (end,) = _POSITION.unpack(os.read(self._pipe_out, _POSITION.size))
        try:
            self._memory.seek(self._read_to)
            self._read_to = end
            if end + len(data) <= _EXCHANGE_BYTES:
                self._memory[end : end + len(data)] = data
                self._read_to += len(data)
        finally:
            os.write(self._pipe_in, _POSITION.pack(self._read_to))
        of_others = []
        while self._memory.tell() < end:
            of_others.append(pickle.load(self._memory))
        return of_others

    def close(self) -> None:
        self._memory.close()
        os.close(self._pipe_out)
        os.close(self._pipe_in)


@dataclass(frozen=True)
class Tokens:
    """The tokens of several texts, end to end."""

    ids: Array  # int32
    offsets: Array  # int32, shape (tokens, 2): characters from the start of each text
    bounds: Array  # text i has the tokens [bounds[i], bounds[i + 1])
    too_long: Array  # for each text, whether it has no tokens here because a piece of it is over the limit


class _Batch(NamedTuple):
    """`Tokens` in a form that can be joined field by field."""

    ids: Array
    offsets: Array  # int64, with both of a token's offsets in one number
    lengths: Array
    too_long: Array


_NO_TEXTS = _Batch(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, bool))


class Encoder:
    """Turns texts into `Tokens`. It is safe to share between threads."""

    def __init__(self, backend: Backend, rule: PieceRule) -> None:
        self.backend = backend
        self.rule = rule
        self._cache = PieceCache()
        self._lock = threading.Lock()
        self._exchange: Exchange | None = None

    @contextmanager
    def sharing_pieces(self) -> Iterator[None]:
        """Let the processes that are forked within this context share the pieces that they tokenize."""
        with closing(Exchange()) as self._exchange:
            try:
                yield
            finally:
                self._exchange = None

    def encode(self, texts: Sequence[str | bytes]) -> Tokens:
        """Tokenize strings, or their UTF-8."""
        utf8 = [text.encode() if isinstance(text, str) else text for text in texts]
        sizes = np.array([len(text) + 1 for text in utf8], np.int64)  # with `_START`
        batches = [self._encode_batch(utf8[batch], sizes[batch]) for batch in slices(sizes, _BATCH_BYTES)]
        ids, offsets, lengths, too_long = map(np.concatenate, zip(_NO_TEXTS, *batches, strict=True))
        return Tokens(ids, offsets.view(np.int32).reshape(-1, 2), bounds_of(lengths), too_long)

    def _encode_batch(self, texts: list[bytes], sizes: Array) -> _Batch:
        data = np.frombuffer(_START.join([b"", *texts, bytes(KEY_BYTES)]), np.uint8)
        text_starts = bounds_of(sizes)
        borders = self.rule.borders(data, text_starts)
        if text_starts[-1] > _BATCH_BYTES:  # only a single text is ever that long
            return self._encode_long_text(data, borders)
        ids, offsets, lengths, _ = self._encode_pieces(data, borders, np.searchsorted(borders, text_starts))
        return _Batch(ids, offsets, lengths, np.zeros(len(texts), bool))

    def _encode_long_text(self, data: Array, borders: Array) -> _Batch:
        """Encode as many of its pieces at a time as fill a batch."""
        if np.diff(borders).max() > MAX_PIECE_BYTES:
            return _NO_TEXTS._replace(lengths=np.zeros(1, np.int64), too_long=np.ones(1, bool))
        all_ids = []
        all_offsets = []
        characters_before = 0
        for pieces in slices(np.diff(borders), _BATCH_BYTES):
            own_borders = borders[pieces.start : pieces.stop + 1]
            ids, offsets, _, characters = self._encode_pieces(data, own_borders, np.array([0, len(own_borders) - 1]))
            all_ids.append(ids)
            all_offsets.append(offsets + characters_before * _BOTH_OFFSETS)
            characters_before += characters
        ids = np.concatenate(all_ids)
        return _Batch(ids, np.concatenate(all_offsets), np.array([len(ids)]), np.zeros(1, bool))

    def _encode_pieces(self, data: Array, borders: Array, text_bounds: Array) -> tuple[Array, Array, Array, int]:
        """Return ids, offsets, each text's number of tokens, and the number of characters in all.

        Text `i` has the pieces from `text_bounds[i]` up to `text_bounds[i + 1]`.
        """
        with self._lock:
            if self._cache.nbytes > _CACHE_BYTES:
                self._cache = PieceCache()
            self._swap_pieces()
            return _assemble(self._cache, self._piece_numbers(data, borders), text_bounds)

    def _piece_numbers(self, data: Array, borders: Array) -> Array:
        """Return each piece's number in the cache, to which new pieces are added."""
        keys = Keys.of(data, borders)
        numbers, missed = self._cache.recognise(keys)
        # Of the pieces that no key finds, only the distinct ones become Python objects.
        buffers = [None, pa.py_buffer(borders), pa.py_buffer(data)]
        pieces = pa.Array.from_buffers(pa.large_binary(), len(numbers), buffers)
        distinct = pieces.take(to_arrow(missed)).dictionary_encode()
        numbers[missed] = self._find_or_add(distinct.dictionary.to_pylist()).take(to_numpy(distinct.indices))
        self._cache.remember(keys, missed, numbers[missed])
        return numbers

    def _find_or_add(self, pieces: list[bytes]) -> Array:
        known = self._cache.numbers
        numbers = np.fromiter(map(known.get, pieces, repeat(-1)), np.int64, len(pieces))
        unknown = np.flatnonzero(numbers < 0)
        if len(unknown):
            new_pieces = [pieces[at] for at in unknown.tolist()]
            encoded = self._tokenize(new_pieces)
            self._cache.add(encoded)
            self._swap_pieces(encoded)
            numbers[unknown] = [known[piece] for piece in new_pieces]
        return numbers

    def _tokenize(self, pieces: list[bytes]) -> EncodedPieces:
        """Tokenize pieces with the library, many to a call, and give each token to the piece in which it starts."""
        ordered: list[bytes] = []
        characters: list[int] = []
        ids: list[int] = []
        flat_offsets = []
        call_pieces = []
        anchor_lengths = []
        for anchor, group, texts in _calls(pieces, self.rule):
            call_ids, call_offsets = self.backend.encode(anchor + "".join(texts))
            ordered += group
            characters += map(len, texts)
            ids += call_ids
            flat_offsets.append(np.fromiter(chain.from_iterable(call_offsets), np.int32, 2 * len(call_ids)))
            call_pieces.append(len(group))
            anchor_lengths.append(len(anchor))

        # Count each token's offsets from the end of its call's anchor, and drop the anchors' own tokens.
        call = np.repeat(np.arange(len(flat_offsets)), [len(each) // 2 for each in flat_offsets])
        offsets = np.concatenate(flat_offsets).reshape(-1, 2) - np.array(anchor_lengths, np.int32)[call, None]
        is_kept = offsets[:, 0] >= 0
        call = call[is_kept]
        offsets = offsets[is_kept]

        # Find each token's piece, and count the offsets from the start of that.
        piece_starts = bounds_of(characters)
        first_piece = bounds_of(call_pieces)
        call_start = piece_starts[first_piece[call]]
        piece = np.searchsorted(piece_starts, call_start + offsets[:, 0], "right") - 1
        piece = np.minimum(piece, first_piece[call + 1] - 1)  # a trimmed token of trailing space starts at a call's end
        offsets -= (piece_starts[piece] - call_start).astype(np.int32)[:, None]
        tokens = np.bincount(piece, minlength=len(ordered))
        return EncodedPieces(ordered, np.array(characters), tokens, np.array(ids, np.int32)[is_kept], offsets)

    def _swap_pieces(self, *own: EncodedPieces) -> None:
        if self._exchange:
            for of_others in self._exchange.swap(*own):
                self._cache.add(of_others)


def _calls(pieces: list[bytes], rule: PieceRule) -> Iterator[tuple[str, list[bytes], list[str]]]:
    """Yield each call's anchor, pieces and their texts. Pieces share a call only if a border may lie between them."""
    joinable = []
    texts = []
    for piece in pieces:
        if piece.startswith(_START):
            yield "", [piece], [piece[1:].decode()]
            continue
        text = piece.decode()
        if rule.may_end_piece(text[-1]):
            joinable.append(piece)
            texts.append(text)
        else:
            yield _ANCHOR, [piece], [text]
    for start in range(0, len(joinable), _PIECES_PER_CALL):
        stop = start + _PIECES_PER_CALL
        yield _ANCHOR, joinable[start:stop], texts[start:stop]


def _assemble(cache: PieceCache, numbers: Array, text_bounds: Array) -> tuple[Array, Array, Array, int]:
    """Gather the tokens of the pieces with these numbers, and count their offsets from the start of their texts."""
    token_bounds = bounds_of(cache.tokens.values.take(numbers))
    piece_of_token = run_numbers(token_bounds)
    in_cache = (cache.first_token.values.take(numbers) - token_bounds[:-1]).take(piece_of_token)
    in_cache += np.arange(len(in_cache))

    character_bounds = bounds_of(cache.characters.values.take(numbers))
    characters = int(character_bounds[-1])
    shifts = character_bounds[:-1]
    shifts -= np.repeat(shifts[text_bounds[:-1]], np.diff(text_bounds))
    shifts *= _BOTH_OFFSETS
    offsets = cache.offsets.values.take(in_cache)
    offsets += shifts.take(piece_of_token)
    return cache.ids.values.take(in_cache), offsets, np.diff(token_bounds[text_bounds]), characters

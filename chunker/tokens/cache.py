"""The tokens of pieces that were seen before, and the shared memory in which workers pass them on."""

import mmap
import os
import pickle
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from chunker.arrays import Array, bounds_of

KEY_BYTES = 16

_BYTES_PER_PIECE = 150
_SLOT_BITS = 21
# By a piece's length, the bytes to lay over its key: those past its end, or all if it is too long to have a key.
_FILLER = np.array([[0] * size + [0xFF] * (KEY_BYTES - size) for size in (*range(KEY_BYTES + 1), 0)], np.uint8)
_NO_KEY = np.uint64((1 << 64) - 1)
# The size of an exchange. The pieces that come later are rare, so it is no loss that a full one takes no more.
_EXCHANGE_BYTES = 16 << 20
_POSITION = struct.Struct("q")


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

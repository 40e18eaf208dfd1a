"""The tokens of pieces that were seen before, and a quick way to recognise a piece."""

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
# By a piece's length, the bits to set in its key: those past its end, or all if it is too long to have one.
_FILLER = np.array([[0] * size + [0xFF] * (KEY_BYTES - size) for size in (*range(KEY_BYTES + 1), 0)], np.uint8)
_NO_KEY = np.uint64((1 << 64) - 1)


class Keys(NamedTuple):
    """Short pieces, each as two words. They are filled up with a byte that UTF-8 never has."""

    words: Array
    slot: Array

    @classmethod
    def of(cls, data: Array, cuts: Array) -> "Keys":
        """`data` must go on for `KEY_BYTES` after the last piece's start."""
        heads: Array = np.ndarray(len(data) - KEY_BYTES + 1, f"V{KEY_BYTES}", data, strides=(1,))
        words = heads[cuts[:-1]].view(np.uint64).reshape(-1, 2)
        words |= _FILLER.view(np.uint64).take(np.diff(cuts), axis=0, mode="clip")
        slot = words[:, 1] * np.uint64(0x9E3779B97F4A7C15)
        slot ^= words[:, 0]
        slot *= np.uint64(0xBF58476D1CE4E5B9)
        slot >>= np.uint64(64 - _SLOT_BITS)
        return cls(words, slot.view(np.int64))


class EncodedPieces(NamedTuple):
    """Pieces with their tokens."""

    pieces: list[bytes]
    characters: Array  # of each piece, like the next
    tokens: Array
    ids: Array  # of each token, like the next
    offsets: Array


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
    """Pieces are numbered as they come. `numbers` knows them all; a table of keys in front of it answers for most."""

    def __init__(self) -> None:
        self.numbers: dict[bytes, int] = {}
        self.nbytes = 0
        # One entry a piece:
        self.first_token, self.tokens, self.characters = _Growing(np.int32), _Growing(np.int32), _Growing(np.int32)
        self._keys = _Growing((np.uint64, 2))
        # One entry a token. Its two offsets, counted from the start of its piece, move as one 64-bit value.
        self.ids, self.offsets = _Growing(np.int32), _Growing(np.int64)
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
        """A number for each key, and the positions at which it is not the right one. Keys are compared in full."""
        numbers = self._slots.take(keys.slot).astype(np.int64)
        differs = self._keys.values.take(numbers, axis=0) != keys.words
        return numbers, np.flatnonzero(differs.view(np.uint16) != 0)  # in either word

    def remember(self, keys: Keys, positions: Array, numbers: Array) -> None:
        """A piece takes over its slot. The one that it displaces is found in `numbers` next time."""
        has_key = keys.words[positions, 0] != _NO_KEY
        positions, numbers = positions[has_key], numbers[has_key]
        self._keys.values[numbers] = keys.words[positions]
        self._slots[keys.slot[positions]] = numbers


# Shared memory in which workers pass on the pieces that they tokenized, so that no other has to.


# The words that come later are rare, so it is no loss that a full exchange takes no more.
_BYTES = 16 << 20
_NUMBER = struct.Struct("q")


class Exchange:
    """Shared by the processes that are forked after it is made."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _BYTES)
        self._read_to = 0
        # One number goes round this pipe: where the items end. Only the process that holds it may write.
        self._take, self._give = os.pipe()
        os.write(self._give, _NUMBER.pack(0))

    def swap(self, *items: Any) -> list[Any]:
        """Add these items, and return those that others have added since the last call."""
        data = b"".join(map(pickle.dumps, items))
        (end,) = _NUMBER.unpack(os.read(self._take, _NUMBER.size))
        try:
            self._memory.seek(self._read_to)
            self._read_to = end
            if end + len(data) <= _BYTES:
                self._memory[end : end + len(data)] = data
                self._read_to += len(data)
        finally:
            os.write(self._give, _NUMBER.pack(self._read_to))
        news = []
        while self._memory.tell() < end:
            news.append(pickle.load(self._memory))
        return news

    def close(self) -> None:
        self._memory.close()
        os.close(self._take)
        os.close(self._give)

"""The tokens of pieces that were seen before, and a quick way to recognise a piece."""

from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, bounds_of

KEY_BYTES = 16

_BYTES_PER_PIECE = 150
_SLOT_BITS = 21
_LOW_BYTES = np.array([(1 << (8 * count)) - 1 for count in range(9)], np.uint64)
_FIRST_MASK = _LOW_BYTES[np.minimum(np.arange(KEY_BYTES + 1), 8)]
_SECOND_MASK = _LOW_BYTES[np.clip(np.arange(KEY_BYTES + 1) - 8, 0, 7)]
_LENGTH_TAG = np.arange(KEY_BYTES + 1, dtype=np.uint64) << np.uint64(56)


class Keys(NamedTuple):
    """Pieces of up to 15 bytes, whole and with their length, in two words each. Longer ones have no key."""

    first: Array
    second: Array
    slot: Array

    @classmethod
    def of(cls, data: Array, starts: Array, lengths: Array) -> "Keys":
        """`data` must go on for `KEY_BYTES` after the last start."""
        # complex128 is only NumPy's way to load 16 bytes at once.
        heads: Array = np.ndarray(len(data) - KEY_BYTES + 1, np.complex128, data, strides=(1,))
        words = heads[starts].view(np.uint64).reshape(-1, 2)
        lengths = np.minimum(lengths, KEY_BYTES)
        first = words[:, 0] & _FIRST_MASK.take(lengths)
        second = words[:, 1] & _SECOND_MASK.take(lengths)
        second |= _LENGTH_TAG.take(lengths)
        slot = second * np.uint64(0x9E3779B97F4A7C15)
        slot ^= first
        slot *= np.uint64(0xBF58476D1CE4E5B9)
        slot >>= np.uint64(64 - _SLOT_BITS)
        return cls(first, second, slot.view(np.int64))


class _Growing:
    """An array with cheap appends."""

    def __init__(self, dtype: type) -> None:
        self.values: Array = np.zeros(1 << 12, dtype)
        self.size = 0

    def extend(self, more: Array) -> None:
        size = self.size + len(more)
        if size > len(self.values):
            self.values = np.concatenate([self.values[: self.size], np.zeros(size + len(more), self.values.dtype)])
        self.values[self.size : size] = more
        self.size = size


class PieceCache:
    """Pieces are numbered as they come. `numbers` knows them all; a table of keys in front of it answers for most."""

    def __init__(self) -> None:
        self.numbers: dict[bytes, int] = {}
        self.nbytes = 0
        # One entry a piece:
        self.first_token, self.tokens, self.characters = _Growing(np.int32), _Growing(np.int32), _Growing(np.int32)
        self._first_word, self._second_word = _Growing(np.uint64), _Growing(np.uint64)
        # One entry a token. Its two offsets, counted from the start of its piece, move as one 64-bit value.
        self.ids, self.offsets = _Growing(np.int32), _Growing(np.int64)
        self._slots = np.zeros(1 << _SLOT_BITS, np.int32)

    def add(self, pieces: list[bytes], characters: Array, tokens: Array, ids: Array, offsets: Array) -> None:
        self.numbers.update(zip(pieces, range(self.tokens.size, self.tokens.size + len(pieces)), strict=True))
        self.first_token.extend(bounds_of(tokens)[:-1] + self.ids.size)
        self.tokens.extend(tokens)
        self.characters.extend(characters)
        for words in (self._first_word, self._second_word):
            words.extend(np.zeros(len(pieces), np.uint64))
        self.ids.extend(ids)
        self.offsets.extend(offsets.view(np.int64).ravel())
        self.nbytes += sum(map(len, pieces)) + _BYTES_PER_PIECE * len(pieces) + 12 * len(ids)

    def recognise(self, keys: Keys) -> tuple[Array, Array]:
        """A number for each key, and the positions at which it is not the right one. Keys are compared in full."""
        numbers = self._slots.take(keys.slot).astype(np.int64)
        wrong = self._first_word.values.take(numbers) != keys.first
        wrong |= self._second_word.values.take(numbers) != keys.second
        return numbers, np.flatnonzero(wrong)

    def remember(self, keys: Keys, positions: Array, numbers: Array) -> None:
        """A piece takes over its slot. The one that it displaces is found in `numbers` next time."""
        short = keys.second[positions] < _LENGTH_TAG[KEY_BYTES]
        positions, numbers = positions[short], numbers[short]
        self._first_word.values[numbers] = keys.first[positions]
        self._second_word.values[numbers] = keys.second[positions]
        self._slots[keys.slot[positions]] = numbers

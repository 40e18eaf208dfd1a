"""Shared memory in which workers pass on the pieces that they tokenized, so that no other has to."""

import mmap
import os
import pickle
import struct
from typing import Any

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

"""An epoch's number, as DataLoader workers see it too."""

import multiprocessing
import operator
from multiprocessing.context import get_spawning_popen
from typing import Any

_UNSET = -1


class SharedEpoch:
    """It lies in shared memory, because persistent workers keep their copy of a data set from epoch to epoch.

    Until it is set, it is the epoch that it follows, or else 0.
    """

    def __init__(self, number: int | None = None, follows: "SharedEpoch | None" = None) -> None:
        self._cell, self._follows = multiprocessing.RawValue("q", _UNSET), follows
        if number is not None:
            self.set(number)

    def get(self) -> int:
        if self._cell.value != _UNSET:
            return int(self._cell.value)
        return self._follows.get() if self._follows else 0

    def set(self, number: int) -> None:
        if operator.index(number) < 0:
            raise ValueError(f"an epoch counts from 0, so it cannot be {number}")
        self._cell.value = number

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a process that is being started can be given shared memory. Any other copy is on its own.
        return SharedEpoch, (self.get(),), vars(self) if get_spawning_popen() else None

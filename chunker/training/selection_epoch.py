"""An epoch's number, as DataLoader workers see it too."""

import multiprocessing
import operator
from multiprocessing.context import get_spawning_popen
from typing import Any


class SharedEpoch:
    """It lies in shared memory, because persistent workers keep their copy of a data set from epoch to epoch."""

    def __init__(self, number: int) -> None:
        self._number = multiprocessing.RawValue("q")
        self.set(number)

    def get(self) -> int:
        return int(self._number.value)

    def set(self, number: int) -> None:
        if operator.index(number) < 0:
            raise ValueError(f"an epoch counts from 0, so it cannot be {number}")
        self._number.value = number

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a process that is being started can be given shared memory. Any other copy is on its own.
        return SharedEpoch, (self.get(),), vars(self) if get_spawning_popen() else None

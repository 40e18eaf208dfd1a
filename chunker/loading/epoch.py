"""An epoch's number, as DataLoader workers see it too."""

import multiprocessing
import operator
from multiprocessing.context import get_spawning_popen
from typing import Any

_NOW, _SET = 0, 1
_UNSET = -1


class SharedEpoch:
    """It lies in shared memory, because persistent workers keep their copy of a data set from epoch to epoch.

    Until it is set, it is what the epoch that it follows was set to, or else 0.
    """

    def __init__(self, number: int | None, follows: "SharedEpoch | None" = None) -> None:
        self._cells, self._follows = multiprocessing.RawArray("q", [_UNSET, _UNSET]), follows
        if number is not None or not follows:
            self.set(number or 0)

    def get(self) -> int:
        return int(self._follows._cells[_SET] if self._follows and self._cells[_NOW] == _UNSET else self._cells[_NOW])

    def set(self, number: int) -> None:
        if operator.index(number) < 0:
            raise ValueError(f"an epoch counts from 0, so it cannot be {number}")
        self._cells[_NOW] = self._cells[_SET] = number

    def set_without_followers(self, number: int) -> None:
        self._cells[_NOW] = number

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a process that is being started can be given shared memory. Any other copy is on its own.
        return SharedEpoch, (self.get(),), vars(self) if get_spawning_popen() else None

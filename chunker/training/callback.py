"""The one part of chunker that Trainer must know by its class. Importing this imports transformers."""

from collections.abc import Callable
from typing import Any

from transformers import TrainerCallback


class EpochCallback(TrainerCallback):  # type: ignore[misc]
    def __init__(self, set_epoch: Callable[[int], None]) -> None:
        self._set_epoch = set_epoch

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # The epoch has a fraction when training resumes in the middle of one.
        self._set_epoch(int(state.epoch or 0))

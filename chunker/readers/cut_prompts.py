"""Noticing that a server dropped a part of a prompt, as Ollama does, from its count of the prompt's tokens.

Its tokenizer may count otherwise than ours. So the proof is a count that stays the same when the prompt grows.
"""

import math
from collections.abc import Callable

import numpy as np

from chunker.arrays import Array
from chunker.readers.reader import Failure

LEAST_CONTEXT = 32  # a lower count is a placeholder
_ROUND_CONTEXT = 256  # the usual sizes of a context are multiples of this


def prompt_was_cut(tokens: int) -> Failure:
    return Failure(
        f"the server cut its prompt to {tokens:,} tokens, so the model did not see the whole passage. Give the server "
        "a longer context (for Ollama, with OLLAMA_CONTEXT_LENGTH), or lower windows.max_length"
    )


def were_cut(ours: Array, counted: int, is_ollama: bool) -> bool:
    """Tell whether it is more than chance that prompts of our lengths all got a file's highest count."""
    is_round = counted % _ROUND_CONTEXT == 0
    differ_in_length = len(ours) > 2 and np.ptp(ours) > counted / 20
    if ours.max() > counted:
        return bool(differ_in_length or (is_round and (is_ollama or len(ours) > 1)))
    return bool(differ_in_length and is_round and is_ollama)


class ContextLimit:
    """What is known of the longest prompt that a running server takes whole. Threads can share it.

    `highest` is the server's count for a prompt longer than any window's. So few replies have to wait for a test.
    """

    def __init__(self, highest: float) -> None:
        self._highest = highest
        self._whole_below = highest
        self._shortest_cut = (math.inf, 0)  # our count and the server's

    def known_failure(self, ours: int) -> Failure | None:
        """Fail a prompt that is as long as one that was cut, which spares sending it."""
        shortest, counted = self._shortest_cut
        return prompt_was_cut(counted) if ours >= shortest else None

    def failure(self, ours: int, counted: int, count_longer: Callable[[], float]) -> Failure | None:
        """Judge the count for a prompt. Only where there is doubt, have the server count a longer one."""
        # Some servers cut to half their context, so a cut prompt can have a lower count than a whole one.
        is_doubtful = counted >= self._whole_below or counted == self._highest
        if counted < LEAST_CONTEXT or counted == ours or not is_doubtful:
            return None
        longer = count_longer()
        if longer == counted:
            self._shortest_cut = min(self._shortest_cut, (ours, counted))
            return prompt_was_cut(counted)
        self._whole_below = max(self._whole_below, counted + 1, longer)
        return None

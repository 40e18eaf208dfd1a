"""How many context tokens fit beside each sample's question, and which samples are bad for want of room."""

import numpy as np

from chunker.arrays import Array
from chunker.inputs.rows import Problem
from chunker.windows.samples import Samples
from chunker.windows.setup import Setup


class Room:
    """Its arrays have one entry a sample."""

    def __init__(self, samples: Samples, setup: Setup) -> None:
        settings, spec = setup.config.windows, setup.spec
        self.samples, self.setup, self._max_length = samples, setup, settings.max_length
        self._overlap = settings.overlap
        self.question: Array = samples.array("question_length").astype(np.int64).clip(0, settings.max_question_tokens)
        self.around_context: Array = self.question + spec.fixed_tokens
        self.context: Array = setup.target.room(spec) - self.question
        is_enough = (samples.array("context_length") <= self.context) | (self.context > self._overlap)
        self.good: Array = samples.readable & is_enough

    def problem(self, row: int) -> Problem:
        """Why a row that is not good is bad."""
        if not self.samples.readable[row]:
            return Problem(self.samples.value("rejected_kind", row), self.samples.value("rejected", row))
        question, room = int(self.question[row]), int(self.context[row])
        shortfall = self._overlap + 1 - room
        remedies = [f"raise windows.max_length to {self._max_length + shortfall} or more"]
        if room > 0:
            remedies.append(f"lower windows.stride to {room - 1} or less")
        if question > shortfall:
            remedies.append(f"set windows.max_question_tokens to {question - shortfall} or less")
        if (for_answer := self.setup.target.answer_room) > shortfall + len(self.setup.spec.end_ids):
            remedies.append(f"lower labels.max_target_tokens to {for_answer - shortfall} or less")
        too_few = f", which is not more than the stride of {self._overlap}" if self._overlap else ""
        fixed = self.setup.spec.fixed_tokens
        beside = f", beside {fixed} for the prompt's words and {for_answer} for the answer," if for_answer else ""
        return Problem(
            "question leaves no room",
            f"its question of {question} tokens{beside} leaves room for {max(room, 0)} context tokens{too_few}; "
            f"{', or '.join(remedies)}",
        )

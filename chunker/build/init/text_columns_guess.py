"""What `init` has found out so far."""

from dataclasses import dataclass, field
from typing import Any

NAMED_SECONDS = 3


@dataclass
class Guess:
    """The `input` section, less its paths, and what is unsure about it."""

    columns: dict[str, str | None] = field(default_factory=dict)  # None for a role that is needed, but was not found
    options: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, list[dict[str, str]]] = field(default_factory=dict)  # by key, other settings that would fit
    warnings: list[str] = field(default_factory=list)
    contexts: list[str] = field(default_factory=list)  # some of their texts
    skipped_lines: list[str] = field(default_factory=list)  # of a list of questions
    takes_free_answers: bool = False  # whether the target needs no answer to lie in its context

    @property
    def answers(self) -> str | None:
        return self.columns.get("answers") or self.columns.get("answer_start")

    def doubt(self, key: str, chosen: str, others: list[dict[str, str]]) -> None:
        if others := others[:NAMED_SECONDS]:
            self.seconds[key] = others
            names = " or ".join(next(iter(each.values())) for each in others)
            self.warnings.append(f"unsure of the {key}: chose {chosen}, but {names} would fit too. See the config")

"""What `init` has found out about an input."""

from dataclasses import dataclass, field
from typing import Any

from chunker.inputs.fields import Record

MOST_ALTERNATIVES = 3


@dataclass
class Guess:
    """The config's `input` section without its paths, and what is unsure about it."""

    takes_free_answers: bool  # whether the target needs no answer to lie in its context
    format: str
    columns: dict[str, str | None] = field(default_factory=dict)  # None for a role that is needed, but was not found
    documents: dict[str, Any] = field(default_factory=dict)  # the keys of `input.documents`
    options: dict[str, Any] = field(default_factory=dict)  # the other keys of `input`
    alternatives: dict[str, list[dict[str, str]]] = field(default_factory=dict)  # by key, other settings that fit
    warnings: list[str] = field(default_factory=list)
    contexts: list[str] = field(default_factory=list)  # some texts, to try the tokenizer on
    skipped_lines: list[str] = field(default_factory=list)  # headings and comments in a list of questions
    records: list[Record] = field(default_factory=list)  # the first of the questions' file

    @property
    def answers(self) -> str | None:
        return self.columns.get("answers") or self.columns.get("answer_start")

    def add_alternatives(self, key: str, chosen: str, others: list[dict[str, str]]) -> None:
        """Keep the other settings that would fit, if there are any, and warn of them."""
        if others := others[:MOST_ALTERNATIVES]:
            self.alternatives[key] = others
            names = " or ".join(next(iter(each.values())) for each in others)
            self.warnings.append(f"unsure of the {key}: chose {chosen}, but {names} would fit too. See the config")

"""A chat window's prompt as messages, which is how a server takes it."""

import re
from functools import lru_cache

from chunker.config.schema import WindowSettings
from chunker.tokens.backend import Backend
from chunker.tokens.spec import TokenizerSpec

# The markers of well-known chat templates, since the server's model may not be the one whose tokenizer we have.
_USUAL_MARKERS = (
    r"<[|｜][^\s<>]{1,40}>|<\w{1,20}\|>|</?s>|<(?:(?:start|end)_of_turn|bos|eos)>|\[/?(?:INST|SYSTEM_PROMPT|THINK)\]"
)


def conversation(system: str | None, user: str) -> list[dict[str, str]]:
    messages = [{"role": "system", "content": system}] if system else []
    return [*messages, {"role": "user", "content": user}]


def filled(message: tuple[str, ...], texts: dict[str, str]) -> str:
    """Join a message's items, of which every second is the name of a text."""
    return "".join(texts[item] if at % 2 else item for at, item in enumerate(message))


def starts_with_space(backend: Backend, id: int) -> bool:
    return (backend.token_of(id) or "").startswith(("Ġ", "▁"))


class Prompter:
    """Makes messages that say what a window's tokens say, down to a space that a text's first token adds to it."""

    def __init__(self, spec: TokenizerSpec, backend: Backend, settings: WindowSettings) -> None:
        self._message = spec.message
        self._backend = backend
        self._settings = settings
        special = [token.content for token in backend.added_tokens() if token.special and token.content[1:].strip()]
        self._marker = re.compile("|".join([*map(re.escape, special), _USUAL_MARKERS]))
        self._first_characters = {"<", "[", *(content[0] for content in special)}
        self._question = lru_cache(1024)(self._as_asked)

    def messages(self, question: str, passage: str, first_id: int) -> list[dict[str, str]]:
        """Return one window's messages. `first_id` is the passage's first token."""
        texts = {"question": self._question(question), "context": self._spaced(passage, first_id)}
        texts = {name: self._without_markers(text) for name, text in texts.items()}
        return conversation(self._settings.system, filled(self._message, texts))

    def _without_markers(self, text: str) -> str:
        """Put a space into each marker, or a server would obey it. A quote is placed whatever its spaces."""
        if self._backend.match_special_text or not any(each in text for each in self._first_characters):
            return text
        return self._marker.sub(lambda marker: f"{marker[0][0]} {marker[0][1:]}", text)

    def _as_asked(self, question: str) -> str:
        question = question.encode().rstrip().decode()  # as bytes, so that only ASCII white space goes
        limit = self._settings.max_question_tokens
        ids, offsets = self._backend.encode(question)
        if limit and len(ids) > limit:
            question = question[: offsets[limit - 1][1]]
        return self._spaced(question, ids[0]) if ids else question

    def _spaced(self, text: str, first_id: int) -> str:
        return f" {text}" if not text[:1].isspace() and starts_with_space(self._backend, first_id) else text

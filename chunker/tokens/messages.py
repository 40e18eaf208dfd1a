"""A chat window's prompt as messages, which is how a server takes it."""

from functools import lru_cache

from chunker.config.schema import WindowSettings
from chunker.tokens.backend import Backend
from chunker.tokens.spec import TokenizerSpec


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
        self._question = lru_cache(1024)(self._as_asked)

    def messages(self, question: str, passage: str, first_id: int) -> list[dict[str, str]]:
        """Return one window's messages. `first_id` is the passage's first token."""
        texts = {"question": self._question(question), "context": self._spaced(passage, first_id)}
        return conversation(self._settings.system, filled(self._message, texts))

    def _as_asked(self, question: str) -> str:
        question = question.encode().rstrip().decode()  # as bytes, so that only ASCII white space goes
        limit = self._settings.max_question_tokens
        ids, offsets = self._backend.encode(question)
        if limit and len(ids) > limit:
            question = question[: offsets[limit - 1][1]]
        return self._spaced(question, ids[0]) if ids else question

    def _spaced(self, text: str, first_id: int) -> str:
        return f" {text}" if not text[:1].isspace() and starts_with_space(self._backend, first_id) else text

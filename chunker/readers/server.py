"""The reader for a chat model on a server with OpenAI's interface."""

import math
import threading
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

from chunker import digests
from chunker.arrays import Array
from chunker.errors import ChunkerError
from chunker.readers.completions import are_one_model, replies_in, token_counts
from chunker.readers.connection import Connection, RequestError
from chunker.readers.cut_prompts import ContextLimit
from chunker.readers.executor import Executor
from chunker.readers.reader import Failure, Key, ModelOptions, Reader, Readings, Reply, ServerOptions
from chunker.readers.requests import body_of, by_beginning, check_chat_windows, parse_params
from chunker.readers.served_model import ServedModel, find_served_model
from chunker.text import comma_list, quote
from chunker.threads import map_in_threads
from chunker.training.selection import Selection
from chunker.windows.passages import model_inputs

_GREETING = [{"role": "user", "content": "Say OK."}]
_TOKENS_OF_A_TEST = 16  # some servers refuse fewer
_REFUSED_REQUEST = (400, 413, 422)


class _Request(NamedTuple):
    row: int
    tokens: int  # of the prompt, by our tokenizer
    first_text: str  # the passage, or the question if that comes first
    messages: list[dict[str, str]]


def open_reader(options: ModelOptions, selection: Selection) -> Reader | None:
    return Server(options, options.server, selection) if options.server else None


class Server(Reader):
    """A window's own failure is yielded. One that any window would meet is raised."""

    def __init__(self, options: ModelOptions, server: ServerOptions, selection: Selection) -> None:
        check_chat_windows("--server", selection.source.config, selection)
        self._name = options.name
        self._options = server
        self._source = selection.source
        self._params = parse_params(server.params)
        if options.max_answer_tokens:
            self._params.setdefault("max_completion_tokens", options.max_answer_tokens)
        self._connection = Connection(server.url, server.key_variable, server.timeout)
        self._tokens = Counter[str]()
        self._counting = threading.Lock()
        self._has_replied = False
        self._limit = ContextLimit(math.inf)
        self._longer_counts: dict[int, float] = {}  # by row
        self._first_replier = ""

    @cached_property
    def _model(self) -> ServedModel:
        try:
            return find_served_model(self._connection, self._name)
        except RequestError as error:
            raise self._unusable(error, None) from None

    @cached_property
    def _body(self) -> dict[str, Any]:
        return body_of(self._source.config, self._name, self._params, self._model.kind)

    @cached_property
    def key(self) -> Key:  # type: ignore[override]
        settings = {name: value for name, value in self._body.items() if name != "model"}
        return Key(digests.of_values(self._model.identity), settings)

    @property
    def _concurrency(self) -> int:
        return self._options.concurrency or self._model.concurrency

    @property
    def facts(self) -> dict[str, int]:
        return {"prompt_tokens": 0, "completion_tokens": 0, **self._tokens}

    def order(self, windows: Selection, executor: Executor) -> Array:
        return by_beginning(windows.source, windows.rows, executor)

    def prepare(self) -> str:
        if self._model.names and not self._model.is_listed:
            # Some servers load a model that they do not list, and others reply with theirs to any name.
            replier = str(self._greet().get("model"))
            if replier in self._model.names and not are_one_model(replier, self._name):
                raise self._lacks_model(self._model)
        return f"at {self._connection.url}, {self._concurrency} at a time"

    def read(self, windows: Selection) -> Iterator[Readings]:
        rows = windows.rows
        groups = self._groups(rows)
        if self._model.may_cut_prompts:  # which the longest shows at once
            is_longest = rows == rows[windows.numbers("prompt_length").argmax()]
            (longest,) = self._requests(rows[is_longest])
            self._longer_counts[longest.row] = self._count_longer(longest)
            self._limit = ContextLimit(self._longer_counts[longest.row])
            groups = chain([[longest]], self._groups(rows[~is_longest]))
        yield from map_in_threads(self._read_window, groups, self._concurrency)
        self._connection.close()

    def _groups(self, rows: Array) -> Iterator[list[_Request]]:
        """Group the requests that begin alike. A group is sent in turn, so that the server reads its passage once."""
        # A few passages must still keep all threads busy, unless each thread would then cost a reading of its passage.
        most = len(rows) if self._model.caches_by_slot else math.ceil(len(rows) / self._concurrency)
        for _, alike in groupby(self._requests(rows), lambda request: request.first_text):
            while group := list(islice(alike, most)):
                yield group

    def _requests(self, rows: Array) -> Iterator[_Request]:
        source = self._source
        for row, shown in zip(rows.tolist(), model_inputs(source, rows), strict=True):
            first_text = shown.question if source.spec.message[1] == "question" else shown.passage.text
            yield _Request(row, len(shown.inputs[0]), first_text, shown.messages(source.prompter))

    def _read_window(self, request: _Request) -> Readings:
        try:
            return {request.row: self._limit.known_failure(request.tokens) or self._ask(request)}
        except RequestError as error:
            is_fault_of_window = self._has_replied and error.status in _REFUSED_REQUEST
            if not is_fault_of_window:
                self._greet()
            return {request.row: Failure(str(error))}

    def _ask(self, request: _Request) -> Reply | Failure:
        response = self._send(self._body | {"messages": request.messages})
        reply = _first_reply(response)
        self._has_replied = True
        self._check_same_model(response.get("model"))
        return self._limit.failure(request.tokens, _prompt_tokens(response), lambda: self._recount(request)) or reply

    def _check_same_model(self, replier: object) -> None:
        if isinstance(replier, str) and replier:
            first = self._first_replier or replier
            self._first_replier = first
            if not are_one_model(first, replier):
                raise ChunkerError(
                    f"{self._connection.url} replied as {quote(first, 200)}, and then as {quote(replier, 200)}. "
                    "Run again once it serves one model under that name."
                )

    def _send(self, body: dict[str, Any], is_patient: bool = True) -> Any:
        response = self._connection.complete(body, is_patient)
        with self._counting:
            self._tokens.update(token_counts(response))
        return response

    @property
    def _test_limits(self) -> dict[str, int]:
        return {name: _TOKENS_OF_A_TEST for name in ("max_tokens", "max_completion_tokens") if name in self._body}

    def _greet(self) -> Any:
        """Send a prompt that no server can object to, and return the response. Raise if even that fails."""
        try:
            response = self._send(self._body | self._test_limits | {"messages": _GREETING}, is_patient=False)
            _first_reply(response)
        except RequestError as error:
            raise self._unusable(error, self._model) from None
        self._has_replied = True
        return response

    def _count_longer(self, request: _Request) -> float:
        """Return the server's count for a prompt with more words: infinity if it refuses that, and 0 if it fails."""
        *earlier, last = request.messages
        longer = last | {"content": last["content"] + " a" * (request.tokens // 4)}
        try:
            return _prompt_tokens(self._send(self._body | self._test_limits | {"messages": [*earlier, longer]}))
        except RequestError as error:
            self._greet()
            return math.inf if error.status in _REFUSED_REQUEST else 0

    def _recount(self, request: _Request) -> float:
        """Count a longer prompt. A server whose count is the same even for a greeting does not count at all."""
        longer = self._longer_counts.get(request.row) or self._count_longer(request)
        return math.inf if longer == _prompt_tokens(self._greet()) else longer

    def _unusable(self, error: RequestError, model: ServedModel | None) -> ChunkerError:
        if error.status in (401, 403) and self._connection.has_key:
            problem = "refuses the key"
            advice = "Check it, or name another variable with --api-key-env NAME."
        elif error.status in (401, 403):
            problem = "wants a key"
            advice = "Put it in an environment variable, and name that with --api-key-env NAME."
        elif error.status == 429:
            problem = "limits your requests"
            advice = "Wait, check your quota, or lower --concurrency. The same command then goes on where it stopped."
        elif error.status is None or error.status >= 500:
            problem = "takes no requests"
            advice = "Check the URL, and that the server runs. The same command then goes on where it stopped."
        elif model and model.names and not model.is_listed:
            return self._lacks_model(model)
        else:
            problem = "refuses these requests"
            advice = "Check the URL and the model's name. --param KEY=null takes a key out of each request."
        return ChunkerError(f"{self._connection.url} {problem} ({error}). {advice}")

    def _lacks_model(self, model: ServedModel) -> ChunkerError:
        names = comma_list([quote(name, 200) for name in model.names], 10)
        return ChunkerError(
            f"{self._connection.url} has no model {quote(self._name, 200)}. Name one of its own: {names}"
        )


def _prompt_tokens(response: Any) -> int:
    return token_counts(response).get("prompt_tokens", 0)


def _first_reply(response: Any) -> Reply | Failure:
    try:
        return replies_in(response)[0]
    except ValueError as error:
        raise RequestError(str(error), 200) from None

"""The connection to a server with OpenAI's interface. Only this module sees the key, or imports `openai`."""

import json
import os
import re
from base64 import b64encode
from importlib.util import find_spec
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from chunker.errors import ChunkerError, ConfigError, not_installed
from chunker.files.urls import public_url
from chunker.readers.completions import innermost
from chunker.text import quote

_OPENAI_URL = "https://api.openai.com/v1"
_RETRIES = 5  # about 13 s in all, or up to two minutes each if the server asks
_SECONDS_TO_CONNECT = 5
_SECONDS_TO_DESCRIBE = 10
_SECONDS_TO_REPLY = 600
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1")
# The library adds others from the environment, which are meant for OpenAI and may be secret.
_PLAIN_HEADERS = ("host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent")


class RequestError(ChunkerError):
    """A request got no usable response. `status` is None if it got none at all."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Connection:
    """Sends requests, from any thread. The library repeats one after a 429, a 5xx or a time-out."""

    def __init__(self, url: str, key_variable: str | None, timeout: float | None) -> None:
        if not find_spec("openai"):
            raise not_installed("--server needs the package openai", "server")
        import openai  # which takes most of a second

        address = _parse_url(url)
        path = address.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self.url = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{path}"
        self.is_openai = _origin(address) == _origin(urlsplit(_OPENAI_URL))
        self._has_openai_variables = self.is_openai or _is_named_by_environment(address)
        variable = key_variable or ("OPENAI_API_KEY" if self._has_openai_variables else None)
        key = _key_in(variable, is_needed=bool(key_variable) or self.is_openai)
        password = unquote(address.password or "")
        login = b64encode(f"{unquote(address.username)}:{password}".encode()).decode() if address.username else ""
        self._authorization = f"Bearer {key}" if key else login and f"Basic {login}"
        self.has_key = bool(self._authorization)
        self._secrets = list(filter(None, (key, login, password)))
        self._timeout = timeout or _SECONDS_TO_REPLY
        http = openai.DefaultHttpxClient(
            # A proxy or a redirect would take the text to a machine that the user has not named.
            trust_env=not _LOOPBACK.fullmatch(address.hostname or ""),
            follow_redirects=False,
            event_hooks={"request": [self._set_headers]},
        )
        self._client = openai.OpenAI(base_url=self.url, api_key="unused", http_client=http)

    def _set_headers(self, request: Any) -> None:
        for name in list(request.headers):
            if name == "authorization" or not (self._has_openai_variables or name in _PLAIN_HEADERS):
                del request.headers[name]
        if self._authorization:
            request.headers["authorization"] = self._authorization

    def describe(self, path: str) -> dict[str, Any]:
        """Get a page about the server, or an empty one if it has none. A `path` that begins with / is beside /v1."""
        url = self.url.removesuffix("/v1") + path if path.startswith("/") else path
        try:
            page = self._send(self._client.get, url, _SECONDS_TO_DESCRIBE, retries=1)
        except RequestError as error:
            if error.status in (200, 400, 403, 404, 405, 501):
                return {}
            raise
        return page if isinstance(page, dict) else {}

    def complete(self, body: dict[str, Any], is_patient: bool) -> Any:
        retries = _RETRIES if is_patient else 1
        return self._send(self._client.post, "chat/completions", self._timeout, retries, body=body)

    def _send(self, method: Any, path: str, seconds: float, retries: int, **request: Any) -> Any:
        import openai

        # The typed methods would take longer than all else, and refuse keys that only some servers know.
        timeout = openai.Timeout(seconds, connect=min(seconds, _SECONDS_TO_CONNECT))
        try:
            content = method(path, cast_to=bytes, options={"timeout": timeout, "max_retries": retries}, **request)
        except openai.APIStatusError as error:
            status = error.status_code
            raise RequestError(f"HTTP {status}: {self._shown(innermost(error.body))}", status) from None
        except openai.APITimeoutError:
            raise RequestError(f"no response came within {seconds:g} s") from None
        except openai.APIConnectionError as error:
            raise RequestError(f"the connection failed: {self._shown(error.__cause__ or error)}") from None
        try:
            response = json.loads(content)
        except (ValueError, RecursionError):
            raise RequestError(
                f"its response is no JSON: {self._shown(content.decode(errors='replace'))}", 200
            ) from None
        if isinstance(response, dict) and response.get("error"):
            raise RequestError(self._shown(innermost(response)), 200)
        return response

    def _shown(self, message: object) -> str:
        """Shorten a server's message, which may repeat the key."""
        text = str(message)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return quote(text, 300)

    def close(self) -> None:
        self._client.close()


def _parse_url(url: str) -> SplitResult:
    try:
        address = urlsplit(url.strip())
        is_whole = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or not url.strip().isprintable():
        raise ConfigError("--server needs a whole URL, such as http://127.0.0.1:8000/v1")
    if address.query:
        raise ConfigError(f"--server {public_url(url)}: leave out the query. For a key, use --api-key-env NAME.")
    return address


def _origin(address: SplitResult) -> tuple[str, str | None, int]:
    return address.scheme, address.hostname, address.port or (443 if address.scheme == "https" else 80)


def _is_named_by_environment(address: SplitResult) -> bool:
    try:
        return _origin(address) == _origin(urlsplit(os.environ.get("OPENAI_BASE_URL", "")))
    except ValueError:
        return False


def _key_in(variable: str | None, is_needed: bool) -> str:
    key = os.environ.get(variable or "", "").strip()
    # Someone may give the key in place of its variable's name.
    name = variable if re.fullmatch(r"[A-Z][A-Z_]*\d{0,2}", variable or "") else "that --api-key-env names"
    if is_needed and not key:
        raise ConfigError(f"the environment variable {name} is not set. Export the server's key in it.")
    if not re.fullmatch(r"[!-~]*", key):
        raise ConfigError(f"the environment variable {name} has a space or another character that no key has.")
    return key

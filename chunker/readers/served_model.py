"""What a server has behind a model's name. The name is only an alias, so stored readings cannot go by it alone."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from chunker.readers.completions import are_one_model
from chunker.readers.connection import Connection
from chunker.readers.requests import ServerKind

_USUAL_CONCURRENCY = 8
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.gguf)")


class ServedModel(NamedTuple):
    kind: ServerKind
    identity: list[Any]  # which changes with the model, but not with a restart or a port
    concurrency: int  # more requests at once would only push each other's passages out of the server's cache
    names: list[str]  # of all that the server lists
    is_listed: bool
    context: int | None  # the tokens that a prompt and its reply may have, if the server tells

    @property
    def caches_by_slot(self) -> bool:
        """Tell whether requests that run side by side cannot share what the server remembers of a prompt."""
        return self.kind in ("llama.cpp", "ollama")

    @property
    def may_cut_prompts(self) -> bool:
        """Tell whether the server might cut a prompt that is too long. The other kinds refuse it."""
        return self.kind in ("ollama", "other")


def find_served_model(connection: Connection, name: str) -> ServedModel:
    entries = _entries(connection.describe("models"), "data", "id")
    own = entries.get(name) or next((entries[other] for other in entries if _is_alias(name, other, entries)), None)
    entry = own or {}
    kind: ServerKind = "openai" if connection.is_openai else "other"
    concurrency = _USUAL_CONCURRENCY
    context = entry.get("max_model_len")
    # A server with one model may reply with that to any name.
    only_model = list(entries) if len(entries) == 1 and not own else []
    identity: list[Any] = [connection.url, _files_at(name), entry.get("root"), only_model]
    if entry.get("owned_by") == "llamacpp":
        kind = "llama.cpp"
        properties = connection.describe("/props")
        concurrency = properties.get("total_slots") or 1
        context = (properties.get("default_generation_settings") or {}).get("n_ctx")
        meta = entry.get("meta")
        sizes = [meta.get(key) for key in ("n_params", "size")] if isinstance(meta, dict) else []
        identity = [_weights(properties.get("model_path"), connection.url), sizes, properties.get("chat_template")]
    elif entry.get("owned_by") == "vllm":
        kind = "vllm"
        concurrency = 32
        identity = _weights(entry.get("root"), connection.url)
    elif digest := _ollama_digest(connection, entry.get("id", "")):
        kind = "ollama"
        concurrency = 1
        identity = [digest]
    identity = [entry.get("id", name), *identity]
    return ServedModel(kind, identity, concurrency, list(entries), own is not None, context or None)


def _ollama_digest(connection: Connection, name: str) -> Any:
    if ":" not in name or connection.is_openai:  # each of Ollama's names has a tag
        return None
    return _entries(connection.describe("/api/tags"), "models", "name").get(name, {}).get("digest")


def _entries(page: dict[str, Any], key: str, name_key: str) -> dict[str, dict[str, Any]]:
    listed = page.get(key)
    entries = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return {each[name_key]: each for each in entries if isinstance(each.get(name_key), str)}


def _is_alias(name: str, listed: str, entries: dict[str, dict[str, Any]]) -> bool:
    return name in (entries[listed].get("aliases") or ()) or (are_one_model(name, listed) and name in listed)


def _weights(location: Any, url: str) -> list[Any]:
    """Tell which weights a server has loaded. A path that is not on this machine, such as /model, may hold any."""
    files = _files_at(location)
    return [location, files] if files or _HUB_ID.fullmatch(str(location)) else [location, url]


def _files_at(location: Any) -> list[tuple[str, int, int]]:
    """Describe a model's files if they are on this machine, since training may write new ones to the same place."""
    try:
        path = Path(location)
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        weights = [file for file in files if file == path or file.suffix in (".safetensors", ".bin", ".gguf")]
        return [(file.name, file.stat().st_size, int(file.stat().st_mtime)) for file in weights]
    except (OSError, TypeError, ValueError):
        return []

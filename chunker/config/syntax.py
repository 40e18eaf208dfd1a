"""How a config is written: YAML text, `--set` arguments, variables and relative paths."""

import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from chunker.errors import ConfigError
from chunker.files.urls import is_url

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to type. YAML alone reads `1:30:00` as 5400, and `no` as false."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(text: bytes | str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(
            f"{where}{line}: {error.problem}. Write each key once, indent with spaces, "
            "and quote values that start with * [ { or hold a colon."
        ) from None
    except yaml.YAMLError:
        raise ConfigError(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise ConfigError(f"{where} is nested too deeply to be a config.") from None


def load_config_file(path: Path) -> dict[str, Any]:
    """Parse the config in a file, or on standard input if the path is `-`."""
    if path.suffix.lower() in (".jsonl", ".csv", ".tsv", ".parquet", ".gz"):
        raise ConfigError(f"{path} seems to be data, not a config. `chunker init {path}` writes one for it.")
    try:
        text = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Give a config file; `chunker init DATA` writes one.") from None
    sections = _parse(text, str(path))
    if not isinstance(sections, dict):
        raise ConfigError(f"{path} has no sections such as `input:`. `chunker init DATA` writes a config.")
    return sections


def parse_override(argument: str) -> tuple[str, Any]:
    """Split `key.sub=value` into key and value. Only lists, mappings, quotes and null are YAML; the rest is text."""
    key, equals, value = argument.partition("=")
    if not equals or not all(key.split(".")):
        raise ConfigError(f"--set {argument}: write it as key.sub=value, such as windows.stride=64")
    openers = ("'", '"') if key.endswith(("_token", ".template", ".system")) else ("'", '"', "[", "{")
    is_yaml = (value.startswith(openers) and len(value) > 1) or value in ("", "null")
    return key, _parse(value, f"--set {key}") if is_yaml else value


def expand_variables(text: str) -> str:
    """Replace each `${VAR}`, raising KeyError for an unset one. `$${` stands for a literal `${`."""
    return re.sub(r"\$\$\{|\$\{(\w+)\}", lambda match: os.environ[match[1]] if match[1] else "${", text)


def escape_variables(text: str) -> str:
    return text.replace("${", "$${")


def absolute(path: str, base: Path) -> str:
    """Return a path as seen from the folder `base`. A URL stays as it is, unless it names a local file."""
    if is_url(path):
        return path
    if path.startswith("file://"):
        path = path.removeprefix("file://").removeprefix("localhost")
        path = path if os.path.exists(base / path) else unquote(path)
    joined = base / os.path.expanduser(path)
    # Only the file system knows where `..` leads after a link. A linked file keeps its name, which tells its format.
    return str(joined.parent.resolve() / joined.name if ".." in joined.parts[:-1] else joined)

"""Variables and relative paths in config values."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from chunker.files.urls import is_url


def expand_variables(text: str) -> str:
    """Replace each `${VAR}`, raising KeyError for an unset one. `$${` stands for a literal `${`."""
    return re.sub(r"\$\$\{|\$\{(\w+)\}", lambda match: os.environ[match[1]] if match[1] else "${", text)


def escape_variables(text: str) -> str:
    return text.replace("${", "$${")


def absolute(path: str, base: Path) -> str:
    if is_url(path):
        return path
    if path.startswith("file://"):
        path = path.removeprefix("file://").removeprefix("localhost")
        path = path if os.path.exists(base / path) else unquote(path)
    joined = base / os.path.expanduser(path)
    # Only the file system knows where `..` leads after a link. A linked file keeps its name, which tells its format.
    return str(joined.parent.resolve() / joined.name if ".." in joined.parts[:-1] else joined)

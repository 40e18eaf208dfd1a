"""Variables, relative paths and globs in config values."""

import glob
import os
import re
from pathlib import Path


def expand_variables(text: str) -> str:
    """Replace each `${VAR}`, raising KeyError for an unset one. `$${` stands for a literal `${`."""
    return re.sub(r"\$\$\{|\$\{(\w+)\}", lambda match: os.environ[match[1]] if match[1] else "${", text)


def escape_variables(text: str) -> str:
    return text.replace("${", "$${")


def absolute(path: str, base: Path) -> str:
    joined = base / os.path.expanduser(path)
    # Only the file system knows where `..` leads after a link. A linked file keeps its name, which tells its format.
    return str(joined.parent.resolve() / joined.name if ".." in joined.parts[:-1] else joined)


def fixed_part(pattern: str) -> Path:
    """The longest start of an absolute pattern that exists. Brackets and stars in it are only characters."""
    path = Path(pattern)
    return next(part for part in (path, *path.parents) if os.path.exists(part))


def matches(pattern: str) -> list[Path]:
    root = fixed_part(pattern)
    if root == Path(pattern):
        return [root]
    return sorted(
        root / name for name in glob.glob(str(Path(pattern).relative_to(root)), root_dir=root, recursive=True)
    )

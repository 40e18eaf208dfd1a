"""Which files a command's `--to` may write over."""

import os
from collections.abc import Callable
from pathlib import Path

from chunker import digests
from chunker.errors import ConfigError, warn
from chunker.freshness import size_if_there
from chunker.store.folder import FIXED_NAMES, LOCK, MANIFEST, SPLITS
from chunker.store.manifest import read_manifest
from chunker.store.output import Output


def check_replaceable(to: Path, output: Output, content: str, holds_other: Callable[[Path], bool]) -> None:
    """Raises for an input, for a file of an output, and for one that holds something other than such `content`."""
    if to.is_dir():
        raise ConfigError(f"--to {to} is a folder. Name a file.")
    place, size = to.resolve(), size_if_there(to)
    is_of_output = place.name in (*FIXED_NAMES, SPLITS) and read_manifest(place.with_name(MANIFEST))
    inputs = [facts.checksum for facts in output.manifest.inputs if facts.size == size]
    if is_of_output or (inputs and digests.of_file(to) in inputs) or (size and holds_other(to)):
        raise ConfigError(f"--to {to} would replace a file that does not hold {content}. Name another file.")
    if any(os.path.exists(folder / LOCK) for folder in place.parents):  # closing a lock's file would release it
        warn(f"--to {to} is inside an output, and `chunker run` refuses one with other files. Move it before a run.")

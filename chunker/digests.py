"""The one hash behind checksums, unit keys and fingerprints: XXH3, 128 bits, in hex."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import xxhash

T = TypeVar("T")

_MOST_THREADS = 4
Hasher = xxhash.xxh3_128
of_bytes = xxhash.xxh3_128_hexdigest
raw = xxhash.xxh3_128_digest  # the 16 bytes themselves


def of_buffer(buffer: Any) -> str:
    """Hash as `of_bytes` does, but let other threads run meanwhile."""
    hasher = Hasher()
    hasher.update(buffer)
    return hasher.hexdigest()


def of_each(digest: Callable[[T], str], items: Sequence[T]) -> list[str]:
    """Hash several files or buffers side by side."""
    if len(items) < 2:
        return list(map(digest, items))
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        return list(pool.map(digest, items))


def of_values(*values: object) -> str:
    return of_bytes(json.dumps(values, sort_keys=True).encode())


def of_file(path: Path) -> str:
    hasher = Hasher()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            hasher.update(chunk)
    return hasher.hexdigest()

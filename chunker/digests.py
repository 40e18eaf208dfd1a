"""The one hash behind checksums, unit keys and fingerprints: XXH3, 128 bits, in hex."""

import json
from pathlib import Path

import xxhash

Hasher = xxhash.xxh3_128
raw = xxhash.xxh3_128_digest  # the 16 bytes themselves


def of_bytes(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def of_values(*values: object) -> str:
    return of_bytes(json.dumps(values, sort_keys=True).encode())


def of_file(path: Path) -> str:
    hasher = Hasher()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            hasher.update(chunk)
    return hasher.hexdigest()

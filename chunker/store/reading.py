"""Mapping a stored Arrow file."""

from pathlib import Path

import pyarrow as pa

from chunker.errors import OutputError


def read_mapped(path: Path) -> pa.Table:
    source = pa.memory_map(str(path))
    try:
        return pa.ipc.open_stream(source).read_all()
    except (pa.ArrowInvalid, OSError):
        raise OutputError(f"{path} is corrupt. Delete it, and the next `chunker run` rebuilds it.") from None

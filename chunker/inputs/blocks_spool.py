"""Blocks set down as files, so that the input is read once and any worker can take any of its rows."""

import uuid
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from chunker.arrays import Array, bounds_of, take_from
from chunker.errors import DataError


def write_block(folder: Path, table: pa.Table) -> str:
    """Returns the name of its file."""
    path = folder / f"{uuid.uuid4().hex}.block"
    try:
        with path.open("wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
    except OSError as error:
        error.filename = str(folder)
        raise
    return path.name


class Spool(BaseModel, frozen=True):
    """Rows are numbered through all blocks."""

    folder: Path
    blocks: list[str]
    rows: list[int]  # of each block

    @cached_property
    def _bounds(self) -> Array:
        return bounds_of(self.rows)

    def take(self, rows: Array, select: Callable[[pa.Table], pa.Table]) -> pa.Table:
        """These rows, with the columns that `select` takes from a block."""
        block = np.searchsorted(self._bounds, rows, "right") - 1
        taken = take_from(lambda at, own: select(self._open(at)).take(own), block, rows - self._bounds[block])
        return taken.combine_chunks()

    def _open(self, block: int) -> pa.Table:
        path = self.folder / self.blocks[block]
        try:
            with pa.memory_map(bytes(path)) as file:
                return pa.ipc.open_stream(file).read_all()
        except (OSError, pa.ArrowInvalid):
            path.unlink(missing_ok=True)
            raise DataError(f"the work file {path} is missing or damaged. Run the command again.") from None

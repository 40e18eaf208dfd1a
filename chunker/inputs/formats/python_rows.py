"""Rows that a program hands over: a Dataset, an Arrow table, a DataFrame, or any iterable of dicts."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from chunker.config.schema import Input
from chunker.inputs import nested
from chunker.inputs.fields import Numbered, Record
from chunker.inputs.files import FileNotes, InputFile, Part
from chunker.inputs.formats import columnar
from chunker.inputs.rows import Roles

_FRAME_ROWS = 1024  # converted at a time


@dataclass(frozen=True)
class PythonRows(InputFile):
    """Stands in for the file of questions."""

    path: Path = Path("the data")
    name: str = "data"
    format: str = "python"
    data: Any = field(default=None, repr=False)

    @property
    def size(self) -> int:
        return 0

    @property
    def stamp(self) -> str:
        return ""

    @contextmanager
    def named_errors(self, remedy: str = "") -> Iterator[None]:
        yield  # errors are the caller's own, so they stay as they are


def schema(file: InputFile) -> pa.Schema | None:
    data = cast(PythonRows, file).data
    if features := getattr(data, "features", None):
        return getattr(features, "arrow_schema", None)
    return data.schema if isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader) else None


def records(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    data = cast(PythonRows, part.file).data
    if isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        batches = data if isinstance(data, pa.RecordBatchReader) else columnar.slices(data, columnar.BATCH_ROWS)
        return enumerate((record for batch in batches for record in columnar.as_records(batch, roles)), 1)
    items = _frame_records(data) if hasattr(data, "itertuples") else data
    return enumerate((record for item in items for record in _flatten(item, settings)), 1)


def _frame_records(frame: Any) -> Iterator[Record]:
    for at in range(0, len(frame), _FRAME_ROWS):
        rows = frame.iloc[at : at + _FRAME_ROWS].astype(object)
        yield from rows.where(rows.notna(), None).to_dict("records")


def _flatten(item: Any, settings: Input) -> Iterable[Record | str]:
    if not isinstance(item, Mapping):
        return [f"it is a {type(item).__name__}, not a dict"]
    return nested.flatten(_plain(item), settings)


def _plain(value: Any) -> Any:
    """Return the same value without NumPy's or PyTorch's types."""
    if isinstance(value, Mapping):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return _plain(value.tolist()) if hasattr(value, "tolist") else value

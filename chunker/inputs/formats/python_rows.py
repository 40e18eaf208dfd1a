"""Rows that a program hands over: a Dataset, an Arrow table, a DataFrame, or any iterable of dicts."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from chunker.config.schema import Input
from chunker.inputs import nested
from chunker.inputs.fields import Numbered, Record
from chunker.inputs.files import InputFile
from chunker.inputs.formats import columnar

_BATCH_ROWS = 32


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


def schema_of(data: Any) -> pa.Schema | None:
    if features := getattr(data, "features", None):
        return getattr(features, "arrow_schema", None)
    return data.schema if isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader) else None


def records(data: Any, wanted: list[str] | None, settings: Input) -> Iterator[Numbered]:
    if isinstance(data, pa.Table | pa.RecordBatch):
        batches: Iterable[Any] = (data.slice(at, _BATCH_ROWS) for at in range(0, len(data), _BATCH_ROWS))
    elif isinstance(data, pa.RecordBatchReader):
        batches = data
    else:
        items = _frame_rows(data) if hasattr(data, "itertuples") else data
        return enumerate((row for item in items for row in _flat(item, settings)), 1)
    return enumerate((record for batch in batches for record in columnar.as_records(batch, wanted)), 1)


def _frame_rows(frame: Any) -> Iterator[Record]:
    for at in range(0, len(frame), 1024):
        part = frame.iloc[at : at + 1024].astype(object)
        yield from part.where(part.notna(), None).to_dict("records")


def _flat(item: Any, settings: Input) -> Iterable[Record | str]:
    if not isinstance(item, Mapping):
        return [f"it is a {type(item).__name__}, not a dict"]
    return nested.flatten(_plain(item), settings)


def _plain(value: Any) -> Any:
    """The same value without NumPy's or PyTorch's types."""
    if isinstance(value, Mapping):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return _plain(value.tolist()) if hasattr(value, "tolist") else value

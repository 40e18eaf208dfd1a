"""Parquet and Arrow files as records. Only the wanted columns become Python values."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from chunker.config.schema import Input
from chunker.inputs.fields import Numbered, Record, is_within
from chunker.inputs.files import MAX_ROW_BYTES, FileNotes, InputFile, Part
from chunker.inputs.rows import Roles

BATCH_ROWS = 32  # few, since metadata does not tell how long rows are
_DICTIONARY_BATCH_ROWS = 1024  # for rows that share their texts
_BATCH_BYTES = 4 << 20
_END_OF_STREAM = (b"\xff\xff\xff\xff\0\0\0\0", b"ARROW1")


def parquet_records(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    return _numbered_records(_parquet_batches(part, roles), part.first, roles)


def parquet_parts(whole: Part, settings: Input, part_bytes: int) -> Iterator[Part]:
    metadata = _open_parquet(whole.file).metadata
    first_group = 0
    first_row = 1
    next_row = 1
    size = 0
    for at in range(metadata.num_row_groups):
        if size >= part_bytes:
            yield replace(whole, size=size, first=first_row, extent=range(first_group, at))
            first_group = at
            first_row = next_row
            size = 0
        size += metadata.row_group(at).total_byte_size
        next_row += metadata.row_group(at).num_rows
    yield replace(whole, size=size, first=first_row, extent=range(first_group, metadata.num_row_groups))


def parquet_schema(file: InputFile) -> pa.Schema:
    return _open_parquet(file).schema_arrow


def arrow_records(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    return _numbered_records(_arrow_batches(part.file), 1, roles)


def arrow_schema(file: InputFile) -> pa.Schema:
    return _open_arrow(file).schema


def _open_parquet(file: InputFile, **options: Any) -> "pa.parquet.ParquetFile":
    import pyarrow.parquet

    _check_uncompressed(file)
    source = pa.OSFile(os.fsencode(file.path))
    # With a buffer, a huge row group is read page by page.
    return pyarrow.parquet.ParquetFile(
        source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True, **options
    )


def _open_arrow(file: InputFile) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
    """Map the file, so that a huge batch takes no memory of its own unless it is compressed."""
    _check_uncompressed(file)
    source = pa.memory_map(os.fsencode(file.path))
    # A stream that is cut between two batches would read as a shorter one.
    if not source.read_at(8, max(source.size() - 8, 0)).endswith(_END_OF_STREAM):
        raise OSError("it lacks its end marker")
    is_file = source.read_at(6, 0) == b"ARROW1"
    source.seek(0)
    return pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)


def _check_uncompressed(file: InputFile) -> None:
    """Refuse a compressed file, going by its bytes, since an ending such as .gzip may name the codec inside it."""
    if file.compression:
        with file.path.open("rb") as stream:
            if not stream.read(6).startswith((b"PAR1", b"ARROW1")):
                raise OSError("it must be decompressed first")


def _parquet_batches(part: Part, roles: Roles | None) -> Iterator[pa.RecordBatch]:
    """Yield small batches. Where Parquet holds each context once, in a dictionary, it is decoded once."""
    plain = _open_parquet(part.file)
    metadata = plain.metadata
    names = plain.schema_arrow.names
    leaves = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
    columns = [name for name in names if not roles or any(is_within(path, name) for path in roles.wanted)]
    text = roles.text if roles else None
    with_dictionary = None
    if text in names and text in leaves:
        with_dictionary = _open_parquet(part.file, metadata=metadata, read_dictionary=[text])
    first = part.first
    for at in part.extent or range(metadata.num_row_groups):
        group = metadata.row_group(at)
        texts = group.column(leaves.index(text)) if text in leaves else None
        if texts and texts.total_uncompressed_size > group.num_rows * (MAX_ROW_BYTES + 1024):
            raise part.file.too_long(f"row {first} or one of the {group.num_rows - 1:,} after it")
        is_delta = texts and any(encoding.startswith("DELTA") for encoding in texts.encodings)
        options = {"row_groups": [at], "columns": columns or None, "use_threads": False}
        if with_dictionary and group.total_byte_size <= MAX_ROW_BYTES and not is_delta:
            yield from with_dictionary.iter_batches(_DICTIONARY_BATCH_ROWS, **options)
        else:
            rows_that_fit = group.num_rows * _BATCH_BYTES // (group.total_byte_size + 1)
            yield from plain.iter_batches(min(max(rows_that_fit, 1), BATCH_ROWS), **options)
        first += group.num_rows


def _arrow_batches(file: InputFile) -> Iterator[pa.RecordBatch]:
    batches = _open_arrow(file)
    if isinstance(batches, pa.ipc.RecordBatchFileReader):
        batches = map(batches.get_batch, range(batches.num_record_batches))
    for batch in batches:
        batch.validate(full=True)
        yield from slices(batch, BATCH_ROWS)


def slices(batch: pa.RecordBatch | pa.Table, rows: int) -> Iterator[pa.RecordBatch | pa.Table]:
    return (batch.slice(at, rows) for at in range(0, len(batch), rows))


def _numbered_records(batches: Iterable[Any], number: int, roles: Roles | None) -> Iterator[Numbered]:
    """Yield the records of batches, numbered from `number` on. Very long rows are converted one at a time."""
    for batch in batches:
        has_dictionary = any(map(pa.types.is_dictionary, batch.schema.types))
        is_large = not has_dictionary and _size(batch) > _BATCH_BYTES
        for rows in slices(batch, 1) if is_large else [batch]:
            yield from enumerate(as_records(rows, roles), number)
            number += len(rows)


def _size(batch: pa.RecordBatch) -> int:
    try:
        return int(batch.nbytes)
    except pa.ArrowException:  # older releases cannot measure a slice of string views
        return int(batch.get_total_buffer_size())


def as_records(batch: pa.RecordBatch | pa.Table, roles: Roles | None) -> list[Record]:
    """Convert the wanted columns. A field of a struct gets the key `a.b`, unless the whole struct is wanted too."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    converted: dict[str, list[Any]] = {}
    for path in sorted(roles.wanted if roles else columns, key=len):
        if any(path.startswith(f"{name}.") and isinstance(values[0], dict) for name, values in converted.items()):
            continue
        name, column = _nearest_column(columns, path)
        if column is not None and len(column) and name not in converted:
            converted[name] = _values(column)
    rows = zip(*converted.values(), strict=True) if converted else [()] * len(batch)
    return [dict(zip(converted, row, strict=True)) for row in rows]


def _nearest_column(columns: dict[str, Any], path: str) -> tuple[str, Any]:
    """Return the name and values of the column at a path, or of the list that the path enters."""
    if path in columns:
        return path, columns[path]
    outer = max((name for name in columns if path.startswith(f"{name}.")), key=len, default="")
    column = columns.get(outer)
    if column is None or not pa.types.is_struct(column.type):
        return outer, column
    fields = {field.name: child for field, child in zip(column.type, column.flatten(), strict=True)}
    inner, column = _nearest_column(fields, path[len(outer) + 1 :])
    return f"{outer}.{inner}", column


def _values(column: Any) -> list[Any]:
    """Convert a column to a list, in which rows that share an entry of a dictionary share one string."""
    if not isinstance(column, pa.DictionaryArray):
        return list(column.to_pylist())
    indices = column.indices.to_pylist()
    dictionary = column.dictionary
    entries = {at: dictionary[at].as_py() for at in set(indices) if at is not None}
    return list(map(entries.get, indices))

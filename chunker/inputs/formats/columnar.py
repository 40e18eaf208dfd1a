"""Parquet and Arrow files as records. Only the wanted columns become Python values."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from chunker.inputs.fields import Numbered, Record, is_within
from chunker.inputs.files import MAX_ROW_BYTES, InputFile

# Metadata hides how long rows are, so few are decoded at a time, unless they share their texts.
_BATCH_ROWS, _SHARING_BATCH_ROWS = 32, 1024
_BATCH_BYTES = 4 << 20
_END_OF_STREAM = (b"\xff\xff\xff\xff\0\0\0\0", b"ARROW1")


def schema_of(file: InputFile) -> pa.Schema:
    return _open_parquet(file).schema_arrow if file.format == "parquet" else _open_arrow(file).schema


def schema_paths(fields: Iterable[pa.Field]) -> Iterator[tuple[str, pa.DataType]]:
    """Each column and nested field, by the path that reaches it."""
    for field in fields:
        yield field.name, field.type
        kind, prefix = field.type, field.name
        while pa.types.is_list(kind) or pa.types.is_large_list(kind):
            kind, prefix = kind.value_type, f"{prefix}.*"
        if pa.types.is_struct(kind):
            yield from ((f"{prefix}.{path}", inner) for path, inner in schema_paths(kind))


def as_records(batch: pa.RecordBatch | pa.Table, wanted: list[str] | None) -> list[Record]:
    """A wanted field of a struct becomes a column named `a.b`, unless the whole struct is wanted too."""
    columns: dict[str, list[Any]] = {}
    for path in sorted(batch.schema.names if wanted is None else wanted, key=len):
        if not any(path.startswith(f"{name}.") and isinstance(values[0], dict) for name, values in columns.items()):
            name, column = _nearest_column(dict(zip(batch.schema.names, batch.columns, strict=True)), path)
            if column is not None and len(column) and name not in columns:
                columns[name] = _values(column)
    rows = zip(*columns.values(), strict=True) if columns else [()] * len(batch)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _nearest_column(columns: dict[str, Any], path: str) -> tuple[str, Any]:
    """The column at the path, or the list that the path enters."""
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
    """Rows that share an entry of a dictionary share one string."""
    if not isinstance(column, pa.DictionaryArray):
        return list(column.to_pylist())
    indices, dictionary = column.indices.to_pylist(), column.dictionary
    entries = {at: dictionary[at].as_py() for at in set(indices) if at is not None}
    return list(map(entries.get, indices))


def _numbered(batches: Iterable[Any], number: int, wanted: list[str] | None) -> Iterator[Numbered]:
    for batch in batches:
        shares = any(map(pa.types.is_dictionary, batch.schema.types))
        one_by_one = not shares and _size(batch) > _BATCH_BYTES
        for rows in (batch.slice(at, 1) for at in range(len(batch))) if one_by_one else [batch]:
            yield from enumerate(as_records(rows, wanted), number)
            number += len(rows)


def _size(batch: pa.RecordBatch) -> int:
    try:
        return int(batch.nbytes)
    except pa.ArrowException:  # older releases cannot measure a slice of string views
        return int(batch.get_total_buffer_size())


def _check_uncompressed(file: InputFile) -> None:
    """Such an ending may also name the codec inside the file."""
    if file.compression:
        with file.path.open("rb") as stream:
            if not stream.read(6).startswith((b"PAR1", b"ARROW1")):
                raise OSError("it must be decompressed first")


def _open_parquet(file: InputFile, **options: Any) -> "pa.parquet.ParquetFile":
    import pyarrow.parquet

    _check_uncompressed(file)
    # With a buffer, a huge row group is read page by page.
    return pyarrow.parquet.ParquetFile(
        pa.OSFile(os.fsencode(file.path)),
        buffer_size=1 << 20,
        pre_buffer=False,
        page_checksum_verification=True,
        **options,
    )


def row_group_runs(file: InputFile, least_bytes: int) -> Iterator[tuple[int, int, range]]:
    """The size, first row and row groups of each run that is worth a worker's while."""
    metadata = _open_parquet(file).metadata
    start, first, size, rows = 0, 1, 0, 0
    for at in range(metadata.num_row_groups):
        size, rows = size + metadata.row_group(at).total_byte_size, rows + metadata.row_group(at).num_rows
        if size >= least_bytes and at + 1 < metadata.num_row_groups:
            yield size, first, range(start, at + 1)
            start, first, size, rows = at + 1, first + rows, 0, 0
    yield size, first, range(start, metadata.num_row_groups)


def parquet_records(
    file: InputFile, groups: range | None, first: int, wanted: list[str] | None, text: str | None
) -> Iterator[Numbered]:
    """`text` is the column of contexts. Where Parquet holds each of them once, each is decoded once."""
    plain = _open_parquet(file)
    metadata, names = plain.metadata, plain.schema_arrow.names
    columns = [name for name in names if wanted is None or any(is_within(path, name) for path in wanted)]
    leaves = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
    is_plain_text = text in names and text in leaves
    sharing = _open_parquet(file, metadata=metadata, read_dictionary=[text]) if is_plain_text else None
    for at in range(metadata.num_row_groups) if groups is None else groups:
        group = metadata.row_group(at)
        chunk = group.column(leaves.index(text)) if text in leaves else None
        if chunk and chunk.total_uncompressed_size > group.num_rows * (MAX_ROW_BYTES + 1024):
            raise file.too_long(f"row {first} or one of the {group.num_rows - 1:,} after it")
        is_delta = chunk and any(encoding.startswith("DELTA") for encoding in chunk.encodings)
        if sharing and group.total_byte_size <= MAX_ROW_BYTES and not is_delta:
            reader, rows = sharing, _SHARING_BATCH_ROWS
        else:
            reader, rows = plain, min(max(group.num_rows * _BATCH_BYTES // (group.total_byte_size + 1), 1), _BATCH_ROWS)
        batches = reader.iter_batches(rows, row_groups=[at], columns=columns or None, use_threads=False)
        yield from _numbered(batches, first, wanted)
        first += group.num_rows


def _open_arrow(file: InputFile) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
    """Mapped, so that a huge batch takes no memory of its own unless it is compressed."""
    _check_uncompressed(file)
    source = pa.memory_map(os.fsencode(file.path))
    # A stream that is cut between two batches would read as a shorter one.
    if not source.read_at(8, max(source.size() - 8, 0)).endswith(_END_OF_STREAM):
        raise OSError("it lacks its end marker")
    is_file = source.read_at(6, 0) == b"ARROW1"
    source.seek(0)
    return pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)


def arrow_records(file: InputFile, wanted: list[str] | None) -> Iterator[Numbered]:
    def batches() -> Iterator[pa.RecordBatch]:
        reader = _open_arrow(file)
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            reader = map(reader.get_batch, range(reader.num_record_batches))
        for batch in reader:
            batch.validate(full=True)
            yield from (batch.slice(at, _BATCH_ROWS) for at in range(0, len(batch), _BATCH_ROWS))

    return _numbered(batches(), 1, wanted)

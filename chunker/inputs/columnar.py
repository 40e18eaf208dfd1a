"""Parquet and Arrow files, as small batches of the wanted columns in plain types."""

import json
import os
from collections.abc import Iterator

import pyarrow as pa

from chunker.inputs.files import MAX_ROW_BYTES, InputFile

# Metadata hides how long rows are, so few are decoded at a time.
_BATCH_ROWS = 32
_BATCH_BYTES = 1 << 20
_END_OF_STREAM = (b"\xff\xff\xff\xff\0\0\0\0", b"ARROW1")


def batches(file: InputFile, wanted: list[str]) -> Iterator[pa.RecordBatch]:
    """Nested fields become columns named `a.b`. The schema's metadata lists all of the file's columns."""
    if file.compression:
        raise OSError("it must be decompressed first")
    rows, schema = 0, None
    for batch in _parquet(file, wanted) if file.format == "parquet" else _arrow(file):
        columns = {name: column for name in wanted if (column := _column(batch, name)) is not None}
        # A batch without columns would forget how many rows it has.
        columns = columns or {"": pa.nulls(len(batch))}
        if schema is None:
            fields = [(name, plain_type(column.type)) for name, column in columns.items()]
            schema = pa.schema(fields, {"columns": json.dumps(_all_columns(file))})
        plain = pa.record_batch([_cast(c, t) for c, t in zip(columns.values(), schema.types, strict=True)], schema)
        parts = [plain] if plain.nbytes <= _BATCH_BYTES else [plain.slice(at, 1) for at in range(len(plain))]
        for part in parts:
            rows += len(part)
            if part.nbytes > MAX_ROW_BYTES:
                raise file.too_long(f"row {rows}")
            yield part


def column_names(table: pa.Table) -> list[str]:
    return list(json.loads(table.schema.metadata[b"columns"]))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The same values without dictionaries, views or 64-bit offsets."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        return pa.binary()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    return kind


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    return column if column.type == kind else column.cast(kind)


def _column(parent: pa.RecordBatch | pa.StructArray, name: str) -> pa.Array | None:
    if isinstance(parent, pa.RecordBatch):
        children = dict(zip(parent.schema.names, parent.columns, strict=True))
    else:
        children = {field.name: child for field, child in zip(parent.type, parent.flatten(), strict=True)}
    if name in children:
        return children[name]
    outer, _, inner = name.partition(".")
    return _column(children[outer], inner) if isinstance(children.get(outer), pa.StructArray) else None


def _all_columns(file: InputFile) -> list[str]:
    def names(fields: pa.Schema | pa.StructType) -> Iterator[str]:
        for field in fields:
            yield field.name
            if pa.types.is_struct(field.type):
                yield from (f"{field.name}.{inner}" for inner in names(field.type))

    with pa.OSFile(os.fsencode(file.path)) as source:
        return list(
            names(_open_parquet(source).schema_arrow if file.format == "parquet" else _open_arrow(source).schema)
        )


def _open_parquet(source: pa.NativeFile) -> "pa.parquet.ParquetFile":
    import pyarrow.parquet

    # With a buffer, a huge row group is read page by page.
    return pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)


def _parquet(file: InputFile, wanted: list[str]) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(os.fsencode(file.path)) as source:
        reader = _open_parquet(source)
        outer = {*wanted, *(name.partition(".")[0] for name in wanted)}
        columns = [name for name in reader.schema_arrow.names if name in outer]
        yield from reader.iter_batches(_BATCH_ROWS, columns=columns or None, use_threads=False)


def _open_arrow(source: pa.NativeFile) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
    # A stream that is cut between two batches would read as a shorter one.
    if not source.read_at(8, max(source.size() - 8, 0)).endswith(_END_OF_STREAM):
        raise OSError("it lacks its end marker")
    is_file = source.read_at(6, 0) == b"ARROW1"
    source.seek(0)
    return pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)


def _arrow(file: InputFile) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(os.fsencode(file.path)) as source:
        reader = _open_arrow(source)
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            reader = map(reader.get_batch, range(reader.num_record_batches))
        for batch in reader:
            batch.validate(full=True)
            yield from (batch.slice(at, _BATCH_ROWS) for at in range(0, len(batch), _BATCH_ROWS))

"""Columns that are copied onto each window. Their types are settled over the whole input."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from chunker.arrays import from_values
from chunker.errors import DataError
from chunker.inputs.blocks import Block, read_table
from chunker.inputs.fields import Numbered, lookup
from chunker.text import quote

_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def type_of(values: Iterable[Any]) -> pa.DataType:
    """The Arrow type that holds all of these JSON values."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if not kinds:
        return pa.null()
    if kinds == {list}:
        return pa.list_(type_of(item for value in present for item in value))
    if kinds == {dict}:
        names = dict.fromkeys(name for value in present for name in value)
        return pa.struct([(name, type_of(value.get(name) for value in present)) for name in names])
    if kinds == {int, float}:
        return pa.float64()
    if len(kinds) > 1:
        other = next(value for value in present if type(value) is not type(present[0]))
        raise TypeError(f"it holds both {quote(present[0])} and {quote(other)}")
    return _SCALARS[kinds.pop()]


def _loads(kind: pa.DataType) -> bool:
    """Whether `datasets` has a feature for this type."""
    if pa.types.is_struct(kind) or pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return all(_loads(kind.field(at).type) for at in range(kind.num_fields))
    plain = pa.types.is_primitive(kind) and not pa.types.is_interval(kind)
    return plain or kind in (pa.null(), pa.string(), pa.binary()) or pa.types.is_decimal128(kind)


def widen(known: pa.DataType, seen: pa.DataType) -> pa.DataType:
    if not _loads(seen):
        raise TypeError(f"`datasets` cannot load its type, {seen}")
    try:
        return pa.unify_schemas(
            [pa.schema([("", known)]), pa.schema([("", seen)])], promote_options="permissive"
        ).types[0]
    except pa.ArrowException:
        raise TypeError(f"it holds {seen} here and {known} before") from None


def unfit(place: object, name: str, cause: Exception) -> DataError:
    return DataError(
        f"{place}: the column {name} cannot be kept, because {cause}. "
        "Give it one plain type, or take it out of input.keep."
    )


def kept_columns(
    place: object, block: Block, payload: bytes, records: list[Numbered], schema: pa.Schema
) -> list[pa.Array]:
    """One value per record, bad ones included."""
    table = read_table(payload) if block.kind == "table" else None
    columns = []
    for field in schema:
        try:
            if table is None:
                values = [lookup(record, field.name) for _, record in records]
                columns.append(from_values(values, field.type))
            elif field.name in table.column_names:
                columns.append(table[field.name].chunk(0).cast(field.type))
            else:
                columns.append(pa.nulls(len(table), field.type))
        except (OverflowError, pa.ArrowException) as error:
            raise unfit(place, field.name, ValueError(f"a value does not fit {field.type} ({error})")) from None
    return columns

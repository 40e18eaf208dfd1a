"""Columns that are copied onto each window. Their types are settled over the whole input."""

import json
from typing import Any

import pyarrow as pa

from chunker.arrays import text_array
from chunker.errors import DataError

_ARROW_ERRORS = (pa.ArrowException, OverflowError, TypeError)


def unfit(place: object, name: str, cause: object) -> DataError:
    return DataError(
        f"{place}: the column {name} cannot be kept, because {cause}. "
        "Give it one plain type, or take it out of input.keep."
    )


def kept_array(place: object, name: str, values: list[Any], kind: pa.DataType | None) -> pa.Array:
    """Of this type, or else of the one that the values have."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str}:
        return text_array(values)  # the usual case, without importing pandas
    if not kinds:
        return pa.nulls(len(values), kind)
    try:
        if bool in kinds and len(kinds) > 1:
            raise TypeError("true and false beside other values")
        return pa.array(values, kind)
    except _ARROW_ERRORS as error:
        rounded = "an integer would be rounded" if "exactly representable" in str(error) else None
        raise unfit(place, name, rounded or f"its values do not fit one type ({error})") from None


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


def _loads(kind: pa.DataType) -> bool:
    """Whether `datasets` has a feature for this type."""
    if pa.types.is_struct(kind) or pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return all(_loads(kind.field(at).type) for at in range(kind.num_fields))
    plain = pa.types.is_primitive(kind) and not pa.types.is_interval(kind)
    return plain or kind in (pa.null(), pa.string(), pa.binary()) or pa.types.is_decimal128(kind)


def widen(place: object, name: str, known: pa.DataType, seen: pa.DataType) -> pa.DataType:
    if not _loads(seen):
        raise unfit(place, name, f"`datasets` cannot load its type, {seen}")
    schemas = [pa.schema([("", known)]), pa.schema([("", seen)])]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        raise unfit(place, name, f"it holds {seen} here and {known} before") from None


def class_labels(schema: pa.Schema) -> dict[str, Any]:
    """The features of `datasets` that give names to a column's numbers, by column."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {name: feature for name, feature in features.items() if '"ClassLabel"' in json.dumps(feature)}
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def kept_schema(types: dict[str, pa.DataType], labels: dict[str, Any]) -> pa.Schema:
    return pa.schema(types, {"huggingface": json.dumps({"info": {"features": labels}})} if labels else None)


def names_beside(taken: tuple[str, ...], kept_names: list[str]) -> list[str]:
    """In a file that has columns of its own, a kept column with the same name as one gets `kept_` before it."""
    names: list[str] = []
    for name in kept_names:
        while name in (*taken, *names):
            name = f"kept_{name}"
        names.append(name)
    return names

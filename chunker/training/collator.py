"""Padding at load time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from chunker.arrays import Array, Ragged, as_array, as_tensors, bounds_of
from chunker.errors import check_choice, check_positive
from chunker.training.windows import OutputOrWindows, setups_of
from chunker.windows.setup import Setup
from chunker.windows.source import WindowSource
from chunker.windows.targets import IGNORED_LABEL

PaddingMode: TypeAlias = Literal["longest", "max_length"]
Side: TypeAlias = Literal["right", "left"]
TensorKind: TypeAlias = Literal["pt", "np"]

INPUT_COLUMNS = ("input_ids", "attention_mask", "token_type_ids", "global_attention_mask")
_POSITION_COLUMNS = ("start_positions", "end_positions")
_MODEL_COLUMNS = (*INPUT_COLUMNS, *_POSITION_COLUMNS, "labels")


@dataclass(frozen=True, kw_only=True)
class Collator:
    """Pads windows into a batch that holds only what a model takes. It never cuts a window."""

    pad_token_id: int
    pad_token_type_id: int = 0
    padding: PaddingMode = "longest"
    max_length: int | None = None
    pad_to_multiple_of: int | None = None
    padding_side: Side = "right"
    return_tensors: TensorKind = "pt"

    def __post_init__(self) -> None:
        for name in ("pad_token_id", "pad_token_type_id"):
            if getattr(self, name) is None:  # as GPT-2's is
                raise ValueError(f"{name} is None. Give a number, or use Collator.from_output, which knows it.")
        check_choice("padding", self.padding, "longest", "max_length")
        check_choice("padding_side", self.padding_side, "right", "left")
        check_choice("return_tensors", self.return_tensors, "pt", "np")
        check_positive(max_length=self.max_length, pad_to_multiple_of=self.pad_to_multiple_of)
        if self.padding == "max_length" and self.max_length is None:
            raise ValueError('padding="max_length" needs max_length')

    @classmethod
    def from_output(
        cls,
        output: OutputOrWindows,
        padding: PaddingMode = "longest",
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: Side = "right",
        return_tensors: TensorKind = "pt",
        *,
        split: str | None = None,
    ) -> "Collator":
        """Make a collator with the output's padding values. `padding="max_length"` defaults to `windows.max_length`."""
        setups = setups_of(output, split)
        if len({each.spec.padding for each in setups}) > 1:
            raise ValueError(f"the splits of {output} are padded with different tokens; name one with split=")
        longest = max(setups, key=lambda each: each.config.windows.max_length)
        return collator_for(longest, padding, max_length, pad_to_multiple_of, padding_side, return_tensors)

    def __call__(self, features: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> dict[str, Any]:
        """Pad a list of windows, or a dict of columns such as `dataset[:8]`."""
        given = features if isinstance(features, Mapping) else _as_columns(list(features))
        if not len(given.get("input_ids", ())):
            raise ValueError("a batch needs at least one window with input_ids")
        columns = {name: _joined(name, given[name]) for name in _MODEL_COLUMNS if name in given}
        for name in INPUT_COLUMNS:
            if name in columns and not np.array_equal(columns[name].lengths, columns["input_ids"].lengths):
                raise ValueError(f"{name} and input_ids differ in length")
        return _pad(self, columns)


def collator_for(
    setup: Setup, padding: PaddingMode, length: int | None, multiple: int | None, side: Side, tensors: TensorKind
) -> Collator:
    return Collator(
        pad_token_id=setup.spec.padding.input_ids,
        pad_token_type_id=setup.spec.padding.token_type_ids,
        padding=padding,
        max_length=setup.config.windows.max_length if padding == "max_length" and length is None else length,
        pad_to_multiple_of=multiple,
        padding_side=side,
        return_tensors=tensors,
    )


def padded_batches(collator: Collator, source: WindowSource, batches: Sequence[Array]) -> Iterator[dict[str, Any]]:
    """Pad a batch for each array of rows. They are read together, since each call of `read` has a fixed cost."""
    names = [name for name in (*source.token_columns, *source.number_columns) if name in _MODEL_COLUMNS]
    if len(batches) == 1:
        return iter([_pad(collator, source.read(batches[0], names))])
    bounds = bounds_of(list(map(len, batches))).tolist()
    columns = [_split(column, bounds) for column in source.read(np.concatenate(batches), names).values()]
    return (_pad(collator, dict(zip(names, batch, strict=True))) for batch in zip(*columns, strict=True))


def _split(column: Ragged | Array, bounds: list[int]) -> list[Any]:
    return column.split(bounds) if isinstance(column, Ragged) else [column[a:b] for a, b in pairwise(bounds)]


def _as_columns(windows: list[Mapping[str, Any]]) -> dict[str, list[Any]]:
    names = [name for name in _MODEL_COLUMNS if any(name in window for window in windows)]
    return {name: [window.get(name) for window in windows] for name in names}


def _joined(name: str, values: Any) -> Any:
    """Join the windows' values into an array if each has one number, and else into a `Ragged`."""
    rows = [_flat(name, value) for value in values]
    is_class_label = name == "labels" and all(as_array(value).ndim == 0 for value in values)
    if name in _POSITION_COLUMNS or is_class_label:
        return np.concatenate([row.reshape(1) for row in rows])
    return Ragged.of(rows)


def _flat(name: str, value: Any) -> Array:
    if value is None:
        raise ValueError(f"some windows of the batch have {name}, and others do not")
    array = as_array(value)
    if array.ndim > 1 and array.size != array.shape[-1]:
        raise ValueError(f"{name} of one window has shape {array.shape}; it must be (n,) or (1, n)")
    return array.reshape(-1)


def _pad(collator: Collator, columns: dict[str, Any]) -> dict[str, Any]:
    lengths = columns["input_ids"].lengths
    width = _width(collator, int(lengths.max()))
    real = _real_places(lengths, width)
    shift = 0
    if collator.padding_side == "left":
        real = real[:, ::-1]
        shift = width - lengths
    fill = {
        "input_ids": collator.pad_token_id,
        "attention_mask": 0,
        "token_type_ids": collator.pad_token_type_id,
        "global_attention_mask": -1,  # 0 would mean local attention
    }
    batch = {}
    for name, column in columns.items():
        if name in _POSITION_COLUMNS:
            batch[name] = column.astype(np.int64) + shift
        elif not isinstance(column, Ragged):
            batch[name] = column
        else:
            as_ids = name in INPUT_COLUMNS or _repeats_ids(column, columns["input_ids"])
            places = real if as_ids else _real_places(column.lengths, column.lengths.max())
            batch[name] = _filled(column.values, places, fill.get(name, IGNORED_LABEL))
    if "attention_mask" not in batch:  # it goes after the other inputs, and before the labels
        inputs = {name: values for name, values in batch.items() if name in INPUT_COLUMNS}
        batch = inputs | {"attention_mask": real.astype(np.int64)} | batch
    return as_tensors(batch) if collator.return_tensors == "pt" else batch


def _repeats_ids(labels: Ragged, ids: Ragged) -> bool:
    """Tell whether these are a chat's labels. Only their values can tell, since Trainer drops other columns."""
    is_as_long = np.array_equal(labels.lengths, ids.lengths)
    return is_as_long and bool(((labels.values == ids.values) | (labels.values == IGNORED_LABEL)).all())


def _real_places(lengths: Array, width: int) -> Array:
    """Mark the places that are no padding: [1, 2] at width 3 gives [[1, 0, 0], [1, 1, 0]]."""
    kind = np.min_scalar_type(width)  # narrow types are compared faster
    return np.arange(width, dtype=kind) < lengths.astype(kind)[:, None]


def _filled(values: Array, real: Array, fill: int) -> Array:
    if len(values) == real.size:
        return values.astype(np.int64).reshape(real.shape)
    narrow = np.zeros(real.shape, values.dtype)  # narrow types are copied faster
    narrow[real] = values
    padded = narrow.astype(np.int64)
    if fill != 0:
        padded[~real] = fill
    return padded


def _width(collator: Collator, longest: int) -> int:
    if collator.max_length and longest > collator.max_length:
        raise ValueError(
            f"a window has {longest} tokens, more than max_length={collator.max_length}, and cutting it could lose "
            "its answer. Raise max_length, or chunk again with a smaller windows.max_length."
        )
    width = collator.max_length if collator.max_length and collator.padding == "max_length" else longest
    return width + -width % (collator.pad_to_multiple_of or 1)

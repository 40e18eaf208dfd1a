"""Padding at load time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from chunker.arrays import Array
from chunker.encoding.spec import Padding
from chunker.loading.tensors import as_array, as_tensors
from chunker.store.output import OutputPath, open_output, open_splits

PaddingMode: TypeAlias = Literal["longest", "max_length"]
Side: TypeAlias = Literal["right", "left"]
TensorKind: TypeAlias = Literal["pt", "np"]

TOKEN_COLUMNS = ("input_ids", "attention_mask", "token_type_ids", "global_attention_mask")
LABEL_COLUMNS = ("start_positions", "end_positions")


def check_choice(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def check_positive(**values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < 1:
            raise ValueError(f"{name} must be at least 1, not {value}")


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
        check_choice("padding", self.padding, "longest", "max_length")
        check_choice("padding_side", self.padding_side, "right", "left")
        check_choice("return_tensors", self.return_tensors, "pt", "np")
        check_positive(max_length=self.max_length, pad_to_multiple_of=self.pad_to_multiple_of)
        if self.padding == "max_length" and self.max_length is None:
            raise ValueError('padding="max_length" needs max_length')

    @classmethod
    def from_output(
        cls,
        output: OutputPath,
        padding: PaddingMode = "longest",
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: Side = "right",
        return_tensors: TensorKind = "pt",
        *,
        split: str | None = None,
    ) -> "Collator":
        """With the output's padding values. `padding="max_length"` defaults to its `windows.max_length`."""
        outputs = list(open_splits(output).values()) if split is None else [open_output(output, split)]
        values, *others = {each.manifest.tokenizer.padding for each in outputs}
        if others:
            raise ValueError(f"the splits of {output} are padded with different tokens; name one with split=")
        limit = max(each.config.windows.max_length for each in outputs)
        return collator_for(values, limit, padding, max_length, pad_to_multiple_of, padding_side, return_tensors)

    def __call__(self, features: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> dict[str, Any]:
        """Takes a list of windows, or a dict of columns such as `dataset[:8]`."""
        names = (*TOKEN_COLUMNS, *LABEL_COLUMNS)
        if isinstance(features, Mapping):
            columns = {name: features[name] for name in names if name in features}
        else:
            windows = list(features)
            columns = {
                name: [window.get(name) for window in windows] for name in names if any(name in w for w in windows)
            }
        if not len(columns.get("input_ids", ())):
            raise ValueError("a batch needs at least one window with input_ids")
        tokens = {name: [_flat(name, row) for row in columns[name]] for name in TOKEN_COLUMNS if name in columns}
        lengths = list(map(len, tokens["input_ids"]))
        for name, rows in tokens.items():
            if list(map(len, rows)) != lengths:
                raise ValueError(f"{name} and input_ids differ in length")
        labels = {
            name: np.array([_flat(name, value).item() for value in columns[name]])
            for name in LABEL_COLUMNS
            if name in columns
        }
        return pad(self, tokens, labels)


def collator_for(
    values: Padding,
    window_limit: int,
    padding: PaddingMode,
    max_length: int | None,
    pad_to_multiple_of: int | None,
    padding_side: Side,
    return_tensors: TensorKind,
) -> Collator:
    return Collator(
        pad_token_id=values.input_ids,
        pad_token_type_id=values.token_type_ids,
        padding=padding,
        max_length=window_limit if padding == "max_length" and max_length is None else max_length,
        pad_to_multiple_of=pad_to_multiple_of,
        padding_side=padding_side,
        return_tensors=return_tensors,
    )


def _flat(name: str, value: Any) -> Array:
    if value is None:
        raise ValueError(f"some windows of the batch have {name}, and others do not")
    array = as_array(value)
    if array.ndim > 1 and array.size != array.shape[-1]:
        raise ValueError(f"{name} of one window has shape {array.shape}; it must be (n,) or (1, n)")
    return array.reshape(-1)


def pad(collator: Collator, tokens: dict[str, list[Array]], labels: dict[str, Array]) -> dict[str, Any]:
    lengths = np.array([len(row) for row in tokens["input_ids"]])
    width = _width(collator, int(lengths.max()))
    shifts = width - lengths if collator.padding_side == "left" else np.zeros_like(lengths)
    fill = dict(Padding(input_ids=collator.pad_token_id, token_type_ids=collator.pad_token_type_id))
    places = [slice(shift, shift + length) for shift, length in zip(shifts.tolist(), lengths.tolist(), strict=True)]
    ones: list[Any] = [1] * len(places)
    batch = {}
    for name, rows in (tokens | {"attention_mask": tokens.get("attention_mask", ones)}).items():
        batch[name] = padded = np.full((len(places), width), fill[name], np.int64)
        for at, row in enumerate(rows):
            padded[at, places[at]] = row
    batch |= {name: positions.astype(np.int64) + shifts for name, positions in labels.items()}
    return as_tensors(batch) if collator.return_tensors == "pt" else batch


def _width(collator: Collator, longest: int) -> int:
    if collator.max_length and longest > collator.max_length:
        raise ValueError(
            f"a window has {longest} tokens, more than max_length={collator.max_length}, and cutting it could lose "
            "its answer. Raise max_length, or chunk again with a smaller windows.max_length."
        )
    width = collator.max_length if collator.max_length and collator.padding == "max_length" else longest
    return width + -width % (collator.pad_to_multiple_of or 1)

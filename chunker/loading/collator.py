"""Padding at load time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from chunker.arrays import Array, Ragged
from chunker.encoding.spec import Padding
from chunker.loading.tensors import as_array, as_tensors
from chunker.loading.windows import OutputOrWindows, Windows, selection_of
from chunker.store.opening import open_output, open_splits

PaddingMode: TypeAlias = Literal["longest", "max_length"]
Side: TypeAlias = Literal["right", "left"]
TensorKind: TypeAlias = Literal["pt", "np"]

TOKEN_COLUMNS = ("input_ids", "attention_mask", "token_type_ids", "global_attention_mask")
LABEL_COLUMNS = ("start_positions", "end_positions")
IGNORED_LABEL = -100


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
        """With the output's padding values. `padding="max_length"` defaults to its `windows.max_length`."""
        if isinstance(output, Windows):
            source = selection_of(output, split).source
            settings = [(source.spec, source.config)]
        else:
            outputs = open_splits(output).values() if split is None else [open_output(output, split)]
            settings = [(each.manifest.tokenizer, each.config) for each in outputs]
        values, *others = {spec.padding for spec, _ in settings}
        if others:
            raise ValueError(f"the splits of {output} are padded with different tokens; name one with split=")
        limit = max(config.windows.max_length for _, config in settings)
        return collator_for(values, limit, padding, max_length, pad_to_multiple_of, padding_side, return_tensors)

    def __call__(self, features: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> dict[str, Any]:
        """Takes a list of windows, or a dict of columns such as `dataset[:8]`."""
        names = (*TOKEN_COLUMNS, *LABEL_COLUMNS, "labels")
        if isinstance(features, Mapping):
            columns = {name: features[name] for name in names if name in features}
        else:
            windows = list(features)
            columns = {
                name: [window.get(name) for window in windows] for name in names if any(name in w for w in windows)
            }
        if not len(columns.get("input_ids", ())):
            raise ValueError("a batch needs at least one window with input_ids")
        rows = {name: [_flat(name, value) for value in values] for name, values in columns.items()}
        tokens = {name: Ragged.of(values) for name, values in rows.items() if name not in LABEL_COLUMNS}
        for name in TOKEN_COLUMNS:
            if name in tokens and not np.array_equal(tokens[name].lengths, tokens["input_ids"].lengths):
                raise ValueError(f"{name} and input_ids differ in length")
        labels = {name: np.array([value.item() for value in rows[name]]) for name in LABEL_COLUMNS if name in rows}
        if "labels" in rows and all(as_array(value).ndim == 0 for value in columns["labels"]):  # a class or a number
            labels["labels"] = tokens.pop("labels").values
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


def pad(collator: Collator, tokens: dict[str, Ragged], labels: dict[str, Array]) -> dict[str, Any]:
    """`labels` have one value a window."""
    lengths = tokens["input_ids"].lengths
    width = _width(collator, int(lengths.max()))
    is_left = collator.padding_side == "left"
    real = _real_places(lengths, width)[:, :: -1 if is_left else 1]
    # A 0 in the global mask would mean local attention.
    fill = {
        "input_ids": collator.pad_token_id,
        "token_type_ids": collator.pad_token_type_id,
        "global_attention_mask": -1,
    }
    batch = {name: _filled(each.values, real, fill.get(name, 0)) for name, each in tokens.items() if name != "labels"}
    if "attention_mask" not in batch:
        batch["attention_mask"] = real.astype(np.int64)
    if target := tokens.get("labels"):
        batch["labels"] = _filled(target.values, _real_places(target.lengths, target.lengths.max()), IGNORED_LABEL)
    shift = width - lengths if is_left else 0
    for name, values in labels.items():
        batch[name] = values.astype(np.int64) + shift if name in LABEL_COLUMNS else values
    return as_tensors(batch) if collator.return_tensors == "pt" else batch


def _real_places(lengths: Array, width: int) -> Array:
    kind = np.min_scalar_type(width)  # narrow types are compared, and below copied, faster
    return np.arange(width, dtype=kind) < lengths.astype(kind)[:, None]


def _filled(values: Array, real: Array, fill: int) -> Array:
    if len(values) == real.size:
        return values.astype(np.int64).reshape(real.shape)
    narrow = np.zeros(real.shape, values.dtype)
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

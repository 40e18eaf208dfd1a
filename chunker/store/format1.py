"""Format 1 as version 0.1.0 wrote it, and how it reads as the current format. The types here never change."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from chunker.arrays import column_to_numpy, list_array, to_arrow, to_numpy
from chunker.inputs.blocks import KEPT


class _Stored(BaseModel, frozen=True, extra="forbid", defer_build=True):
    pass


class _Windows(_Stored, frozen=True):
    max_length: int
    stride: int
    question_first: bool
    max_question_tokens: int | None
    global_attention: Literal["none", "cls", "question"]


class _Slot(_Stored, frozen=True):
    holds: Literal["special", "cls", "question", "context"]
    type_id: int
    token_id: int | None


class _Spec(_Stored, frozen=True):
    vocab_size: int
    template: tuple[_Slot, ...]
    token_type_ids: bool
    padding: dict[Literal["input_ids", "attention_mask", "token_type_ids", "global_attention_mask"], int]
    roles: dict[str, str]


class _Tokenizer(_Spec, frozen=True):
    name: str | None
    revision: str | None
    fingerprint: str


class _Settings(_Stored, frozen=True):
    input: dict[Literal["format", "columns", "keep", "on_bad_row"], Any]
    tokenizer: dict[Literal["special_tokens", "match_special_text"], Any]
    windows: _Windows
    labels: dict[Literal["misaligned", "negatives", "partial", "seed"], Any]
    output: dict[Literal["offsets", "token_type_ids"], Any]


class Counts(_Stored, frozen=True):
    rows: int
    samples: int
    rejected: int
    unanswerable: int
    answers: int
    repaired: int
    dropped_answers: int
    lost_answers: int
    windows: int
    answer_windows: int
    partial_windows: int
    dropped_windows: int
    tokens: int
    cut_questions: int
    special_text_rows: int
    offset_drift_rows: int


class _File(_Stored, frozen=True):
    size: int
    checksum: str


class _Input(_File, frozen=True):
    name: str


class _Unit(_Stored, frozen=True):
    key: str
    input: int
    first_sample: int
    counts: Counts


class Manifest(_Stored, frozen=True):
    """Every field means the same in the current manifest, where later ones have defaults."""

    format_version: Literal[1]
    fingerprint: str
    settings: _Settings
    versions: dict[str, str]
    tokenizer: _Tokenizer
    labelled: bool
    counts: Counts
    repeated_ids: int
    inputs: list[_Input]
    units: list[_Unit]
    files: dict[str, _File]


class SavedChunker(_Stored, frozen=True):
    format_version: Literal[1]
    windows: _Windows
    match_special_text: bool
    tokenizer: _Spec


def upgrade_samples(old: pa.RecordBatch, windows: pa.Table, kept: list[str]) -> pa.RecordBatch:
    """Format 1 has kept columns on its windows alone, so a sample without windows has no values for them."""
    index, owners = to_numpy(old["sample_index"]), column_to_numpy(windows["sample_index"])
    first_window = to_arrow(np.searchsorted(owners, index), np.isin(index, owners))
    return pa.RecordBatch.from_pydict(
        {
            **{name: old[name] for name in ("example_id", "line", "question", "context", "answers", "rejected")},
            "sample_offset": to_arrow(index - index[0]),
            "file_offset": to_arrow(np.zeros(len(old), np.int32)),
            "document_id": pa.nulls(len(old), pa.string()),
            "aliases": list_array(np.zeros(len(old), int), pa.nulls(0, pa.string())),
            **{KEPT + name: windows[name].take(first_window).combine_chunks() for name in kept},
        }
    )

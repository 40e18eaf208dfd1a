"""The same windows and decoding in memory, for serving."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from chunker.config import schema
from chunker.encoding.backend import Backend
from chunker.encoding.spec import TokenizerSpec
from chunker.encoding.tokenizer import Tokenizer
from chunker.errors import ConfigError, DataError, OutputError
from chunker.inputs.rows import parse_rows
from chunker.loading.answers import Answer
from chunker.loading.collator import Collator, PaddingMode, Side, TensorKind, collator_for
from chunker.loading.decoding import decode_windows
from chunker.loading.logits import line_up
from chunker.store.manifest import FORMAT_VERSION, as_json, read_versioned
from chunker.store.output import OutputPath, open_output, open_splits
from chunker.store.writing import write_file
from chunker.windows.columns import WindowColumns
from chunker.windows.layout import lay_out
from chunker.windows.measure import measure, row_batches

# Names of their own, so that a checkpoint's config and tokenizer stay as they are.
_SETTINGS_FILE = "chunker.json"
_TOKENIZER_FILE = "chunker-tokenizer.json"


class _Settings(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    windows: schema.WindowSettings
    match_special_text: bool
    tokenizer: TokenizerSpec


class _Windows(Sequence[dict[str, Any]]):
    """Windows as dicts with an output's columns, and the contexts that decoding needs."""

    def __init__(self, table: pa.Table, contexts: list[str]) -> None:
        self._table, self._contexts = table, contexts

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self._table.to_batches():
            yield from batch.to_pylist()

    def __getitem__(self, at: Any) -> Any:
        chosen = range(len(self))[at]
        return (
            [self[row] for row in chosen] if isinstance(chosen, range) else self._table.slice(chosen, 1).to_pylist()[0]
        )


@dataclass(frozen=True, eq=False, repr=False)
class Chunker:
    """Made by `from_output` or `load`. Immutable, and safe to share between threads."""

    _settings: _Settings
    _tokenizer: Tokenizer

    @classmethod
    def from_output(cls, output: OutputPath, *, split: str | None = None) -> "Chunker":
        """Chunks as that output was chunked. Splits need naming only if their windows or tokenizers differ."""
        first, *others = open_splits(output).values() if split is None else [open_output(output, split)]
        for other in others:
            if (other.config.windows, other.config.tokenizer, other.manifest.tokenizer) != (
                first.config.windows,
                first.config.tokenizer,
                first.manifest.tokenizer,
            ):
                raise OutputError(f"the splits of {output} were chunked differently; name one with split=")
        settings = _Settings(
            windows=first.config.windows,
            match_special_text=first.config.tokenizer.match_special_text,
            tokenizer=first.manifest.tokenizer,
        )
        return cls(settings, first.tokenizer)

    @classmethod
    def load(cls, folder: OutputPath) -> "Chunker":
        path = Path(folder).expanduser()
        plain = read_versioned(path / _SETTINGS_FILE)
        if plain is None or not (path / _TOKENIZER_FILE).exists():
            raise OutputError(f"{path} has no saved Chunker. Make one with Chunker.from_output(...).save(folder).")
        try:
            return _build(_Settings.model_validate(plain), (path / _TOKENIZER_FILE).read_bytes())
        except (ValidationError, ConfigError):
            raise OutputError(f"the Chunker in {path} is damaged or too new. Save it again, or upgrade.") from None

    def save(self, folder: OutputPath) -> None:
        """Writes two files, which may lie beside a checkpoint. They hold no data."""
        path = Path(folder).expanduser()
        write_file(path / _TOKENIZER_FILE, self._tokenizer.backend.definition(), path)
        write_file(path / _SETTINGS_FILE, as_json(self._settings), path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _build, (self._settings, self._tokenizer.backend.definition())

    def collator(
        self,
        padding: PaddingMode = "longest",
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: Side = "right",
        return_tensors: TensorKind = "pt",
    ) -> Collator:
        """What `Collator.from_output` gives, without the output."""
        values = self._settings.tokenizer.padding
        limit = self._settings.windows.max_length
        return collator_for(values, limit, padding, max_length, pad_to_multiple_of, padding_side, return_tensors)

    def chunk(self, questions: str | Sequence[str], contexts: str | Sequence[str]) -> Sequence[dict[str, Any]]:
        """The windows of these pairs, ready for a Collator. A single string goes with every item of the other side."""
        pairs = _pairs(questions, contexts)
        settings, spec = self._settings.windows, self._tokenizer.spec
        columns = WindowColumns(spec, settings.global_attention, offsets=True, labelled=False)
        records = enumerate({"question": question, "context": context} for question, context in pairs)
        batches: list[pa.RecordBatch] = []
        for rows in row_batches(parse_rows(records, 0, schema.Columns())):
            try:
                measured = measure(rows, self._tokenizer, repair=False)
            except UnicodeEncodeError as error:
                at = next(row.index for row in rows if error.object in (row.question, row.context))
                raise DataError(f"pair {at}: it holds half of a surrogate pair, which is not text") from None
            layout = lay_out(measured, spec.specials, settings, schema.Labels())
            for at, problem in layout.problems.items():
                raise DataError(f"pair {rows[at].index}: {problem.reason}")
            batches += columns.batches(measured, layout)
        return _Windows(pa.Table.from_batches(batches, columns.schema), [context for _, context in pairs])

    def decode(
        self,
        windows: Sequence[dict[str, Any]],
        start_logits: Any,
        end_logits: Any = None,
        rows: Any = None,
        padding_side: Side = "right",
        n_best: int = 20,
        max_answer_tokens: int | None = None,
        null_threshold: float | None = None,
    ) -> list[Answer]:
        """As `chunker.decode`, for the windows that `chunk` returned."""
        if not isinstance(windows, _Windows):
            raise ValueError(
                "decode needs the windows as `chunk` returned them; for a part, pass them whole with rows="
            )
        logits = line_up(windows._table, start_logits, end_logits, rows, padding_side)
        context_of, spec = windows._contexts.__getitem__, self._tokenizer.spec
        return decode_windows(windows._table, spec, context_of, logits, n_best, max_answer_tokens, null_threshold)


def _build(settings: _Settings, definition: bytes) -> Chunker:
    return Chunker(settings, Tokenizer(Backend(definition, settings.match_special_text), settings.tokenizer))


def _pairs(questions: str | Sequence[str], contexts: str | Sequence[str]) -> list[tuple[str, str]]:
    if isinstance(questions, str):
        questions = [questions] * (1 if isinstance(contexts, str) else len(contexts))
    if isinstance(contexts, str):
        contexts = [contexts] * len(questions)
    if len(questions) != len(contexts):
        raise ValueError(f"there are {len(questions)} questions and {len(contexts)} contexts; they must pair up")
    return list(zip(questions, contexts, strict=True))

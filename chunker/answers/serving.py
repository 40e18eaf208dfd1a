"""The same windows and decoding in memory, for serving."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from chunker.answers.answer import Answer
from chunker.answers.decoder import NullThreshold
from chunker.answers.predict import decode, predict
from chunker.arrays import slices, text_array
from chunker.config.resolved import override
from chunker.config.schema import Config, TokenizerSettings
from chunker.errors import ConfigError, DataError, OutputError, warn
from chunker.files.disk import write_file
from chunker.inputs.rows import Roles
from chunker.store.learned import read_ranker
from chunker.store.manifest import as_json
from chunker.store.opening import OutputPath
from chunker.store.saved import SETTINGS_FILE, TOKENIZER_FILE, SavedSettings, damaged_chunker
from chunker.tokens.backend import Backend
from chunker.tokens.files import find_tokenizer
from chunker.tokens.tokenizer import Tokenizer, tokenizer_warnings
from chunker.training.collator import Collator, PaddingMode, Side, TensorKind, collator_for
from chunker.training.selection import Selection
from chunker.training.windows import OutputOrWindows, Windows, setups_of
from chunker.windows.assembly import AssembledWindows
from chunker.windows.samples import Samples
from chunker.windows.setup import Setup
from chunker.windows.targets import load_tokenizer
from chunker.windows.tokenizing import Rows, tokenize

_PREDICTED_CHARACTERS = 16 << 20  # at a time
_HALF_PAIR = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, eq=False, repr=False)
class Chunker:
    """Cuts pairs into windows in memory, and answers them. It is immutable, and safe to share between threads.

    `from_output`, `from_tokenizer` and `load` make one.
    """

    _settings: SavedSettings
    _tokenizer: Tokenizer

    @classmethod
    def from_output(cls, output: OutputOrWindows, *, split: str | None = None) -> "Chunker":
        """Chunk as that output was chunked. Splits need naming only if their windows or tokenizers differ."""
        first, *others = setups_of(output, split)
        settings = SavedSettings.of(first)
        if any((SavedSettings.of(each), each.spec) != (settings, first.spec) for each in others):
            raise OutputError(f"the splits of {output} were chunked differently; name one with split=")
        return cls(settings, first.tokenizer())

    @classmethod
    def from_tokenizer(cls, name: OutputPath, *, overrides: Mapping[str, Any] | None = None) -> "Chunker":
        """Use a Hub id, a model folder or a tokenizer.json, with the default config. `overrides` are dotted keys."""
        path = Path(name).expanduser()
        named = Config(tokenizer=TokenizerSettings(name=str(path.absolute()) if path.exists() else os.fspath(name)))
        config = override(named, overrides)
        files = find_tokenizer(config.tokenizer)
        tokenizer = load_tokenizer(files, config)
        warn(*tokenizer_warnings(files.length_limit, tokenizer.spec, config))
        ranker = read_ranker(config.windows.ranker)
        setup = Setup(config, tokenizer.spec, lambda: tokenizer, labelled=False, ranker=ranker)
        return cls(SavedSettings.of(setup), tokenizer)

    @classmethod
    def load(cls, folder: OutputPath) -> "Chunker":
        """Load the Chunker that `save` put in a folder."""
        path = Path(folder).expanduser()
        if not (path / SETTINGS_FILE).exists() or not (path / TOKENIZER_FILE).exists():
            raise OutputError(f"{path} has no saved Chunker. Make one with Chunker.from_output(...).save(folder).")
        settings = SavedSettings.read(path / SETTINGS_FILE)
        try:
            return _build(settings, (path / TOKENIZER_FILE).read_bytes())
        except ConfigError:
            raise damaged_chunker(path) from None

    def save(self, folder: OutputPath) -> None:
        """Write two files, which may lie beside a checkpoint. Of the data, they hold only a ranker's words."""
        path = Path(folder).expanduser()
        write_file(path / TOKENIZER_FILE, self._tokenizer.backend.definition(), path)
        write_file(path / SETTINGS_FILE, as_json(self._settings), path)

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
        """Return what `Collator.from_output` gives, without the output."""
        return collator_for(self._setup, padding, max_length, pad_to_multiple_of, padding_side, return_tensors)

    def chunk(self, questions: str | Sequence[str], contexts: str | Sequence[str]) -> Windows:
        """Cut pairs into windows for a Collator. A single string goes with every item of the other side."""
        return self._chunk(_pairs(questions, contexts), 0)

    def _chunk(self, pairs: list[tuple[str, str]], first: int) -> Windows:
        """Cut pairs into windows. Messages count the pairs from `first`."""
        setup = self._setup
        batch, pool = tokenize(_rows(pairs, setup.config, first), self._tokenizer, setup.target)
        source = AssembledWindows(setup, [Samples(batch)], [pool])
        bad = np.flatnonzero(~source.good)
        if len(bad):
            raise DataError(f"pair {first + bad[0]}: {source.rejection(bad[0])}")
        return Windows(Selection(source))

    @property
    def _setup(self) -> Setup:
        saved = self._settings
        return Setup(saved.config, saved.tokenizer, self._get_tokenizer, False, saved.output_version, saved.ranker)

    def _get_tokenizer(self) -> Tokenizer:
        return self._tokenizer

    def decode(
        self,
        windows: Sequence[dict[str, Any]],
        start_logits: Any,
        end_logits: Any = None,
        rows: Any = None,
        padding_side: Side = "right",
        n_best: int = 20,
        max_answer_tokens: int | None = None,
        null_threshold: NullThreshold = "auto",
    ) -> list[Answer]:
        """Do what `chunker.decode` does, for the windows that `chunk` returned."""
        if not isinstance(windows, Windows):
            raise ValueError(
                "decode needs the windows as `chunk` returned them; for a part, pass them whole with rows="
            )
        return decode(windows, start_logits, end_logits, rows, padding_side, n_best, max_answer_tokens, null_threshold)

    def predict(
        self, model: Any, questions: str | Sequence[str], contexts: str | Sequence[str], **options: Any
    ) -> list[Answer]:
        """Return one answer for each pair. The options are those of `chunker.predict`."""
        pairs = _pairs(questions, contexts)
        answers = []
        sizes = np.array([len(context) if isinstance(context, str) else 0 for _, context in pairs])
        for part in slices(sizes, _PREDICTED_CHARACTERS):
            windows = self._chunk(pairs[part], part.start)
            answers += [
                replace(answer, sample_index=index, example_id=str(index))
                for index, answer in enumerate(predict(windows, model, **options), part.start)
            ]
        return answers


def _build(settings: SavedSettings, definition: bytes) -> Chunker:
    return Chunker(settings, Tokenizer(Backend(definition, settings.match_special_text), settings.tokenizer))


def _pairs(questions: str | Sequence[str], contexts: str | Sequence[str]) -> list[tuple[str, str]]:
    if isinstance(questions, str):
        questions = [questions] * (1 if isinstance(contexts, str) else len(contexts))
    if isinstance(contexts, str):
        contexts = [contexts] * len(questions)
    if len(questions) != len(contexts):
        raise ValueError(f"there are {len(questions)} questions and {len(contexts)} contexts; they must pair up")
    return list(zip(questions, contexts, strict=True))


def _rows(pairs: list[tuple[str, str]], config: Config, first: int) -> Rows:
    roles = Roles.of(config.input, False)
    rows = []
    documents: dict[str, int] = {}  # the number of each distinct context
    document_of_row = []
    for at, (question, context) in enumerate(pairs, first):
        row, text = roles.parse({"question": question, "context": context})
        text = text or ""
        if _HALF_PAIR.search(row.question) or (text not in documents and _HALF_PAIR.search(text)):
            raise DataError(f"pair {at}: it holds half of a surrogate pair, which is not text")
        rows.append(row)
        document_of_row.append(documents.setdefault(text, len(documents)))
    texts = text_array(list(documents))
    numbers = np.arange(len(rows))
    return Rows(rows, np.array(document_of_row, int), texts, numbers, np.zeros_like(numbers), numbers)

"""The interface of every reader, and the two kinds of reading that one can give."""

import math
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from chunker.arrays import Array
from chunker.errors import DataError
from chunker.readers.executor import Executor
from chunker.training.collator import Side
from chunker.training.selection import Selection
from chunker.windows.source import WindowSource


class Logits(NamedTuple):
    """A start logit and an end logit for each token of a window."""

    start: Array
    end: Array

    def as_json(self) -> dict[str, Any]:
        refuse_nan(self.start, self.end)
        return {"logits": b64encode(np.array(self, "<f4").tobytes())}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Logits":
        start, end = np.frombuffer(b64decode(fields["logits"]), "<f4").reshape(2, -1)
        return cls(start, end)


class Reply(NamedTuple):
    """The text that a model wrote about a window."""

    text: str
    score: float = math.nan  # the logarithm of its probability, if the model gave one
    cut_off: bool = False  # by the limit of tokens

    def as_json(self) -> dict[str, Any]:
        return self._asdict()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Reply":
        return cls(fields["text"], fields["score"], fields["cut_off"])


Reading: TypeAlias = Logits | Reply


class Failure(NamedTuple):
    """Why a window has no reading. It is never stored, so the next run asks again."""

    cause: str
    cut_off: bool = False  # whether the limit of tokens came before any answer


Readings: TypeAlias = Mapping[int, Reading | Failure]  # by their windows' rows


class Key(NamedTuple):
    """All that a reading depends on besides its window. Stored readings are reused only under the same key."""

    model: str
    settings: dict[str, Any]


class ServerOptions(NamedTuple):
    url: str
    concurrency: int | None = None
    params: Sequence[str] = ()
    key_variable: str | None = None
    timeout: float | None = None  # seconds for one request


class ModelOptions(NamedTuple):
    """The model that `chunker predict` names, and how it is to run. None leaves a choice to the reader."""

    name: str
    device: str | None = None
    dtype: str | None = None
    batch_size: int | None = None
    padding_side: Side = "right"
    max_answer_tokens: int | None = None
    server: ServerOptions | None = None


class Reader(ABC):
    """Gives a reading for each window. It knows nothing of how readings become answers."""

    key: Key  # only a reader whose readings `chunker predict` stores needs one
    reading_type: type[Reading] = Reply
    windows_at_once = 1024  # about how many it is asked for at a time, while answers are made

    @property
    def facts(self) -> dict[str, int]:
        """Return counts for the command's summary, such as of the tokens that were used."""
        return {}

    def order(self, windows: Selection, executor: Executor) -> Array:
        """Return the order in which the windows are best read. It must be the same in every task."""
        return longest_first(windows.source, windows.rows)

    def prepare(self) -> str:
        """Do what takes long, such as loading weights, and return a few words on how the model will run.

        `chunker predict` calls this only if there is something to read.
        """
        return ""

    @abstractmethod
    def read(self, windows: Selection) -> Iterator[Readings]:
        """Yield readings, some at a time and in any order. A window may get a failure, or nothing."""


class GivenReadings(Reader):
    """Readings that a program already has in memory."""

    def __init__(self, by_row: dict[int, Any]) -> None:
        self._by_row = by_row

    def read(self, windows: Selection) -> Iterator[dict[int, Reading]]:
        yield {row: self._by_row[row] for row in windows.rows.tolist() if row in self._by_row}


def longest_first(source: WindowSource, rows: Array) -> Array:
    """Return the order of the rows that needs the least padding, and in which a lack of memory shows at once."""
    return np.argsort(-source.numbers(source.input_length, rows), kind="stable")


def refuse_nan(*logits: Array | float) -> None:
    if any(np.isnan(each).any() for each in logits):
        raise DataError("the logits hold NaN, so the model has diverged, or overflowed in half precision")

"""The text and answers of a unit's rows, so that nothing needs the input once the output is written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, from_values, to_arrow, to_numpy
from chunker.inputs.rows import Problem, Row
from chunker.store.reading import read_mapped
from chunker.store.writing import HashingFile
from chunker.windows.placing import Placed

_ANSWER = pa.struct(
    [
        ("text", pa.string()),
        ("answer_start", pa.int64()),
        ("start", pa.int32()),
        ("end", pa.int32()),
        ("note", pa.string()),
    ]
)
SCHEMA = pa.schema(
    [
        ("sample_index", pa.int64()),
        ("example_id", pa.string()),
        ("line", pa.int64()),
        ("question", pa.string()),
        ("context", pa.dictionary(pa.int32(), pa.string())),
        ("answers", pa.list_(_ANSWER)),
        ("rejected", pa.string()),
    ]
)


def write_samples(file: HashingFile, samples: list[tuple[Row, list[Placed], Problem | None]]) -> None:
    rows = [row for row, _, _ in samples]
    contexts: dict[str, int] = {}
    numbers = np.array([contexts.setdefault(row.context, len(contexts)) for row in rows], np.int32)
    values: dict[str, list[Any]] = {
        "sample_index": [row.index for row in rows],
        "example_id": [row.id for row in rows],
        "line": [row.line for row in rows],
        "question": [row.question for row in rows],
        "answers": [[_answer(each) for each in placed] for _, placed, _ in samples],
        "rejected": [problem and problem.reason for _, _, problem in samples],
    }
    columns = {name: from_values(column, SCHEMA.field(name).type) for name, column in values.items()}
    columns["context"] = pa.DictionaryArray.from_arrays(to_arrow(numbers), from_values(list(contexts), pa.string()))
    with pa.ipc.new_stream(file, SCHEMA) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays([columns[name] for name in SCHEMA.names], schema=SCHEMA))


def _answer(placed: Placed) -> dict[str, Any]:
    text, offset = placed.answer
    return {"text": text, "answer_start": offset, "start": placed.start, "end": placed.end, "note": placed.note}


@dataclass(frozen=True)
class Samples:
    """One unit's rows, memory-mapped. Rejected rows are there too, so `sample_index` has no gaps."""

    batch: pa.RecordBatch

    @classmethod
    def open(cls, path: Path) -> "Samples":
        return cls(read_mapped(path).to_batches()[0])

    def values(self, name: str) -> list[Any]:
        return list(self.batch[name].to_pylist())

    def contexts(self) -> tuple[list[str], Array]:
        """The distinct contexts, and which of them each row has."""
        column = self.batch["context"]
        return column.dictionary.to_pylist(), to_numpy(column.indices)

    def row(self, at: int) -> dict[str, Any]:
        return {name: self.batch[name][at].as_py() for name in SCHEMA.names}

    def rejections(self, file: str) -> Iterator[dict[str, Any]]:
        for place, reason in zip(self._places(file), self.values("rejected"), strict=True):
            if reason is not None:
                yield place | {"reason": reason}

    def repairs(self, file: str) -> Iterator[dict[str, Any]]:
        for place, answers, reason in zip(
            self._places(file), self.values("answers"), self.values("rejected"), strict=True
        ):
            for answer in answers if reason is None else ():
                if answer["note"]:
                    action = "dropped" if answer["start"] is None else "repaired"
                    given = {name: answer[name] for name in ("text", "answer_start", "start")}
                    yield place | given | {"action": action, "reason": answer["note"]}

    def _places(self, file: str) -> Iterator[dict[str, Any]]:
        for line, index, id in zip(*map(self.values, ("line", "sample_index", "example_id")), strict=True):
            yield {"file": file, "line": line, "sample_index": index, "id": id}

"""Answers as a Parquet table for programs, with typed columns and exact texts."""

from typing import Any

import numpy as np
import pyarrow as pa

from chunker.answers.answer import Answer
from chunker.inputs.columns import names_beside
from chunker.reports.answer_rows import SCHEMA, exact_row
from chunker.reports.writer import Writer

_ROWS_PER_GROUP = 4096


class ParquetWriter(Writer):
    purpose = "a table for programs"

    def begin(self) -> None:
        from pyarrow import parquet

        self._rows: list[dict[str, Any]] = []
        self._writer = parquet.ParquetWriter(self.file, self._table().schema)

    def add(self, answer: Answer) -> None:
        if len(self._rows) == _ROWS_PER_GROUP:
            self._writer.write_table(self._table())
            self._rows.clear()
        self._rows.append(exact_row(answer, self.source.samples.context(answer.sample_index)))

    def finish(self) -> None:
        self._writer.write_table(self._table())
        self._writer.close()

    def close(self) -> None:
        self._writer.close()  # or Arrow would, when the file is closed already

    def _table(self) -> pa.Table:
        table = pa.Table.from_pylist(self._rows, SCHEMA)
        indices = np.array([row["sample_index"] for row in self._rows], np.int64)
        kept = self.source.kept_schema.names
        for name, own_name in zip(names_beside(tuple(SCHEMA.names), kept), kept, strict=True):
            table = table.append_column(name, self.source.of_samples(own_name, indices))
        return table

"""How the samples of earlier formats read as those of the current one.

Manifests and saved Chunkers need no such step: each format only added fields to them, and those have defaults.
"""

import numpy as np
import pyarrow as pa

from chunker.arrays import column_to_numpy, list_array, to_arrow, to_numpy
from chunker.inputs.blocks import KEPT


def from_format_1(old: pa.RecordBatch, windows: pa.Table, kept: list[str]) -> pa.RecordBatch:
    """Gives format 2. Format 1 has kept columns on its windows alone, so a sample without windows has no values."""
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


def from_format_2(old: pa.RecordBatch) -> pa.RecordBatch:
    """Add the flags of later formats, which are all false."""
    columns, answers = dict(zip(old.schema.names, old.columns, strict=True)), old["answers"].values
    fields = {field.name: answers.field(field.name) for field in answers.type}
    fields |= dict.fromkeys(("again", "cuts_word", "target_unknown"), to_arrow(np.zeros(len(answers), bool)))
    per_row = np.diff(to_numpy(old["answers"].offsets))
    columns["answers"] = list_array(per_row, pa.StructArray.from_arrays(fields.values(), list(fields)))
    columns["only_aliases"] = to_arrow(np.zeros(len(old), bool))
    return pa.RecordBatch.from_pydict(columns, metadata=old.schema.metadata)

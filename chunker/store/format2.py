"""How format 2, as version 0.2.0 wrote it, reads as the current format.

Format 3 only added to it. Whatever is new in the manifest has a default, and whatever is new in a sample is false.
"""

import numpy as np
import pyarrow as pa

from chunker.arrays import list_array, to_arrow, to_numpy

LATER_COUNTS = {"word_cutting_spans", "unknown_targets"}
_LATER_ANSWER_FLAGS = ("again", "cuts_word", "target_unknown")


def upgrade_samples(old: pa.RecordBatch) -> pa.RecordBatch:
    columns, answers = dict(zip(old.schema.names, old.columns, strict=True)), old["answers"].values
    fields = {field.name: answers.field(field.name) for field in answers.type}
    fields |= dict.fromkeys(_LATER_ANSWER_FLAGS, to_arrow(np.zeros(len(answers), bool)))
    per_row = np.diff(to_numpy(old["answers"].offsets))
    columns["answers"] = list_array(per_row, pa.StructArray.from_arrays(fields.values(), list(fields)))
    columns["only_aliases"] = to_arrow(np.zeros(len(old), bool))
    return pa.RecordBatch.from_pydict(columns, metadata=old.schema.metadata)

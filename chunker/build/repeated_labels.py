"""Warns of several labels for one question on one document, which may contradict each other."""

from collections.abc import Iterator

import numpy as np

from chunker.arrays import Array
from chunker.build.scanning import Scan
from chunker.inputs.blocks import decode_rows
from chunker.inputs.files import InputFile
from chunker.text import count, with_examples


def repeated_label_warnings(scan: Scan, files: list[InputFile]) -> Iterator[str]:
    repeats = list(_repeats(scan))
    if not repeats:
        return
    heading = (
        f"{count(len(repeats), 'label')} with the document and question of an earlier one. Each is a sample of its "
        "own, even if they disagree. Use only the newest file of labels, or delete the lines that no longer hold:"
    )
    places = ([files[each["input"]].place(each["line"]) for each in both] for both in repeats)
    yield with_examples(heading, (f"{later} repeats {earlier}" for earlier, later in places), len(repeats))


def _repeats(scan: Scan) -> Iterator[Array]:
    """Yield the ROW_FACTS of the first label of a pair and of each later one."""
    table = scan.spool.take(np.arange(scan.question_rows), lambda block: block.select(["row"]))
    first_rows: dict[tuple[str | None, bytes, str], int] = {}
    for at, row in enumerate(decode_rows(table["row"].to_pylist())):
        if not row.digest:
            continue
        own_text = scan.facts["text"][at].tobytes()  # zero if the documents are apart from the questions
        first = first_rows.setdefault((row.document_id, own_text, " ".join(row.question.split())), at)
        if first != at:
            yield scan.facts[[first, at]]

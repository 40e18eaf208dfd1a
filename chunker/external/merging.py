"""`chunker merge` and `chunker.merge`: answers from replies that were made elsewhere."""

import math
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from chunker.answering.answer_files import check_target, count_answers, write_answers
from chunker.answering.answerers import answerer_for_replies
from chunker.answering.answers import Answer
from chunker.answering.predicting import rows_to_read
from chunker.answering.reach import out_of_reach
from chunker.answering.readings import Readings, answers_of
from chunker.answering.replies import Reply
from chunker.arrays import Array
from chunker.errors import warn
from chunker.jobs.passes import Passes
from chunker.loading.selection import Selection
from chunker.loading.windows import OutputOrWindows, selection_of
from chunker.readers.reply_files import Replies
from chunker.readers.window_ids import NOWHERE, WindowIds
from chunker.reporter import Reporter
from chunker.store.destination import claim
from chunker.store.output import Output
from chunker.store.writing import naming_errors
from chunker.text import count, quote


def merge(
    output: OutputOrWindows, replies: Mapping[str, str], *, n_best: int = 20, split: str | None = None
) -> Iterator[Answer]:
    """One answer for each sample, in input order. `replies` has a text for each `window_id`."""
    if not hasattr(replies, "items"):
        raise ValueError(f"replies must be a dict of window_id and text, not a {type(replies).__name__}")
    for id, text in (replies := dict(replies.items())).items():
        if not (isinstance(id, str) and isinstance(text, str)):
            raise ValueError(f'replies must give a text, or "", for each window_id, but {quote(id)} has {quote(text)}')
    answerer = answerer_for_replies(selection := selection_of(output, split), n_best)
    ids = WindowIds(selection.source, rows_to_read(selection), passes := Passes(Reporter()))
    numbers = ids.numbers(list(replies))
    is_read = np.isin(ids.first, numbers)
    if missing := int((ids.is_first & ~is_read).sum()):
        warn(
            f"there is no reply to {count(missing, 'window')}. A sample that this leaves without an answer is `unread`."
        )
    if unknown := int((numbers == NOWHERE).sum()):
        warn(f"{selection} has no window for {count(unknown, 'window_id')} of the replies")

    def fetch(numbers: Array) -> list[Reply]:
        return [Reply(replies[ids[number]]) for number in numbers.tolist()]

    return answers_of(answerer, ids, is_read, fetch, Counter(), passes)


def merge_to_file(
    output: Output,
    overrides: Mapping[str, Any],
    paths: Sequence[Path],
    to: Path,
    partial: bool,
    n_best: int,
    passes: Passes,
) -> dict[str, Any]:
    """Everything is counted, also when the file is not written because replies are lacking."""
    started = time.monotonic()
    check_target(to, output, paths)
    answerer = answerer_for_replies(selection := Selection.open(output, overrides), n_best)
    readings = Readings(WindowIds(selection.source, rows_to_read(selection), passes))
    flaws, scored = Counter(dict.fromkeys(answerer.flaws, 0)), set[bool]()
    # Replies come in any order, so they wait for their samples' turn, in a file without a name.
    with claim(to) as destination, tempfile.TemporaryFile() as spool:

        def keep(number: int, reply: Reply) -> None:
            line = to_json(answerer.to_json(reply))
            readings.add(number, spool.fileno(), spool.tell(), len(line))
            spool.write(line)
            scored.add(not math.isnan(reply.score))

        with naming_errors(Path(tempfile.gettempdir())):
            replies = Replies(paths, readings.ids, passes.reporter, keep)
            spool.flush()
        counts, complete = replies.counts, not readings.unread.any()
        are_foreign = counts["unknown"] > 0 and counts["missing"] == readings.ids.distinct
        answers, written = readings.answers(answerer, flaws, passes), complete or (partial and not are_foreign)
        samples = write_answers(destination, answers, selection.source) if written else count_answers(answers)
    if are_foreign:
        warn(f"no reply is to a window of {selection}. Give the output, --split and --set that export had.")
    if 2 * flaws["whole_passage"] > readings.ids.distinct:
        warn("most replies are their whole passage, which is what export puts in `text`. Put the reply there instead.")
    if counts["cut_off"]:
        warn(
            f"the limit of tokens cut off the reply to {count(counts['cut_off'], 'window')}. To ask again, give export "
            "--missing, --cut-off and a higher --param max_completion_tokens=N."
        )
    if len(scored) > 1:
        warn("only some replies have a score. Where one lacks it, a sample's answers are ranked by votes.")
    return {
        "file": str(to),
        "written": written,
        "complete": complete,
        **samples,
        "rejected": int((~selection.source.good).sum()),
        "windows": readings.ids.distinct,
        **flaws,
        **counts,
        "first_failure": replies.first_failure,
        **out_of_reach(selection),
        "seconds": round(time.monotonic() - started, 3),
    }

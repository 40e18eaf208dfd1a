"""Which of a source's windows are meant, and how another process opens the same ones.

Of the windows that `labels` keeps, `select` takes some, and `resample` draws some anew in each epoch.
"""

import multiprocessing
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any

import numpy as np

from chunker.arrays import Array, narrowed
from chunker.config.resolved import dotted
from chunker.errors import DataError, OutputError, warn
from chunker.store.learned import RANKER_KEY, ranker_warnings
from chunker.store.opening import open_output, open_source
from chunker.store.output import Output
from chunker.text import count, quote
from chunker.training.groups import Groups, group_samples
from chunker.training.sampling import Sampling, plan_sampling
from chunker.windows.counts import Counts, count_all
from chunker.windows.source import WindowSource


class SharedEpoch:
    """An epoch's number in shared memory, because a DataLoader's persistent workers keep their copy of a data set."""

    def __init__(self, number: int) -> None:
        self._number = multiprocessing.RawValue("q")
        self.set(number)

    def get(self) -> int:
        return int(self._number.value)

    def set(self, number: int) -> None:
        if operator.index(number) < 0:
            raise ValueError(f"an epoch counts from 0, so it cannot be {number}")
        self._number.value = number

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a process that is being started can be given shared memory. Any other copy is on its own.
        state = vars(self) if get_spawning_popen() else None
        return SharedEpoch, (self.get(),), state


@dataclass(frozen=True, eq=False)
class Selection:
    source: WindowSource
    output: Output | None = None  # None for windows in memory
    overrides: Mapping[str, Any] | None = None  # None if they change nothing
    chosen: Array | None = None  # rows of the source; None is all that remain
    sampling: Sampling | None = None
    epoch: SharedEpoch | None = None
    _drawn: dict[int, Array] = field(default_factory=dict, init=False)  # for the latest epoch

    @classmethod
    def open(cls, output: Output, overrides: Mapping[str, Any] | None = None) -> "Selection":
        source = open_source(output, overrides)
        if source.config == output.config:
            return cls(source, output)
        bad = np.flatnonzero(~source.good)
        if len(bad) and source.config.input.on_bad_row == "fail":
            raise DataError(
                f"{output} has {count(len(bad), 'bad row')} at these settings. The first is sample {bad[0]} "
                f"(id {quote(source.samples.value('example_id', bad[0]))}): {source.rejection(bad[0])}. "
                "To leave them out, also override input.on_bad_row with skip."
            )
        more = len(bad) - output.manifest.counts.rejected
        if more > 0:
            warn(f"these settings leave no room in {count(more, 'more row')} of {output}, which get no windows")
        ranker = source.setup.ranker
        if ranker and ranker != output.ranker:
            knows_a_question = any(any(ranker.lessons(unit.values("question"))) for unit in source.samples.units)
            warn(*ranker_warnings(ranker, knows_a_question, source.config.windows.top_k))
        # The ranker itself stands for its path, since the file may change before another process opens these windows.
        return cls(source, output, dotted(overrides or {}) | {RANKER_KEY: ranker})

    def __str__(self) -> str:
        return str(self.output or "these windows")

    @property
    def is_whole(self) -> bool:
        return self.chosen is None and self.sampling is None

    @property
    def rows(self) -> Array:
        """Return the source's rows that are selected in this epoch."""
        among = self.source.remaining_rows if self.chosen is None else self.chosen
        if not (self.sampling and self.epoch):
            return among
        epoch = self.epoch.get()
        rows = self._drawn.get(epoch)
        if rows is None:
            self._drawn.clear()
            rows = self.sampling.rows(self.source, among, epoch)
            self._drawn[epoch] = rows
        return rows

    def numbers(self, name: str) -> Array:
        return self.source.numbers(name, self.rows)

    def groups(self, by: str) -> Groups:
        return group_samples(self.source, self.output, by)

    def select(self, rows: Array) -> "Selection":
        """Keep only these rows of the source."""
        if not self.sampling:
            return replace(self, chosen=narrowed(rows))
        return replace(self, sampling=self.sampling._replace(selected=rows), epoch=SharedEpoch(0))

    def resample(
        self, negatives_per_answer: float, seed: int, by: str | None, weights: Mapping[Any, float] | None
    ) -> "Selection":
        chosen = self.rows if self.sampling and self.sampling.selected is not None else self.chosen
        among = self.source.remaining_rows if chosen is None else chosen
        groups = None if by is None else self.groups(by)
        sampling = plan_sampling(self.source, among, negatives_per_answer, seed, groups, weights)
        return replace(self, chosen=chosen, sampling=sampling, epoch=SharedEpoch(0))

    @cached_property
    def counts(self) -> Counts:
        """Count all windows at these settings, whichever are selected."""
        source = self.source
        if self.output and not self.overrides:
            return self.output.manifest.counts
        if not self.output or self.output.manifest.format_version > 1:
            return count_all(source.unit_windows())
        # The samples of format 1 cannot be cut again.
        stored = self.output.manifest.counts
        lengths = source.numbers("length", source.remaining_rows)
        dropped = stored.dropped_windows + stored.windows - len(lengths)
        changed = {"windows": len(lengths), "tokens": int(lengths.sum()), "dropped_windows": dropped}
        return stored.model_copy(update=changed)

    def __reduce__(self) -> tuple[Any, ...]:
        choice = self.chosen, self.sampling, self.epoch
        if not self.output:
            return Selection, (self.source, None, None, *choice)
        return _reopen, (self.output.folder.absolute(), self.output.manifest.fingerprint, self.overrides, *choice)


def _reopen(folder: Path, fingerprint: str, overrides: Mapping[str, Any] | None, *choice: Any) -> Selection:
    output = open_output(folder)
    if output.manifest.fingerprint != fingerprint:
        raise OutputError(f"{folder} was built anew since these windows were opened. Open it again.")
    return Selection(open_source(output, overrides), output, overrides, *choice)

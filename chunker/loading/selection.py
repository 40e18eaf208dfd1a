"""Some of a source's windows, and the way back to them from another process."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from chunker.arrays import Array
from chunker.errors import ChunkerWarning, OutputError
from chunker.store.opening import open_output
from chunker.store.output import Output
from chunker.store.sources import ThinnedWindows, changed_keys, open_source
from chunker.text import count
from chunker.windows.source import WindowSource


@dataclass(frozen=True, eq=False)
class Selection:
    source: WindowSource
    output: Output | None = None  # None for windows in memory
    overrides: Mapping[str, Any] | None = None
    chosen: Array | None = None  # rows of the source; None is all

    @classmethod
    def open(cls, output: Output, overrides: Mapping[str, Any] | None = None) -> "Selection":
        config, changed = changed_keys(output, overrides)
        thins = changed and set(changed) <= {"labels.negatives", "labels.seed"} and output.config.labels.negatives == 1
        if thins and output.manifest.layout == "windows" and output.manifest.labelled:  # this needs no new cuts
            return cls(ThinnedWindows(output, config), output, dict(overrides or {}))
        source = open_source(output, overrides)
        if changed and (more := int((~source.good).sum()) - output.manifest.counts.rejected) > 0:
            message = f"these settings leave no room in {count(more, 'more row')} of {output}, which get no windows"
            warnings.warn(message, ChunkerWarning, stacklevel=3)
        return cls(source, output, dict(overrides or {}) if changed else None)

    def __str__(self) -> str:
        return str(self.output or "these windows")

    @cached_property
    def rows(self) -> Array:
        return np.arange(len(self.source)) if self.chosen is None else self.chosen

    def with_rows(self, rows: Array) -> "Selection":
        return replace(self, chosen=rows)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.output:
            return Selection, (self.source, None, None, self.chosen)
        chosen = None if self.chosen is None else self.chosen.astype(np.min_scalar_type(len(self.source)))
        return _reopen, (self.output.folder.absolute(), self.output.manifest.fingerprint, self.overrides, chosen)


def _reopen(folder: Path, fingerprint: str, overrides: Mapping[str, Any] | None, chosen: Array | None) -> Selection:
    output = open_output(folder)
    if output.manifest.fingerprint != fingerprint:
        raise OutputError(f"{folder} was built anew since these windows were opened. Open it again.")
    selection = Selection.open(output, overrides)
    return selection if chosen is None else selection.with_rows(chosen.astype(int))

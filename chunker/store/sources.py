"""An output of either layout as a source of windows."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged, bounds_of, column_to_numpy, to_numpy
from chunker.config.resolved import flat_overrides, override
from chunker.config.schema import Config
from chunker.encoding.spec import make_slots
from chunker.encoding.tokenizer import tokenizer_warnings
from chunker.errors import ChunkerWarning, ConfigError, DataError
from chunker.store.manifest import READ_TIME_KEYS
from chunker.store.output import Output
from chunker.store.shards import unpack_tokens
from chunker.text import count, listing, quote
from chunker.windows.assembly import AssembledWindows
from chunker.windows.counts import Counts
from chunker.windows.layout import is_kept
from chunker.windows.samples import SampleIndex
from chunker.windows.source import WindowSource


class StoredWindows(WindowSource):
    """The shards of the windows layout."""

    def __init__(self, output: Output) -> None:
        manifest = output.manifest
        samples = SampleIndex([output.samples(unit) for unit in manifest.units])
        super().__init__(output.config, manifest.tokenizer, lambda: output.tokenizer, manifest.labelled, samples)
        self._counts = manifest.counts
        self._table = pa.concat_tables(map(output.shard, manifest.units))
        self._chunk_bounds = bounds_of([len(chunk) for chunk in self._table["length"].chunks])
        self._numbers: dict[str, Array] = {}
        self._lists: dict[str, tuple[list[Array], Array, Array]] = {}

    @property
    def counts(self) -> Counts:
        return self._counts

    @cached_property
    def good(self) -> Array:
        return np.concatenate([samples.readable for samples in self.samples.units])

    def rejection(self, sample_index: int) -> str | None:
        samples, row = self.samples.find(sample_index)
        reason: str | None = samples.value("rejected", row)
        return reason

    def numbers(self, name: str) -> Array:
        if name not in self._numbers:
            self._numbers[name] = column_to_numpy(self._table[name])
        return self._numbers[name]

    def tokens(self, name: str, rows: Array) -> Ragged:
        return Ragged.of(self._values(name, rows))

    def context_offsets(self, rows: Array) -> list[Array]:
        begin, stop = (self.numbers(name)[rows].tolist() for name in ("context_start", "context_end"))
        return [pairs[a:b] for pairs, a, b in zip(self._values("offset_mapping", rows), begin, stop, strict=True)]

    def _values(self, name: str, rows: Array) -> list[Array]:
        if name not in self._lists:
            chunks = self._table[name].chunks
            values = [
                to_numpy(each.values.values).reshape(-1, 2) if name == "offset_mapping" else to_numpy(each.values)
                for each in chunks
            ]
            bounds = [to_numpy(chunk.offsets) for chunk in chunks]
            self._lists[name] = (
                values,
                np.concatenate([b[:-1] for b in bounds]),
                np.concatenate([b[1:] for b in bounds]),
            )
        values, starts, stops = self._lists[name]
        chunk = np.searchsorted(self._chunk_bounds, rows, "right") - 1
        places = zip(chunk.tolist(), starts[rows].tolist(), stops[rows].tolist(), strict=True)
        return [values[at][start:stop] for at, start, stop in places]


class ThinnedWindows(StoredWindows):
    """Stored windows with all their negatives, less those that a lower `labels.negatives` drops."""

    def __init__(self, output: Output, config: Config) -> None:
        super().__init__(output)
        every = super().numbers
        kept = is_kept(config.labels, every("sample_index"), every("window_index")) | every("has_answer")
        self.config, self._kept = config, np.flatnonzero(kept)
        self._thinned = {name: every(name)[kept] for name in self.number_columns}
        dropped = self._counts.dropped_windows + len(kept) - len(self._kept)
        self._counts = self._counts.model_copy(update={"windows": len(self._kept), "dropped_windows": dropped})

    def numbers(self, name: str) -> Array:
        return self._thinned[name]

    def _values(self, name: str, rows: Array) -> list[Array]:
        return super()._values(name, self._kept[rows])


def changed_keys(output: Output, overrides: Mapping[str, Any] | None) -> tuple[Config, list[str]]:
    """The output's config with the overrides, and the keys that they change."""
    config = override(output.config, overrides)
    old, new = (flat_overrides(each.model_dump()) for each in (output.config, config))
    changed = [".".join(key) for key in new if new[key] != old.get(key)]
    if fixed := [key for key in changed if not key.startswith(READ_TIME_KEYS)]:
        raise ConfigError(
            f"{listing(fixed)} cannot be overridden, since the stored tokens depend on it. Change it in the config and "
            f"run again. These can be: {', '.join(key + '*' * key.endswith('.') for key in READ_TIME_KEYS)}."
        )
    return config, changed


def open_source(output: Output, overrides: Mapping[str, Any] | None = None) -> WindowSource:
    config, changed = changed_keys(output, overrides)
    manifest = output.manifest
    if manifest.layout == "windows":
        if changed:
            raise ConfigError(
                f"{listing(changed)} cannot be overridden, since {output} has its windows stored as they were "
                "cut. Run again with output.layout: compact, which opens at any window setting."
            )
        return StoredWindows(output)
    spec = manifest.tokenizer
    if {"windows.question_first", "windows.template"}.intersection(changed):
        template = make_slots(output.tokenizer.backend, spec.roles, config.windows)
        spec = spec.model_copy(update={"template": template})
    if any(key.startswith("windows.") for key in changed):
        for message in tokenizer_warnings(output.length_limit, spec, config):
            warnings.warn(message, ChunkerWarning, stacklevel=4)
    units = [output.samples(unit) for unit in manifest.units]
    pools = [unpack_tokens(output.shard(unit)) for unit in manifest.units]
    source = AssembledWindows(config, spec, lambda: output.tokenizer, manifest.labelled, units, pools)
    if config.input.on_bad_row == "fail" and len(bad := np.flatnonzero(~source.good)):
        samples, row = source.samples.find(bad[0])
        raise DataError(
            f"{output} has {count(len(bad), 'bad row')} at these settings. The first is sample {bad[0]} "
            f"(id {quote(samples.value('example_id', row))}): {source.rejection(bad[0])}. "
            "To leave them out, also override input.on_bad_row with skip."
        )
    return source

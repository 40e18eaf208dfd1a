"""An output of either layout as a source of windows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged, bounds_of, column_to_numpy, to_numpy
from chunker.config.resolved import differences, override
from chunker.config.schema import Config
from chunker.errors import ConfigError, warn
from chunker.store.manifest import READ_TIME_KEYS, UnitFacts
from chunker.store.output import Output
from chunker.store.shards import unpack_tokens
from chunker.text import listing
from chunker.tokens.spec import TokenizerSpec
from chunker.tokens.tokenizer import tokenizer_warnings
from chunker.windows.assembly import AssembledWindows
from chunker.windows.source import WindowSource
from chunker.windows.targets import SHAPING_KEYS, target_of


class StoredWindows(WindowSource):
    """The shards of the windows layout, or those of some `units`. They are read and checked on first use."""

    def __init__(self, output: Output, config: Config, units: Sequence[UnitFacts] | None = None) -> None:
        super().__init__(output.setup._replace(config=config), map(output.samples, units) if units else output.units())
        self._output = output
        self._units = units or output.manifest.units

    @cached_property
    def _table(self) -> pa.Table:
        return pa.concat_tables(self._output.shards(self._units))

    @cached_property
    def _chunk_bounds(self) -> Array:
        return bounds_of([len(chunk) for chunk in self._table["length"].chunks])

    # These two are no cached methods, which would keep the mapped files alive until the next garbage collection.
    @cached_property
    def _column(self) -> Callable[[str], Array]:
        return cache(partial(_numbers, self._table, self.number_columns))

    @cached_property
    def _lists(self) -> Callable[[str], tuple[list[Array], Array, Array]]:
        return cache(partial(_lists, self._table))

    def with_sample(self, sample_index: int) -> WindowSource:
        return StoredWindows(self._output, self.config, [self._units[self.samples.unit_numbers[sample_index]]])

    def __len__(self) -> int:
        return len(self._table)

    def read(self, rows: Array, names: Collection[str]) -> dict[str, Any]:
        return {
            name: Ragged.of(self._values(name, rows)) if name in self.token_columns else self._column(name)[rows]
            for name in names
        }

    def context_offsets(self, rows: Array) -> list[Array]:
        begin, stop = (self._column(name)[rows].tolist() for name in ("context_start", "context_end"))
        return [pairs[a:b] for pairs, a, b in zip(self._values("offset_mapping", rows), begin, stop, strict=True)]

    def _values(self, name: str, rows: Array) -> list[Array]:
        values, starts, stops = self._lists(name)
        chunk = np.searchsorted(self._chunk_bounds, rows, "right") - 1
        places = zip(chunk.tolist(), starts[rows].tolist(), stops[rows].tolist(), strict=True)
        return [values[at][start:stop] for at, start, stop in places]


def _numbers(table: pa.Table, stored: list[str], name: str) -> Array:
    """A flag that is not stored is false: windows that `labels.partial` drops were never written."""
    return column_to_numpy(table[name]) if name in stored else np.zeros(len(table), bool)


def _lists(table: pa.Table, name: str) -> tuple[list[Array], Array, Array]:
    """The values of each chunk, and where each row starts and stops in those."""
    chunks, has_pairs = table[name].chunks, name == "offset_mapping"
    values = [to_numpy(c.values.values).reshape(-1, 2) if has_pairs else to_numpy(c.values) for c in chunks]
    bounds = [to_numpy(chunk.offsets) for chunk in chunks]
    return values, np.concatenate([b[:-1] for b in bounds]), np.concatenate([b[1:] for b in bounds])


def open_source(output: Output, overrides: Mapping[str, Any] | None = None) -> WindowSource:
    config, manifest = override(output.config, overrides).explicit(), output.manifest
    changed = list(differences(output.config.model_dump(), config.model_dump()))
    if fixed := [key for key in changed if not key.startswith(READ_TIME_KEYS)]:
        raise ConfigError(
            f"{listing(fixed)} cannot be overridden, since the stored tokens depend on it. Change it in the config and "
            f"run again. These can be: {', '.join(key + '*' * key.endswith('.') for key in READ_TIME_KEYS)}."
        )
    if manifest.layout == "windows":
        has_all_negatives = manifest.labelled and output.config.labels.negatives == 1
        if changed and not (has_all_negatives and set(changed) <= {"labels.negatives", "labels.seed"}):
            raise ConfigError(
                f"{listing(changed)} cannot be overridden, since {output} has its windows stored as they were "
                "cut. Run again with output.layout: compact, which opens at any window setting."
            )
        return StoredWindows(output, config)
    spec: TokenizerSpec = manifest.tokenizer
    if config.model_dump(include=SHAPING_KEYS) != output.config.model_dump(include=SHAPING_KEYS):
        # Only the prompt changes. The answers' tokens are stored, and "no answer" must stay like them.
        fresh = target_of(config).complete(spec, output.tokenizer.backend)
        spec = spec.model_copy(update={"template": fresh.template, "message": fresh.message})
    if any(key.startswith("windows.") for key in changed):
        warn(*tokenizer_warnings(output.length_limit, spec, config))
    pools = list(map(unpack_tokens, output.shards(manifest.units)))
    return AssembledWindows(output.setup._replace(config=config, spec=spec), output.units(), pools)

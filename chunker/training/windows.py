"""`chunker.Windows`, and `open` and `load`, which make one. `datasets` is slow to import, so it is imported late."""

import math
import operator
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from chunker import digests
from chunker.arrays import Array, as_array
from chunker.config.resolved import UNSPLIT
from chunker.errors import OutputError
from chunker.store.folder import shard_name
from chunker.store.opening import OutputPath, between_commits, local_folder, open_output, open_splits
from chunker.store.output import Output, map_file
from chunker.training.selection import Selection
from chunker.windows.passages import Passage, passages_of
from chunker.windows.setup import Setup

_ITEMS_AT_ONCE = 256


class Windows(Sequence[dict[str, Any]]):
    """Windows as a map-style data set for Trainer and DataLoader. `chunker.open` makes one.

    An item has every column but `offset_mapping`. The files are memory-mapped, and a pickle only names them.
    """

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        len(self)  # builds the index now, so that forked workers share it

    def __len__(self) -> int:
        return len(self._selection.rows)

    def __repr__(self) -> str:
        return f"<chunker.Windows: {len(self):,} of {self._selection.output or 'a Chunker'}>"

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return self._items(self._selection.rows[at])
        if isinstance(at, str):
            raise TypeError(f"Windows are indexed by row number; for a column, call column({at!r})")
        return self._items(self._selection.rows[[operator.index(at)]])[0]

    def __getitems__(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        """Return a whole batch at once, for a DataLoader."""
        return self._items(self._selection.rows[as_array(rows).astype(np.int64)])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for at in range(0, len(self), _ITEMS_AT_ONCE):
            yield from self[at : at + _ITEMS_AT_ONCE]

    def _items(self, rows: Array) -> list[dict[str, Any]]:
        # A Chunker's windows have their offsets, since nothing else tells where they lie.
        return self._selection.source.items(rows, with_offsets=not self._selection.output)

    def column(self, name: str) -> Array:
        """Return one value a window, for any column that is not a list of tokens."""
        source = self._selection.source
        if name in source.number_columns:
            return self._selection.numbers(name)
        names = [each for each in source.schema.names if each not in (*source.token_columns, "offset_mapping")]
        if name not in names:
            raise ValueError(f"there is no scalar column {name!r}; there are {', '.join(names)}")
        samples, of_window = np.unique(self._selection.numbers("sample_index"), return_inverse=True)
        column = source.of_samples(name, samples)
        if column.null_count and pa.types.is_integer(column.type):  # floats would round them
            return np.array(column.to_pylist(), object)[of_window]
        return np.asarray(column.to_numpy(zero_copy_only=False))[of_window]

    def passages(self) -> Iterator[Passage]:
        """Yield each window as text, in this order. They are made as they are asked for."""
        return passages_of(self._selection.source, self._selection.rows)

    def select(self, rows: Any) -> "Windows":
        """Return the windows with these row numbers, in this order, or those where a mask is true."""
        chosen = as_array(rows if hasattr(rows, "shape") else list(rows))
        if chosen.ndim != 1 or (len(chosen) and chosen.dtype.kind not in "iub"):
            raise ValueError("select takes row numbers, or one boolean for each window")
        return Windows(self._selection.select(self._selection.rows[chosen if len(chosen) else []]))

    def resample(
        self,
        negatives_per_answer: float = 1.0,
        seed: int = 0,
        *,
        by: str | None = None,
        weights: Mapping[Any, float] | None = None,
    ) -> "Windows":
        """Return all windows with an answer, and this many others for each. `set_epoch` draws the others anew.

        `by` draws them within each file, question, document or value of a kept column. `weights` gives each of those
        groups its share of an epoch, by repeating the groups that are too small for theirs.
        """
        if not self._selection.source.labelled:
            raise OutputError(f"there are no answers in {self._selection}, and so no negatives to draw.")
        if not 0 <= negatives_per_answer < math.inf or seed < 0:
            raise ValueError("negatives_per_answer and seed must be numbers from 0 up")
        if weights is not None and by is None:
            raise ValueError('weights are those of groups, so say what to group by, as in by="file"')
        return Windows(self._selection.resample(negatives_per_answer, seed, by, weights))

    def set_epoch(self, epoch: int) -> None:
        """Draw resampled windows for this epoch, also in DataLoader workers. Other windows stay as they are."""
        if self._selection.epoch:
            self._selection.epoch.set(epoch)

    def callback(self) -> Any:
        """Return a callback that calls `set_epoch` for Trainer, which does so itself only in a single process."""
        from chunker.training.callback import EpochCallback

        return EpochCallback(self.set_epoch)

    def to_dataset(self) -> Any:
        """Return a `datasets.Dataset` with every column of the windows layout."""
        return _assembled_dataset(self._selection)


OutputOrWindows: TypeAlias = OutputPath | Windows


def open(output: OutputOrWindows, *, split: str | None = None, overrides: Mapping[str, Any] | None = None) -> Windows:
    """Open the windows of an output of either layout.

    On the compact layout, `overrides` cuts them at other settings, such as `{"windows.max_length": 512}`.
    """
    if not isinstance(output, Windows):
        return Windows(Selection.open(open_output(output, split), overrides))
    if overrides:
        raise ValueError("overrides go with an output's folder, not with windows that are already cut")
    if split is not None:
        raise ValueError("windows are of one split already; leave out split=")
    return output


def load(output: OutputOrWindows, *, split: str | None = None) -> Any:
    """Load a memory-mapped `datasets.Dataset`, or a `DatasetDict` if the output has splits and none is named.

    A compact output gives a `Windows`, or a dict of them. A missing or cut shard is an error.
    """
    if isinstance(output, Windows):
        return open(output, split=split)
    folder = local_folder(output, split)
    loaded = between_commits(folder, lambda: _load_splits(folder, split))
    if (split or UNSPLIT) in loaded:
        return loaded[split or UNSPLIT]
    if any(isinstance(each, Windows) for each in loaded.values()):
        return loaded
    import datasets

    return datasets.DatasetDict(loaded)


def _load_splits(folder: OutputPath, split: str | None) -> dict[str, Any]:
    return {
        name: Windows(Selection.open(output)) if output.manifest.layout == "compact" else _stored_dataset(output)
        for name, output in open_splits(folder, split).items()
    }


def selection_of(output: OutputOrWindows, split: str | None = None) -> Selection:
    return open(output, split=split)._selection


def setups_of(output: OutputOrWindows, split: str | None) -> list[Setup]:
    """Return the setup of this split, or of every split, without cutting any window."""
    if isinstance(output, Windows):
        return [selection_of(output, split).source.setup]
    return [each.setup for each in open_splits(output, split).values()]


def _stored_dataset(output: Output) -> Any:
    """Map the shards as `load_from_disk` would, but that takes a path with `::` in it for a chain of URLs."""
    from datasets import Dataset, table

    files = [shard_name(unit.key, "windows") for unit in output.manifest.units]
    output.contents(files)  # checks them, which `datasets` does not
    paths = [output.folder.absolute() / name for name in files]
    shards = table.concat_tables([table.MemoryMappedTable.from_file(str(path)) for path in paths])
    return Dataset(shards, fingerprint=output.manifest.fingerprint)


def _assembled_dataset(selection: Selection) -> Any:
    """Map the windows from a temporary file without a name, which takes disk space while the Dataset lives."""
    from datasets import Dataset, table

    output = selection.output
    source = selection.source
    is_whole = selection.is_whole and not selection.overrides
    if output and output.manifest.layout == "windows" and is_whole and not output.missing_or_truncated():
        return _stored_dataset(output)
    with tempfile.NamedTemporaryFile(prefix="chunker-") as file:
        with pa.ipc.new_stream(file.file, source.schema) as writer:
            for batch in source.record_batches(selection.rows):
                writer.write_batch(batch)
        file.flush()
        windows = pa.ipc.open_stream(map_file(Path(file.name))).read_all()
    rows = digests.of_bytes(selection.rows.astype(int).tobytes())
    fingerprint = output and digests.of_values(output.manifest.fingerprint, source.config.model_dump_json(), rows)
    return Dataset(table.InMemoryTable(windows), fingerprint=fingerprint)

"""From one unit's samples and tokens to its windows, at any settings."""

from functools import cached_property

import numpy as np

from chunker.arrays import Array
from chunker.config.schema import Config
from chunker.errors import OutputError
from chunker.windows.cutting import Cuts, cut_contexts
from chunker.windows.cutting_ranking import Ranker
from chunker.windows.cutting_room import Room
from chunker.windows.samples import Samples
from chunker.windows.sentences import Document
from chunker.windows.setup import Setup
from chunker.windows.tokenizing import TokenPool
from chunker.windows.unit_windows import UnitWindows

_STORED_CUTS = "cuts"


class Cutter:
    """It remembers what no window setting changes. Stored windows come without a pool, and have one setting."""

    def __init__(self, samples: Samples, pool: TokenPool | None, setup: Setup) -> None:
        self._samples, self._pool, self._setup = samples, pool, setup
        self._context_at = samples.array("context_at")
        self._documents: dict[int, Document] = {}  # by where their tokens lie

    def windows(self, config: Config | None = None) -> UnitWindows:
        """At the settings of the setup, unless others are given."""
        config, samples = config or self._setup.config, self._samples
        room = Room(samples, self._setup._replace(config=config))
        if _STORED_CUTS in samples.batch.schema.names:
            return UnitWindows(room, Cuts.of_column(samples.batch[_STORED_CUTS]), config)
        lengths = samples.array("context_length") * room.good
        cuts = cut_contexts(lengths, room.context, config, self._context_at, self._document)
        if config.windows.top_k:
            cuts = cuts._replace(rank=self._ranker.ranks(cuts.sample, cuts.first, cuts.size))
        return UnitWindows(room, cuts, config)

    def window_counts(self, is_wanted: Array) -> Array:
        """Count the windows of these rows, also those that `top_k`, `max_windows` or `labels` leave out."""
        config, samples = self._setup.config, self._samples
        if _STORED_CUTS in samples.batch.schema.names and not config.windows.max_windows:
            cuts = Cuts.of_column(samples.batch[_STORED_CUTS])
        else:
            room = Room(samples, self._setup)
            lengths = samples.array("context_length") * room.good * is_wanted
            unlimited = config.with_windows(max_windows=None, stride=config.windows.overlap)
            cuts = cut_contexts(lengths, room.context, unlimited, self._context_at, self._document)
        return np.bincount(cuts.sample, minlength=len(samples))

    def samples_to_store(self) -> Samples:
        """For stored windows. The samples get their cuts, if those could not be made again without the pool."""
        config = self._setup.config
        if config.boundaries == "tokens" and not config.windows.top_k:
            return self._samples
        return self._samples.with_columns({_STORED_CUTS: self.windows().all_cuts.column(len(self._samples))})

    @cached_property
    def _ranker(self) -> Ranker:
        assert self._pool
        return Ranker(self._samples, self._pool.ids)

    def _document(self, row: int) -> Document:
        at = int(self._context_at[row])
        if at not in self._documents:
            text, length = self._samples.value("context", row), self._samples.value("context_length", row)
            offsets = self._offsets(slice(at, at + length), text)
            self._documents[at] = Document(text, offsets, self._setup.format_version)
        return self._documents[at]

    def _offsets(self, tokens: slice, text: str) -> Array:
        if self._pool and self._pool.offsets is not None:
            return np.asarray(self._pool.offsets[tokens])
        fresh = self._setup.encode_context(text)
        if self._pool and not np.array_equal(fresh.ids, self._pool.ids[tokens]):
            raise OutputError(
                "sentences need the offsets of tokens. This output has none, and its tokenizer no longer gives the "
                "tokens that are stored. Run `chunker run` again with its config."
            )
        return fresh.offsets

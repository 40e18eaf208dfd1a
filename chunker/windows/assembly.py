"""Windows that are put together from their samples' tokens when they are asked for.

This serves the compact layout and `Chunker`, and fills the shards of the windows layout.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from chunker.arrays import Array, Ragged
from chunker.config.schema import Config
from chunker.encoding.spec import TokenizerSpec
from chunker.encoding.tokenizer import Tokenizer
from chunker.windows.counts import Counts, DocumentCounter, count_unit, documents_of
from chunker.windows.layout import Layout, lay_out, problem_of
from chunker.windows.samples import SampleIndex, Samples
from chunker.windows.source import WindowSource, cls_positions
from chunker.windows.tokenizing import TokenPool

_TEXTS = ("question", "context")


class AssembledWindows(WindowSource):
    def __init__(
        self,
        config: Config,
        spec: TokenizerSpec,
        tokenizer: Callable[[], Tokenizer],
        labelled: bool,
        units: Sequence[Samples],
        pools: Sequence[TokenPool],
    ) -> None:
        super().__init__(config, spec, tokenizer, labelled, SampleIndex(units))
        self._pools = pools
        self._ids = [pool.ids for pool in pools]
        self._good: list[Array] = []
        parts = []
        for number, samples in enumerate(units):
            layout = self._lay_out(samples)
            self._good.append(layout.good)
            parts.append(self._number_columns(number, samples, layout))
        self._numbers = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        # A unit has all questions on its documents, so shuffled input leaves samples out of order.
        if (np.diff(self._numbers["sample_index"]) < 0).any():
            order = np.argsort(self._numbers["sample_index"], kind="stable")
            self._numbers = {name: values[order] for name, values in self._numbers.items()}

    def _lay_out(self, samples: Samples) -> Layout:
        return lay_out(samples, self.spec.fixed_tokens, self.config.windows, self.config.labels)

    def _number_columns(self, unit: int, samples: Samples, layout: Layout) -> dict[str, Array]:
        question = layout.question_length[layout.row]
        context_slot = self.spec.slot("context") or 0
        follows_question = (self.spec.slot("question") or 0) < context_slot
        begin = question + context_slot - 1 if follows_question else np.full(len(question), context_slot)
        length = question + layout.size + self.spec.fixed_tokens
        cls = cls_positions(self.spec, begin, begin + layout.size, length)
        small = {
            **self.target.label(samples, layout, begin, cls),
            "window_index": layout.window_index,
            "context_start": begin,
            "context_end": begin + layout.size,
            "length": length,
            # Where the window's tokens lie:
            "unit": np.full(len(length), unit),
            "question_at": samples.array("question_at")[layout.row],
            "question_size": question,
            "context_at": samples.array("context_at")[layout.row] + layout.first,
            "context_size": layout.size,
        }
        columns = {name: each if each.dtype == bool else each.astype(np.int32) for name, each in small.items()}
        return columns | {"sample_index": samples.sample_index[layout.row]}

    @cached_property
    def counts(self) -> Counts:
        total, documents = Counts(), DocumentCounter()
        for samples in self.samples.units:
            layout = self._lay_out(samples)
            total += count_unit(samples, layout, self.spec.fixed_tokens) + documents.count(
                *documents_of(samples, layout)
            )
        return total

    @cached_property
    def good(self) -> Array:
        good = np.zeros(len(self.samples), bool)
        for samples, own in zip(self.samples.units, self._good, strict=True):
            good[samples.sample_index] = own
        return good

    def rejection(self, sample_index: int) -> str | None:
        samples, row = self.samples.find(sample_index)
        layout = self._lay_out(samples)
        return None if layout.good[row] else problem_of(samples, layout, row, self.config.windows).reason

    def numbers(self, name: str) -> Array:
        return self._numbers[name]

    def context_offsets(self, rows: Array) -> list[Array]:
        at, size = self._numbers["context_at"][rows], self._numbers["context_size"][rows]
        return self._slices([pool.offsets for pool in self._pools], rows, at, size)

    def tokens(self, name: str, rows: Array) -> Ragged:
        if name == "labels":
            at, size = self._numbers["target_at"][rows], self._numbers["target_length"][rows]
            targets = self._slices(self._ids, rows, at, size)
            no_answer = np.array(self.spec.no_answer_ids, np.int32)
            has_answer = self._numbers["has_answer"][rows].tolist()
            return Ragged.of([ids if has else no_answer for ids, has in zip(targets, has_answer, strict=True)])
        length, sizes = self._numbers["length"][rows], {text: self._numbers[f"{text}_size"][rows] for text in _TEXTS}
        if name == "input_ids":
            return Ragged(self._input_ids(rows, sizes), length)
        # These have one value for each slot of the template.
        template = self.spec.slots
        values = [slot.type_id for slot in template] if name == "token_type_ids" else self._global_slots()
        runs = np.ones((len(rows), len(template)), np.int64)
        for text, size in sizes.items():
            runs[:, self.spec.slot(text)] = size
        flat = np.frombuffer(bytes(values) * len(rows), np.int8).repeat(runs.ravel())
        if name != "token_type_ids" and self.config.windows.global_attention == "cls" and self.spec.slot("cls") is None:
            flat[np.cumsum(length) - length] = 1
        return Ragged(flat, length)

    def _slices(self, pools: Sequence[Any], rows: Array, at: Array, size: Array) -> list[Any]:
        places = zip(self._numbers["unit"][rows].tolist(), at.tolist(), (at + size).tolist(), strict=True)
        return [pools[unit][start:stop] for unit, start, stop in places]

    def _input_ids(self, rows: Array, sizes: dict[str, Array]) -> Array:
        pieces = self._template_pieces * len(rows)
        for at, piece in enumerate(self._template_pieces):
            if isinstance(piece, str):
                texts = self._slices(self._id_views, rows, self._numbers[f"{piece}_at"][rows], sizes[piece])
                pieces[at :: len(self._template_pieces)] = texts
        return np.frombuffer(bytearray().join(pieces), self._ids[0].dtype)

    @cached_property
    def _id_views(self) -> list[memoryview]:
        """These are sliced and joined three times as fast as arrays."""
        return [ids.data for ids in self._ids]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_id_views"}

    @cached_property
    def _template_pieces(self) -> list[Any]:
        """Runs of fixed tokens, and the names of the texts between them."""
        runs = groupby(self.spec.slots, lambda slot: slot.holds if slot.token_id is None else None)
        kind = self._ids[0].dtype
        return [text or np.array([slot.token_id for slot in slots], kind).tobytes() for text, slots in runs]

    def _global_slots(self) -> list[int]:
        template, question = self.spec.slots, self.spec.slot("question") or 0
        if self.config.windows.global_attention == "cls":
            return [slot.holds == "cls" for slot in template]
        return [at <= question and slot.holds != "context" for at, slot in enumerate(template)]

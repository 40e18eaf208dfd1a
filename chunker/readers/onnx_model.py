"""The reader for a span model in ONNX Runtime. It imports neither PyTorch nor `transformers`."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from chunker.arrays import Array, in_groups
from chunker.errors import ConfigError, OutputError, not_installed, warn
from chunker.readers.model_files import check_vocabulary, warn_if_saved_with_other_windows
from chunker.readers.onnx_files import GraphName, OnnxFiles, find_graph
from chunker.readers.onnx_session import SpanSession
from chunker.readers.predictions import logits_by_row
from chunker.readers.reader import Key, Logits, ModelOptions, Reader, Reading, longest_first
from chunker.text import count
from chunker.training.collator import PaddingMode, collator_for, padded_batches
from chunker.training.selection import Selection
from chunker.workers import usable_cpus


def open_reader(options: ModelOptions, selection: Selection) -> Reader | None:
    graph = find_graph(options.name)
    if not graph:
        return None
    target = selection.source.config.labels.target
    if target != "span":
        raise ConfigError(
            f"{selection} has {target} windows, but an ONNX model can only find spans. Chunk with labels.target: span, "
            "or name a transformers model."
        )
    if options.device not in (None, "cpu"):
        raise ConfigError(f"--device {options.device}: an ONNX model runs on the CPU. Leave the option out.")
    if options.dtype:
        raise ConfigError(
            f"--dtype {options.dtype}: an ONNX model has the precision of its file. Leave the option out."
        )
    if not find_spec("onnxruntime"):
        raise not_installed(f"{options.name} needs ONNX Runtime", "onnx")
    return OnnxModel(options, graph, selection)


class OnnxModel(Reader):
    """Each CPU reads batches of its own, which keeps all of them busy even with one window in a batch."""

    reading_type = Logits

    def __init__(self, options: ModelOptions, graph: GraphName, selection: Selection) -> None:
        self._options = options
        self._graph = graph
        self._selection = selection
        self._threads = usable_cpus()

    @cached_property
    def _files(self) -> OnnxFiles:
        """Find the model's files. That may mean a long download, so it waits until the cheap checks are done."""
        files = OnnxFiles(self._options.name, self._graph)
        warn_if_saved_with_other_windows(files, self._selection)
        return files

    @cached_property
    def key(self) -> Key:  # type: ignore[override]
        settings: dict[str, Any] = {"padding_side": self._options.padding_side}
        if self._files.scales_by_batch:
            settings["batch_size"] = self._options.batch_size or 1
        return Key(self._files.digest, settings)

    def prepare(self) -> str:
        self._session = SpanSession(self._options.name, self._files.graph)
        self._files.check_unchanged()
        self._check_windows()
        self._batch_size = self._choose_batch_size()
        return f"in ONNX Runtime on {count(self._threads, 'thread')}, {self._batch_size} at a time on each"

    def _check_windows(self) -> None:
        name = self._options.name
        selection = self._selection
        lengths = selection.numbers("length")
        most = self._session.fixed_length
        if most and lengths.max() > most:
            raise OutputError(
                f"{name} takes {most:,} tokens, but {selection} has a window of {lengths.max():,}. Lower "
                f"windows.max_length to {most:,}, or export the model with a dynamic number of tokens."
            )
        example = self._padded(selection.rows[[lengths.argmin()]])
        self._session.check_batch(example)

        def takes_id(id: int) -> bool:
            return self._session.takes_id(example, id)

        check_vocabulary(self._graph.model, self._files.vocabulary(), takes_id, selection)
        if not takes_id(selection.source.tokenizer().needed_embeddings() - 1):
            raise OutputError(
                f"the vocabulary of {name} is smaller than that of {selection}. Chunk with the model's tokenizer."
            )

    def _choose_batch_size(self) -> int:
        fixed = self._session.fixed_batch_size
        usual = 1 if self._files.scales_by_batch else fixed or 1
        size = self._options.batch_size or usual
        if fixed and size > fixed:
            raise ConfigError(
                f"--batch-size {size}: {self._options.name} was exported for batches of {fixed}. Leave the option out."
            )
        if self._files.scales_by_batch and size > 1:
            warn(
                f"{self._options.name} rounds all windows of a batch to 8 bits together, so with --batch-size {size} "
                "an answer can depend on the other windows. Leave the option out to get the same answers in every run."
            )
        return size

    def read(self, windows: Selection) -> Iterator[dict[int, Reading]]:
        rows = windows.rows[longest_first(windows.source, windows.rows)]
        running: deque[tuple[Array, Future[list[Array]]]] = deque()
        with ThreadPoolExecutor(self._threads) as pool:
            for batch_rows in in_groups(rows, self._batch_size):
                running.append((batch_rows, pool.submit(self._session.logits, self._padded(batch_rows))))
                if len(running) > self._threads:
                    yield self._readings(*running.popleft())
            while running:
                yield self._readings(*running.popleft())

    def _readings(self, rows: Array, logits: Future[list[Array]]) -> dict[int, Any]:
        start, end = logits.result()
        windows = Selection(self._selection.source, chosen=rows)
        return logits_by_row(windows, start, end, None, self._options.padding_side)

    def _padded(self, rows: Array) -> dict[str, Array]:
        source = self._selection.source
        length = self._session.fixed_length
        padding: PaddingMode = "max_length" if length else "longest"
        collator = collator_for(source.setup, padding, length, None, self._options.padding_side, "np")
        return next(padded_batches(collator, source, [rows]))

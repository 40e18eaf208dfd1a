"""A graph in ONNX Runtime as a function from a padded batch to start and end logits."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from chunker.arrays import Array
from chunker.errors import ChunkerError, ConfigError, OutputError, warn
from chunker.text import comma_list
from chunker.training.collator import INPUT_COLUMNS

_COLUMNS = {name: name for name in INPUT_COLUMNS} | {"input_mask": "attention_mask", "segment_ids": "token_type_ids"}
_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32, "tensor(float)": np.float32, "tensor(bool)": np.bool_}
_ONLY_FATAL_ERRORS = 4  # others come as exceptions too
_HOW_TO_EXPORT = "Export an AutoModelForQuestionAnswering, as chunker's docs/onnx.md shows."


class SpanSession:
    """It starts no threads, so its caller decides how many CPUs work, and can fork workers afterwards."""

    def __init__(self, name: str, graph: Path) -> None:
        self._name = name
        self._session = _load(name, graph)
        self._inputs = self._session.get_inputs()
        self._output_names = self._find_outputs()
        self._check_inputs()
        self.fixed_batch_size = self._fixed_size(0)
        self.fixed_length = self._fixed_size(1)

    def _find_outputs(self) -> list[str]:
        names = [each.name for each in self._session.get_outputs()]
        starts = [name for name in names if "start" in name.lower()]
        ends = [name for name in names if "end" in name.lower()]
        if len(starts) == len(ends) == 1:
            return starts + ends
        if len(names) != 2:
            raise self._no_span_model(names)
        return names

    def _no_span_model(self, outputs: list[str]) -> ConfigError:
        return ConfigError(
            f"{self._name} is no span model: it gives {comma_list(outputs, 3)}, not a start logit and an end logit for "
            f"each token. {_HOW_TO_EXPORT}"
        )

    def _check_inputs(self) -> None:
        unknown = [each.name for each in self._inputs if each.name not in _COLUMNS or each.type not in _TYPES]
        if unknown:
            raise ConfigError(
                f"{self._name} takes {comma_list(unknown, 3)}, which chunker cannot give. {_HOW_TO_EXPORT}"
            )
        self._columns = {_COLUMNS[each.name] for each in self._inputs}
        for column in ("input_ids", "attention_mask"):
            if column not in self._columns:
                raise ConfigError(f"{self._name} has no input {column}. {_HOW_TO_EXPORT}")

    def _fixed_size(self, axis: int) -> int | None:
        sizes = (each.shape[axis] for each in self._inputs if len(each.shape) == 2)
        return next((size for size in sizes if isinstance(size, int) and size > 0), None)

    def check_batch(self, batch: dict[str, Array]) -> None:
        """Raise unless the model gives logits for this batch, and warn of columns that it would not see."""
        if "global_attention_mask" in self._columns - batch.keys():
            raise OutputError(
                f"{self._name} takes global_attention_mask, which the windows lack. Chunk with "
                "windows.global_attention: question"
            )
        self.logits(batch)
        for column in INPUT_COLUMNS:
            if column not in self._columns and column in batch and (batch[column] > 0).any():
                warn(
                    f"the windows have {column}, but {self._name} has no such input. If the model was trained with "
                    "it, its answers will be worse: export it again with that input."
                )

    def takes_id(self, batch: dict[str, Array], id: int) -> bool:
        """Tell whether the model has an embedding for this id, by trying it in a batch that is known to work."""
        try:
            self.logits(batch | {"input_ids": np.full_like(batch["input_ids"], id)})
        except ChunkerError:
            return False
        return True

    def logits(self, batch: dict[str, Array]) -> list[Array]:
        windows, length = batch["input_ids"].shape
        shape = (self.fixed_batch_size or windows, length)
        # Without token types, all are 0, as in `transformers`. A batch of a fixed size is filled with repeats.
        inputs: dict[str, Array] = {
            each.name: np.resize(batch.get(_COLUMNS[each.name], 0), shape).astype(_TYPES[each.type])
            for each in self._inputs
        }
        try:
            outputs = self._session.run(self._output_names, inputs)
        except Exception as error:  # the library's errors have no base of their own
            raise ChunkerError(
                f"{self._name} failed on a window of {length:,} tokens: {_cause(error)}. If that is too long for it, "
                "lower windows.max_length; if an index is out of range, also check tokenizer.name."
            ) from None
        if any(np.shape(each) != shape for each in outputs):
            raise self._no_span_model(self._output_names)
        return [each[:windows].astype(np.float32) for each in outputs]


def _load(name: str, graph: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or the library would report its use to Microsoft
    import onnxruntime

    onnxruntime.set_default_logger_severity(_ONLY_FATAL_ERRORS)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_ERRORS
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:
        raise ConfigError(
            f"{name} cannot be loaded: {_cause(error)}. If it is damaged, export or download it again; if it is too "
            "new, upgrade onnxruntime."
        ) from None


def _cause(error: Exception) -> str:
    """Return the first line of the library's message, without its codes."""
    line = str(error).partition("\n")[0]
    return line.rpartition(" : ")[2].rpartition("Status Message: ")[2].strip(". ")

"""The folder in which `chunker predict` keeps its readings.

It has a subfolder for each model and its settings. There each process appends to a file of its own, so processes need
no lock among them. Each line ends in a checksum, so a kill or a damaged byte spoils only the lines that it touches.
"""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from chunker import digests
from chunker.answering.readings import Readings
from chunker.freshness import bytes_if_there, fresh_entries
from chunker.readers.window_ids import NOWHERE
from chunker.store.writing import naming_errors, write_file

_VERSION = 1  # raise it when a model's reading of the same window would change
# No input format has these names, so a run never takes readings for its data.
_ABOUT, _ENDING = "model", ".lines"
_ID = slice(len('{"window_id":"'), len('{"window_id":"') + 32)


class ReadingFolder:
    def __init__(self, root: Path, model_digest: str, settings: dict[str, Any], readings: Readings) -> None:
        """`settings` are all else that the readings depend on."""
        self.path, self._settings = root / digests.of_values(_VERSION, model_digest, settings), settings
        self._readings, self._scanned = readings, dict[Path, int]()  # bytes
        self._checksum_size = len(self._checksum(b""))
        self.damaged = 0  # lines

    def scan(self) -> None:
        """Adds what has been written since the last time, by any process."""
        for path in sorted(map(Path, fresh_entries(self.path))):
            if path.suffix == _ENDING:
                for number, (offset, size) in self._readings.ids.numbered(self._sound_lines(path)):
                    if number != NOWHERE:
                        self._readings.add(number, path, offset, size)

    def _sound_lines(self, path: Path) -> Iterator[tuple[str, tuple[int, int]]]:
        """The id, offset and size of each. The next scan begins at the first other, which may be under way."""
        with path.open("rb", buffering=1 << 20) as file:
            offset = file.seek(self._scanned.setdefault(path, 0))
            for line in file:
                if line.endswith(self._checksum(line[: -self._checksum_size])):
                    yield line[_ID].decode(), (offset, len(line))
                    if offset == self._scanned[path]:
                        self._scanned[path] += len(line)
                else:
                    self.damaged += line.endswith(b"\n")
                offset += len(line)

    def _checksum(self, beginning: bytes) -> bytes:
        """A line's last field. It covers the subfolder's name, so that a file in the wrong one is not used."""
        return b',"checksum":"%s"}\n' % digests.of_bytes(self.path.name.encode() + beginning).encode()

    @contextmanager
    def appending(self, model_name: str) -> Iterator[Callable[[list[dict[str, Any]]], None]]:
        """Gives a function that stores readings at once. Each must begin with its `window_id`."""
        write_file(self.path / _ABOUT, os.fsencode(f"{model_name} {json.dumps(self._settings)}\n"), self.path)
        path = self.path / f"{uuid.uuid4().hex}{_ENDING}"

        def append(readings: list[dict[str, Any]]) -> None:
            beginnings = [to_json(each).removesuffix(b"}") for each in readings]
            file.write(b"".join(each + self._checksum(each) for each in beginnings))
            file.flush()

        with naming_errors(path), path.open("xb") as file:
            yield append

    def namesakes(self) -> list[str]:
        """The folders beside the root that hold readings of the same model and settings."""
        found = self.path.parent.parent.glob(f"*.readings/{self.path.name}")
        return sorted(str(each.parent) for each in found if each != self.path)

    def other_models(self) -> list[str]:
        """Those whose readings lie beside these."""
        others = [path for path in map(Path, fresh_entries(self.path.parent)) if path != self.path]
        return sorted(filter(None, (os.fsdecode(bytes_if_there(path / _ABOUT)).strip() for path in others)))

"""Readings that are stored as lines of JSON, and the folder in which `chunker predict` keeps them."""

import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic_core import from_json, to_json

from chunker import digests
from chunker.arrays import Array, in_groups
from chunker.files.disk import bytes_if_there, fresh_entries, naming_errors, write_file
from chunker.files.urls import public_url
from chunker.readers.reader import Key, Reader, Reading
from chunker.readers.windows_to_read import NOWHERE, WindowIds
from chunker.training.selection import Selection

_VERSION = 1  # raise it when a model's reading of the same window would change
# No input format has these names, so a run never takes readings for its data.
_MODEL_FILE = "model"
_ENDING = ".lines"
_ID_IN_LINE = slice(len('{"window_id":"'), len('{"window_id":"') + 32)
_PLACE = np.dtype([("file", np.int32), ("size", np.int32), ("offset", np.int64)])


class StoredReadings(Reader):
    """Holds only where each window's line lies, and reads the line when it is asked for."""

    def __init__(self, ids: WindowIds) -> None:
        self.ids = ids
        self._file_numbers: dict[Path | int, int] = {}
        self._places = np.zeros(len(ids.rows), _PLACE)

    def add(self, number: int, file: Path | int, offset: int, size: int) -> None:
        """Note where a window's line lies. `file` is a path, or the descriptor of a file that stays open."""
        file_number = self._file_numbers.setdefault(file, len(self._file_numbers))
        self._places[number] = (file_number, size, offset)

    @property
    def unread(self) -> Array:
        """Tell for each window whether it lacks a reading. Of equal windows, only the first needs one."""
        lacking: Array = self.ids.is_first & (self._places["size"] == 0)
        return lacking

    def read(self, windows: Selection) -> Iterator[dict[int, Reading]]:
        numbers = self.ids.first[self.ids.rows.searchsorted(windows.rows)]
        places = self._places[numbers]
        with_reading = np.flatnonzero(places["size"])
        for part in in_groups(with_reading, self.windows_at_once):  # one sample may have very many windows
            yield dict(zip(windows.rows[part].tolist(), self._read_lines(places[part]), strict=True))

    def _read_lines(self, places: Array) -> list[Reading]:
        lines = [b""] * len(places)
        files = list(self._file_numbers)
        for file_number in np.unique(places["file"]).tolist():
            file = files[file_number]
            in_file = np.flatnonzero(places["file"] == file_number)
            with open(file, "rb", buffering=0, closefd=isinstance(file, Path)) as opened:
                for at, (_, size, offset) in zip(in_file.tolist(), places[in_file].tolist(), strict=True):
                    lines[at] = os.pread(opened.fileno(), size, offset)
        return [self.reading_type.from_json(from_json(line)) for line in lines]


class ReadingFolder(StoredReadings):
    """The readings under one key, in a subfolder of `root`.

    Each process appends to a file of its own, so processes need no lock among them. Each line ends in a checksum, so a
    kill or a damaged byte spoils only the lines that it touches.
    """

    def __init__(self, root: Path, key: Key, reading_type: type[Reading], ids: WindowIds) -> None:
        super().__init__(ids)
        self.key = key
        self.reading_type = reading_type
        self.path = root / digests.of_values(_VERSION, key.model, key.settings)
        self.damaged_lines = 0
        self._own_file: Path | None = None
        self._own_size = 0
        self._scanned_bytes: dict[Path, int] = {}
        self._checksum_size = len(self._checksum(b""))

    def scan(self) -> None:
        """Add the lines that any process has written since the last scan."""
        for path in sorted(map(Path, fresh_entries(self.path))):
            if path.suffix != _ENDING:
                continue
            for number, (offset, size) in self.ids.numbered(self._sound_lines(path)):
                if number != NOWHERE:
                    self.add(number, path, offset, size)

    def _sound_lines(self, path: Path) -> Iterator[tuple[str, tuple[int, int]]]:
        """Yield the id, offset and size of each line whose checksum is right."""
        offset = self._scanned_bytes.setdefault(path, 0)
        with path.open("rb", buffering=1 << 20) as file:
            file.seek(offset)
            for line in file:
                if line.endswith(self._checksum(line[: -self._checksum_size])):
                    yield line[_ID_IN_LINE].decode(), (offset, len(line))
                    # The next scan begins at the first unsound line, since its writing may be under way.
                    if offset == self._scanned_bytes[path]:
                        self._scanned_bytes[path] += len(line)
                elif line.endswith(b"\n"):
                    self.damaged_lines += 1
                offset += len(line)

    def _checksum(self, beginning: bytes) -> bytes:
        """Return a line's last field. It covers the subfolder's name, so that a file in the wrong one is not used."""
        return b',"checksum":"%s"}\n' % digests.of_bytes(self.path.name.encode() + beginning).encode()

    def store(self, model_name: str, readings: dict[int, Reading]) -> None:
        """Append readings, by their windows' rows, to a file of this process."""
        if not self._own_file:
            description = f"{public_url(model_name)} {json.dumps(self.key.settings)}\n"
            write_file(self.path / _MODEL_FILE, os.fsencode(description), self.path)
            self._own_file = self.path / f"{uuid.uuid4().hex}{_ENDING}"
        numbers = self.ids.rows.searchsorted(np.array(list(readings), self.ids.rows.dtype))
        lines = b"".join(map(self._line, numbers.tolist(), readings.values()))
        with naming_errors(self._own_file), self._own_file.open("ab") as file:
            if file.tell() > self._own_size:  # a signal interrupted the last call, which is being repeated
                file.truncate(self._own_size)
            file.write(lines)
        self._own_size += len(lines)

    def _line(self, number: int, reading: Reading) -> bytes:
        beginning = to_json({"window_id": self.ids[number], **reading.as_json()}).removesuffix(b"}")
        return beginning + self._checksum(beginning)

    def other_roots(self) -> list[str]:
        """List the folders beside the root that hold readings under the same key."""
        found = self.path.parent.parent.glob(f"*.readings/{self.path.name}")
        return sorted(str(each.parent) for each in found if each != self.path)

    def other_models(self) -> list[str]:
        """Describe the other keys that have readings in the root."""
        folders = [path for path in map(Path, fresh_entries(self.path.parent)) if path != self.path]
        return sorted(filter(None, map(_description, folders)))


def has_readings_of(root: Path, model_name: str) -> bool:
    """Tell, without asking the model which it is, whether a folder may hold its readings."""
    descriptions = list(filter(None, (_description(Path(entry)) for entry in fresh_entries(root))))
    if os.path.exists(model_name):  # a path has many spellings
        return bool(descriptions)
    return any(each.startswith(f"{public_url(model_name)} ") for each in descriptions)


def _description(folder: Path) -> str:
    return os.fsdecode(bytes_if_there(folder / _MODEL_FILE)).strip()

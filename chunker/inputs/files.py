"""Which files to read, in which order and format, and how to open them."""

import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from chunker.config import paths
from chunker.config.schema import Format, Input
from chunker.errors import ConfigError, DataError
from chunker.text import count, listing

MAX_ROW_BYTES = 64 << 20

_FORMATS: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
}
_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}


@dataclass(frozen=True)
class InputFile:
    path: Path
    name: str  # relative to the inputs' common parent, so that moving them changes no output
    format: Format

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(self.path.suffix.lower())

    def open(self) -> BinaryIO:
        if not self.compression:
            return self.path.open("rb", buffering=1 << 20)
        if not self.path.stat().st_size:
            raise OSError("it has no bytes at all")
        return io.BufferedReader(pa.input_stream(self.path.open("rb"), self.compression), 1 << 20)

    @contextmanager
    def named_errors(self) -> Iterator[None]:
        """Turn whatever the libraries say about a damaged file into a message that names it."""
        try:
            yield
        except UnicodeError as error:
            raise DataError(f"{self.path} is not UTF-8 ({error}). Save it again as UTF-8.") from None
        except (OSError, pa.ArrowException) as error:
            if isinstance(error, MemoryError) or getattr(error, "filename", None):
                raise
            raise DataError(
                f"{self.path} cannot be read as {self.format}: {str(error).rstrip('. ')}. "
                "If it is cut or damaged, copy it again; if it has another format, set input.format."
            ) from None

    def too_long(self, place: str) -> DataError:
        return DataError(
            f"{self.path}, {place}: longer than the limit of {MAX_ROW_BYTES >> 20} MiB a row. "
            "Split the document; if the file is one JSON value, set input.format: json."
        )


def find_files(settings: Input, output: Path | None, warn: Callable[[str], None]) -> list[InputFile]:
    found: list[Path] = []
    for pattern in settings.path:
        if output and _inside(paths.fixed_part(pattern), output):
            raise ConfigError(f"output.path: {output} holds the input {pattern}. Choose a folder of its own.")
        for match in paths.matches(pattern):
            # An output below an input folder must not become input on the next run.
            if not (output and _inside(match, output)):
                found += _folder_files(match, settings, output, warn) if match.is_dir() else [match]
    distinct = list(dict.fromkeys(found))
    if not distinct:
        raise ConfigError(f"input.path: no data file in {listing(settings.path)}. Known endings: {' '.join(_FORMATS)}")
    parent = os.path.commonpath([path.parent for path in distinct])
    return [InputFile(path, _storable(os.path.relpath(path, parent)), _format(path, settings)) for path in distinct]


def _inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _storable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _format_by_name(path: Path) -> Format | None:
    plain = path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path
    return _FORMATS.get(plain.suffix.lower())


def _format(path: Path, settings: Input) -> Format:
    if not path.is_file():
        raise ConfigError(f"input.path: {path} is not a regular file. Input is read twice, so save it to one first.")
    if settings.format != "auto":
        return settings.format
    if known := _format_by_name(path):
        return known
    raise ConfigError(
        f"input.format: the name of {path} does not tell its format. Rename it, or set the format: jsonl, parquet, "
        f"json, csv, tsv or arrow. Unpack or export it first unless it is plain or ends in {' '.join(_COMPRESSIONS)}"
    )


def _folder_files(folder: Path, settings: Input, output: Path | None, warn: Callable[[str], None]) -> list[Path]:
    if (folder / "dataset_dict.json").exists():
        splits = sorted(state.parent.name for state in folder.glob("*/state.json"))
        raise ConfigError(f"input.path: {folder} has the splits {listing(splits)}. Name one, or use `splits`.")
    if (folder / "dataset_info.json").exists() and (folder / "state.json").exists():
        return _saved_dataset_files(folder)
    files, passed_over = [], []
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")) or (output and _inside(path, output)):
            continue
        if path.is_dir():
            files += _folder_files(path, settings, output, warn)
        elif settings.format != "auto" or _format_by_name(path):
            files.append(path)
        else:
            passed_over.append(path.name)
    if passed_over:
        warn(f"passed over {count(len(passed_over), 'file')} of unknown format in {folder}: {listing(passed_over)}")
    return files


def _saved_dataset_files(folder: Path) -> list[Path]:
    """The shards that `save_to_disk` lists. Others in the folder are caches left by `.map()`."""
    try:
        files = [
            folder / entry["filename"] for entry in json.loads((folder / "state.json").read_bytes())["_data_files"]
        ]
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{folder / 'state.json'} is damaged. Save the data set again.") from None
    if missing := [path.name for path in files if not path.exists()]:
        raise DataError(f"{folder} lacks {listing(missing)}. Copy or save the data set again.")
    return files

"""An input file: its format, and how to open it."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath
from typing import BinaryIO, Literal, cast
from urllib.parse import unquote

import pyarrow as pa

from chunker.config.schema import Format
from chunker.errors import DataError
from chunker.inputs.files_encodings import UTF_8, encoding_of

MAX_ROW_BYTES = 64 << 20
_CHUNK_BYTES = 4 << 20  # by which an encoding is told

FORMATS: dict[str, Format | Literal["text"]] = {
    ".jsonl": "jsonl",
    ".jsonlines": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".txt": "text",
    ".md": "text",
}
COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_REMEDY = "If it is cut or damaged, copy it again; if it has another format, set input.format."
_PARQUET_CODECS = (".snappy", ".lz4", ".br", ".brotli")


def uncompressed_name(path: PurePath) -> PurePath:
    """pandas' own examples call a file `df.parquet.gzip` for the codec inside it."""
    ending = path.suffix.lower()
    names_codec = ending in _PARQUET_CODECS and path.stem.lower().endswith(".parquet")
    return path.with_suffix("") if names_codec or ending in COMPRESSIONS else path


def receipt_of(path: Path) -> Path:
    """Name the hidden file which says that a command of chunker's wrote this one."""
    return path.with_name(f".{path.name}.chunker")


@dataclass
class FileNotes:
    """What reading a text file found out that its user should be told."""

    encoding: str = UTF_8
    skipped_lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class InputFile:
    """One file of questions or of documents."""

    path: Path
    name: str  # relative to the inputs' common parent, so that moving them changes no output
    format: str
    holds_documents: bool = False
    document_id: str = ""  # if the file is one document

    def __str__(self) -> str:
        return str(self.path)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def role(self) -> str:
        """What the file is to the output, beyond its name and its bytes."""
        if not self.holds_documents:
            return "questions"
        return f"the document {self.document_id}" if self.format == "text" else "documents"

    @property
    def version(self) -> str | None:
        """What a store calls this state of the file. A local file has none, and is told by its checksum."""
        return None

    @property
    def stamp(self) -> str:
        """Changes whenever the file does: an edit can restore the modification time, but not the change time."""
        stat = self.path.stat()
        return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"

    @property
    def counted_in(self) -> str:
        return "row" if self.format in ("parquet", "arrow", "json", "python") else "line"

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePath(self.name).suffix.lower())

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that Hive and Spark write as folders, such as `split=train/`."""
        pairs = (folder.split("=", 1) for folder in self.name.split("/")[:-1] if "=" in folder)
        return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}

    def open(self) -> BinaryIO:
        if not self.compression:
            return self.path.open("rb", buffering=1 << 20)
        if not self.size:
            raise OSError("it has no bytes at all")
        if self.compression == "gzip":
            return io.BufferedReader(cast(io.RawIOBase, gzip.open(self.path)), 1 << 20)
        return io.BufferedReader(pa.input_stream(self.path.open("rb"), self.compression), 1 << 20)

    def open_text(self, encoding: str | None, notes: FileNotes, newline: str | None = None) -> io.TextIOWrapper:
        """Open it in this encoding, or else in the one that it was saved in, and skip a byte order mark."""
        with self.open() as stream:
            notes.encoding = encoding or encoding_of(iter(partial(stream.read, _CHUNK_BYTES), b""))
        return io.TextIOWrapper(
            self.open(), "utf-8-sig" if notes.encoding == UTF_8 else notes.encoding, newline=newline
        )

    @contextmanager
    def named_errors(self, remedy: str = _REMEDY) -> Iterator[None]:
        """Turn whatever the libraries say about a damaged file into a message that names it."""
        try:
            yield
        except UnicodeError as error:
            if self.format not in ("text", "csv", "tsv"):
                raise DataError(f"{self} is not UTF-8 ({error}). Save it again as UTF-8.") from None
            raise DataError(
                f"{self} is damaged, or its encoding is unclear ({error}). Save it again as UTF-8. If all text "
                "files have one encoding, you can name that in input.encoding instead."
            ) from None
        except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
            if isinstance(error, MemoryError) or getattr(error, "filename", None):
                raise
            if "too much memory" in str(error):
                remedy = "It was packed with a window above 128 MiB. Unpack it first, with zstd -d --long=31."
            raise DataError(f"{self} cannot be read as {self.format}: {str(error).rstrip('. ')}. {remedy}") from None

    def place(self, line: int) -> str:
        return str(self) if self.holds_documents and self.format == "text" else f"{self}, {self.counted_in} {line}"

    def too_long(self, place: str) -> DataError:
        return DataError(
            f"{self}, {place}: longer than the limit of {MAX_ROW_BYTES >> 20} MiB a row. "
            "Split the document; if the file is one JSON value, set input.format: json."
        )

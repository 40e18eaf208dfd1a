"""An input file, on disk or behind a URL, and how to open it. A remote one is downloaded only if it must be loaded."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath
from typing import BinaryIO, cast
from urllib.parse import unquote

import pyarrow as pa

from chunker import digests
from chunker.errors import DataError
from chunker.files.globbing import RemoteObject
from chunker.files.remote import transfer_all
from chunker.files.urls import hidden_identity

UTF_8 = "utf-8"
MAX_ROW_BYTES = 64 << 20
TEXT_TOO_LONG = f"its text is longer than the limit of {MAX_ROW_BYTES >> 20} MiB. Split it"
COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_PARQUET_CODECS = (".snappy", ".lz4", ".br", ".brotli")
_GZIP_START = b"\x1f\x8b"
_ENCODING_CHUNK_BYTES = 4 << 20
_LEAST_CHARDET_BYTES = 100  # with fewer, chardet takes UTF-16 for binary data
_REMEDY = "If it is cut or damaged, copy it again; if it has another format, set input.format."


class BadDocumentError(Exception):
    """Why a document's file gives no text, and what to do. The message does not name the file."""


@dataclass
class FileNotes:
    """What loading a file showed, and its user should be told."""

    encoding: str = UTF_8
    skipped_lines: list[str] = field(default_factory=list)
    pages: int = 0
    pages_without_text: list[int] = field(default_factory=list)
    problem: str | None = None  # why a document gives no text
    is_tried_again: bool = False  # by the next run, although the file is unchanged


@dataclass(frozen=True)
class InputFile:
    """One file of questions or of documents."""

    path: Path
    name: str  # relative to the inputs' common parent, so that moving them changes no output
    format: str
    holds_documents: bool = False
    document_id: str | None = None  # if the whole file is one document
    converted: Path | None = None  # a file with its text
    notes: FileNotes | None = None  # from converting it

    def __str__(self) -> str:
        return str(self.path)

    @property
    def size(self) -> int:
        return self._stat().st_size

    def _stat(self) -> os.stat_result:
        try:
            return self.path.stat()
        except FileNotFoundError:  # a document may be a link that leads nowhere
            return self.path.lstat()

    @property
    def is_document(self) -> bool:
        return self.document_id is not None

    @property
    def role(self) -> str:
        """Say what the file is to the output, beyond its name and its bytes."""
        if self.is_document:
            return f"the document {self.document_id}"
        return "documents" if self.holds_documents else "questions"

    @property
    def version(self) -> str | None:
        """Return a store's name for this state of the file. A local file has none, and is told by its checksum."""
        return None

    @property
    def stamp(self) -> str:
        """Return a text that changes with the file. An edit can restore the modification time, but not ctime."""
        stat = self._stat()
        return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"

    @property
    def counted_in(self) -> str:
        return "line" if self.format in ("jsonl", "csv", "tsv", "text") else "row"

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePath(self.name).suffix.lower())

    @property
    def partitions(self) -> dict[str, str | None]:
        """Return the columns that Hive and Spark write as folders, such as `split=train/`."""
        pairs = (folder.split("=", 1) for folder in self.name.split("/")[:-1] if "=" in folder)
        return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}

    def checksum(self) -> str:
        """Hash the file. A document that cannot be opened is only a bad one, and has an empty checksum."""
        try:
            return digests.of_file(self.path)
        except (PermissionError, FileNotFoundError):
            if not self.is_document:
                raise
            return ""

    def open(self) -> BinaryIO:
        if not self.compression:
            return self.path.open("rb", buffering=1 << 20)
        if not self.size:
            raise OSError("it has no bytes at all")
        if self.compression == "gzip":
            return io.BufferedReader(cast(io.RawIOBase, gzip.open(self.path)), 1 << 20)
        return io.BufferedReader(pa.input_stream(self.path.open("rb"), self.compression), 1 << 20)

    def open_text(self, encoding: str | None, notes: FileNotes, newline: str | None = None) -> io.TextIOWrapper:
        """Open the file in this encoding, or else in the one that it was saved in, and skip a byte order mark."""
        with self.open() as stream:
            chunks = iter(partial(stream.read, _ENCODING_CHUNK_BYTES), b"")
            notes.encoding = encoding or encoding_of(chunks)
        codec = "utf-8-sig" if notes.encoding == UTF_8 else notes.encoding
        return io.TextIOWrapper(self.open(), codec, newline=newline)

    @contextmanager
    def named_errors(self, remedy: str = _REMEDY) -> Iterator[None]:
        """Turn whatever the libraries say about a damaged file into a message that names it."""
        try:
            yield
        except UnicodeError as error:
            if self.format not in ("text", "csv", "tsv"):
                raise DataError(f"{self} is not UTF-8 ({error}). Save it again as UTF-8.") from None
            raise DataError(f"{self} {unclear_encoding(error)}.") from None
        except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
            if isinstance(error, MemoryError) or getattr(error, "filename", None):
                raise
            if "too much memory" in str(error):
                remedy = "It was packed with a window above 128 MiB. Unpack it first, with zstd -d --long=31."
            raise DataError(f"{self} cannot be read as {self.format}: {str(error).rstrip('. ')}. {remedy}") from None

    def place(self, line: int) -> str:
        return str(self) if self.is_document else f"{self}, {self.counted_in} {line}"

    def too_long(self, place: str) -> DataError:
        return DataError(
            f"{self}, {place}: longer than the limit of {MAX_ROW_BYTES >> 20} MiB a row. "
            "Split the document; if the file is one JSON value, set input.format: json."
        )


@dataclass(frozen=True, kw_only=True)
class RemoteFile(InputFile):
    """A file behind a URL. Its `path` holds its bytes once `downloaded` has put them there."""

    origin: RemoteObject
    namesakes: int = 0  # earlier files whose URLs differ from its own only in what is hidden

    def __str__(self) -> str:
        return f"{self.origin} (number {self.namesakes + 1} of that name)" if self.namesakes else str(self.origin)

    @property
    def size(self) -> int:
        is_downloaded = self.path != self.origin.path
        return super().size if is_downloaded else self.origin.listed.size or 0

    @property
    def version(self) -> str | None:
        version = self.origin.listed.version
        return version and f"{version} {hidden_identity(self.origin.location.url)}".strip()

    @property
    def compression(self) -> str | None:
        named = super().compression
        if named != "gzip" or not self.origin.location.is_web:
            return named
        # A server may send a .gz file as `Content-Encoding: gzip`, which the client undoes.
        with self.path.open("rb") as file:
            return named if file.read(2) in (_GZIP_START, b"") else None

    @property
    def stamp(self) -> str:
        return f"{self.origin.listed.size} {self.version}"


@dataclass(frozen=True)
class Part:
    """What one worker loads of a file: all of it, some lines of JSONL, or some row groups of Parquet."""

    input: int  # the file's position among the inputs
    file: InputFile
    size: int
    first: int = 1  # the number of its first line or row
    extent: range | None = None  # its bytes or row groups; None for the whole file


def downloaded(files: Sequence[InputFile], folder: Path) -> list[InputFile]:
    """Download the remote files into a folder, and return all files with their paths on disk."""
    local = [replace(f, path=folder / str(at)) if isinstance(f, RemoteFile) else f for at, f in enumerate(files)]
    transfer_all(_download, [file for file in local if isinstance(file, RemoteFile)])
    return local


def _download(file: RemoteFile) -> None:
    location, key, listed = file.origin
    if not location.download(key, file.path):
        raise changed_error(file)
    # A web server may state the size of a file as it is packed. Its client notices a cut download by itself.
    if not location.is_web and listed.size not in (None, file.size):
        raise changed_error(file)


def changed_objects(files: Sequence[InputFile]) -> list[InputFile]:
    """Return the remote files that differ from how they were listed. Without a version, that cannot be known."""
    remote = [file for file in files if isinstance(file, RemoteFile) and file.version]
    listings = {location: location.listing() for location in {file.origin.location for file in remote}}
    return [file for file in remote if listings[file.origin.location].get(file.origin.key) != file.origin.listed]


def changed_error(file: InputFile) -> DataError:
    return DataError(f"{file} changed during the run. Run the same command again once it is at rest.")


def unclear_encoding(error: UnicodeError) -> str:
    return (
        f"is damaged, or its encoding is unclear ({error}). Save it again as UTF-8. If all text files have one "
        "encoding, you can name that in input.encoding instead"
    )


def encoding_of(chunks: Iterable[bytes]) -> str:
    """Name the encoding of a file, going by the first of its chunks that is not plain ASCII."""
    data = next((chunk for chunk in chunks if not chunk.isascii() or b"\0" in chunk), b"")
    fits_utf_8 = _is_mostly_utf_8(data)
    if fits_utf_8 and b"\0" not in data:
        return UTF_8
    import chardet  # slow to import, and most files are UTF-8

    data *= 1 + _LEAST_CHARDET_BYTES // len(data)
    # Among all encodings that it knows, it takes some Windows files for rare ones.
    found = chardet.detect(data, max_bytes=len(data), encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    name = codecs.lookup(found["encoding"] or UTF_8).name
    return UTF_8 if fits_utf_8 and not name.startswith(("utf-16", "utf-32")) else name


def _is_mostly_utf_8(data: bytes) -> bool:
    """Count UTF-8 with a damaged byte as UTF-8, so that it is refused, and not misread as another encoding."""
    text = data.decode(errors="replace")
    if "\ufffd" not in text:
        return True
    faults = text.count("\ufffd") - data.count("\ufffd".encode())
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return beyond_ascii > 2 * faults


def uncompressed_name(path: PurePath) -> PurePath:
    """Drop an ending that names a compression, or the codec inside a file such as `df.parquet.snappy`."""
    ending = path.suffix.lower()
    names_codec = ending in _PARQUET_CODECS and path.stem.lower().endswith(".parquet")
    return path.with_suffix("") if names_codec or ending in COMPRESSIONS else path


def receipt_of(path: Path) -> Path:
    """Name the hidden file which says that a command of chunker's wrote this one."""
    return path.with_name(f".{path.name}.chunker")

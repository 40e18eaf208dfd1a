"""Input behind a URL. It is listed at first, and downloaded only if it must be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from chunker.errors import DataError
from chunker.files.globbing_tree import RemoteObject
from chunker.files.remote_transfers import transfer_all
from chunker.files.urls import hidden_identity
from chunker.inputs.files import InputFile

_GZIP_START = b"\x1f\x8b"


@dataclass(frozen=True, kw_only=True)
class RemoteFile(InputFile):
    """Its `path` holds its bytes once `downloaded` has put them there."""

    origin: RemoteObject
    namesakes: int = 0  # earlier files whose URLs differ from its own only in what is hidden

    def __str__(self) -> str:
        return f"{self.origin} (number {self.namesakes + 1} of that name)" if self.namesakes else str(self.origin)

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path != self.origin.path else self.origin.listed.size or 0

    @property
    def version(self) -> str | None:
        version, hidden = self.origin.listed.version, hidden_identity(self.origin.location.url)
        return version and f"{version} {hidden}".strip()

    @property
    def compression(self) -> str | None:
        """A server may send a .gz file as `Content-Encoding: gzip`, which the client undoes."""
        if (named := super().compression) != "gzip" or not self.origin.location.is_web:
            return named
        with self.path.open("rb") as file:
            return named if file.read(2) in (_GZIP_START, b"") else None

    @property
    def stamp(self) -> str:
        return f"{self.origin.listed.size} {self.version}"


def downloaded(files: Sequence[InputFile], folder: Path) -> list[InputFile]:
    """The same files, all of them readable."""
    local = [replace(f, path=folder / str(at)) if isinstance(f, RemoteFile) else f for at, f in enumerate(files)]
    transfer_all(_download, [file for file in local if isinstance(file, RemoteFile)])
    return local


def _download(file: RemoteFile) -> None:
    location, key, listed = file.origin
    # A web server may state the size of a file as it is packed. Its client notices a cut download by itself.
    if not location.download(key, file.path) or not (location.is_web or listed.size in (None, file.size)):
        raise changed_error(file)


def changed_objects(files: Sequence[InputFile]) -> list[InputFile]:
    """Those that are no longer as they were listed. Of one without a version, that cannot be known."""
    remote = [file for file in files if isinstance(file, RemoteFile) and file.version]
    listings = {location: location.listing() for location in {file.origin.location for file in remote}}
    return [file for file in remote if listings[file.origin.location].get(file.origin.key) != file.origin.listed]


def changed_error(file: InputFile) -> DataError:
    return DataError(f"{file} changed during the run. Run the same command again once it is at rest.")

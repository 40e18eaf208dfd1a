"""The text of a converted document, in a file whose name begins with the document's checksum."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from chunker import digests
from chunker.files.disk import TempFile, bytes_if_there, fresh_entries


class StoredText(NamedTuple):
    """The file's first line has the text's own checksum, so a damaged one is never used, and none needs a sync."""

    path: Path
    encoding: str  # that the document had

    @classmethod
    def find(cls, path: Path) -> "StoredText | None":
        heading, _, text = bytes_if_there(path).partition(b"\n")
        checksum, _, encoding = heading.decode(errors="replace").partition(" ")
        return cls(path, encoding) if checksum == digests.of_bytes(text) else None

    def write(self, text: bytes) -> None:
        temporary = TempFile.inside(self.path.parent)
        with temporary.open() as file:
            file.write(f"{digests.of_bytes(text)} {self.encoding}\n".encode())
            file.write(text)
        temporary.path.replace(self.path)

    def read(self) -> str:
        _, _, text = self.path.read_bytes().partition(b"\n")
        return text.decode()


def remove_other_texts(folder: Path, checksums: Collection[str]) -> None:
    """Delete the texts of all documents but those with these checksums."""
    for entry in fresh_entries(folder):
        if entry.name.partition(".")[0] not in checksums:
            Path(entry).unlink(missing_ok=True)

"""The folder that keeps what converting each document gave, in a file whose name begins with its checksum."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from chunker import digests
from chunker.files.disk import TempFile, bytes_if_there, fresh_entries
from chunker.version import __version__


class Conversion(NamedTuple):
    text: bytes
    encoding: str  # that the document had
    problem: str | None = None


@dataclass(frozen=True)
class TextFolder:
    """A file has a line with its own checksum, a line of JSON, and the text. So a damaged one is never used."""

    path: Path
    converts_anew: bool = False

    def find(self, name: str) -> Conversion | None:
        """Return a text of any version, since labels may refer to it. A problem holds only for its own version."""
        if self.converts_anew:
            return None
        checksum, _, content = bytes_if_there(self.path / name).partition(b"\n")
        if checksum != digests.of_bytes(content).encode():
            return None
        heading, _, text = content.partition(b"\n")
        facts = json.loads(heading)
        if facts["problem"] and facts["version"] != __version__:
            return None
        return Conversion(text, facts["encoding"], facts["problem"])

    def keep(self, name: str, conversion: Conversion) -> None:
        facts = {"encoding": conversion.encoding, "problem": conversion.problem, "version": __version__}
        content = json.dumps(facts).encode() + b"\n" + conversion.text
        with suppress(OSError):  # `status` and `check` must work for a user who cannot write here
            temporary = TempFile.inside(self.path)
            with temporary.open() as file:
                file.write(digests.of_bytes(content).encode() + b"\n" + content)
            temporary.path.replace(self.path / name)

    def remove_all_but(self, checksums: Collection[str]) -> None:
        for entry in fresh_entries(self.path):
            if entry.name.partition(".")[0] not in checksums:
                Path(entry).unlink(missing_ok=True)

"""Finished units wait in the work folder, each with a list of its files, until a commit moves them into the output."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from pydantic import TypeAdapter, ValidationError

from chunker import digests
from chunker.files.disk import FileFacts, TempFile, write_file
from chunker.files.disk_freshness import bytes_if_there, fresh_entries, is_there
from chunker.store import folder as names
from chunker.store.manifest import Manifest, read_manifest
from chunker.store.output import committed, has_size

# The files of a finished unit, by their names in the output.
UnitFiles: TypeAlias = dict[str, FileFacts]
_UNIT_FILES = TypeAdapter(UnitFiles)


@dataclass(frozen=True)
class Workspace:
    """The work folder of an output."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / names.WORK

    def waiting(self, name: str) -> Path:
        return self.path / name.replace("/", "-")

    def write(self, name: str, data: bytes) -> None:
        write_file(self.path / name, data, self.path)

    def accept(self, key: str, files: dict[str, tuple[TempFile, FileFacts]]) -> None:
        """The list of its files comes last, so a unit that has one is whole."""
        for name, (file, _) in files.items():
            file.publish(self.waiting(name))
        self.write(f"{key}.json", _UNIT_FILES.dump_json({name: facts for name, (_, facts) in files.items()}))

    def finished(self, keys: Iterable[str]) -> dict[str, UnitFiles]:
        """Those of the units that are done, in this run or an earlier one."""
        output = committed(self.folder)
        manifest = output.manifest if output else read_manifest(self.folder / names.MANIFEST)
        earlier = _units_in(manifest) if isinstance(manifest, Manifest) else {}
        found = {key: self._accepted(key) or earlier.get(key) for key in keys}
        return {key: files for key, files in found.items() if files and self._is_whole(files)}

    def _accepted(self, key: str) -> UnitFiles:
        try:
            return _UNIT_FILES.validate_json(bytes_if_there(self.path / f"{key}.json"))
        except ValidationError:
            return {}

    def _is_whole(self, files: UnitFiles) -> bool:
        return all(has_size(self.locate(name), facts) for name, facts in files.items())

    def locate(self, name: str) -> Path:
        return self.waiting(name) if is_there(self.waiting(name)) else self.folder / name

    def corrupt(self, files: dict[str, FileFacts]) -> list[str]:
        """List those of these files, committed or waiting, whose checksums are wrong."""

        def checksum(name: str) -> str:
            try:
                return digests.of_file(self.locate(name))
            except FileNotFoundError:  # a commit has just moved it; one that is missing is not kept anyway
                return files[name].checksum

        checksums = digests.of_each(checksum, list(files))
        return [name for name, found in zip(files, checksums, strict=True) if found != files[name].checksum]

    def discard_except(self, wanted: set[str]) -> None:
        """Free the disk of temporary files, and of units that no plan wants. Only for a run that is alone."""
        for path in map(Path, fresh_entries(self.path)):
            if path.is_file() and path.stem.rpartition("-")[2] not in wanted:
                path.unlink()


def _units_in(manifest: Manifest) -> dict[str, UnitFiles]:
    own = {u.key: (names.shard_name(u.key, manifest.layout), names.samples_name(u.key)) for u in manifest.units}
    return {key: {name: manifest.files[name] for name in both} for key, both in own.items()}

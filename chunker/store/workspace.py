"""Finished units wait in the work folder, each with its result, until a commit moves them into the output."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from chunker import digests
from chunker.freshness import fresh_entries, is_there
from chunker.store import folder as names
from chunker.store.manifest import FileFacts, Manifest, as_json, read_manifest
from chunker.store.output import committed, has_size
from chunker.store.writing import TempFile, write_file


class UnitResult(BaseModel, frozen=True):
    """The files of a finished unit."""

    key: str
    files: dict[str, FileFacts]  # by their names in the output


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

    def accept(self, result: UnitResult, files: dict[str, TempFile]) -> None:
        """The result comes last, so a unit that has one is whole."""
        for name, file in files.items():
            file.publish(self.waiting(name))
        self.write(f"{result.key}.json", as_json(result))

    def results(self, keys: Iterable[str]) -> dict[str, UnitResult]:
        """Those of the units that are done, in this run or an earlier one."""
        output = committed(self.folder)
        manifest = output.manifest if output else read_manifest(self.folder / names.MANIFEST)
        earlier = _results_in(manifest) if isinstance(manifest, Manifest) else {}
        found = (self._result(key) or earlier.get(key) for key in keys)
        return {result.key: result for result in found if result and self._is_whole(result)}

    def _result(self, key: str) -> UnitResult | None:
        try:
            return UnitResult.model_validate(json.loads((self.path / f"{key}.json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def _is_whole(self, result: UnitResult) -> bool:
        return all(has_size(self.locate(name), facts) for name, facts in result.files.items())

    def locate(self, name: str) -> Path:
        return self.waiting(name) if is_there(self.waiting(name)) else self.folder / name

    def discard_corrupt(self) -> None:
        """Delete the files, committed or waiting, whose checksums are wrong, so that they are built again."""
        output = committed(self.folder)
        files = dict(output.manifest.files) if output and output.fixed_folder == self.folder else {}
        for result in filter(None, (self._result(path.stem) for path in self.path.glob("*.json"))):
            files |= result.files
        for name, facts in files.items():
            if is_there(path := self.locate(name)) and digests.of_file(path) != facts.checksum:
                path.unlink()

    def discard_except(self, wanted: set[str]) -> None:
        """Free the disk of temporary files, and of units that no plan wants. Only for a run that is alone."""
        for path in map(Path, fresh_entries(self.path)):
            if path.is_file() and path.stem.rpartition("-")[2] not in wanted:
                path.unlink()


def _results_in(manifest: Manifest) -> dict[str, UnitResult]:
    return {
        unit.key: UnitResult(
            key=unit.key,
            files={
                name: manifest.files[name]
                for name in (names.shard_name(unit.key, manifest.layout), names.samples_name(unit.key))
            },
        )
        for unit in manifest.units
    }

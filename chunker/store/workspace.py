"""Finished units wait in the work folder, each with a receipt, until a commit moves them into the output."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from chunker.store import folder as names
from chunker.store.manifest import FileFacts, Manifest, as_json, read_manifest
from chunker.store.output import committed, has_size
from chunker.store.writing import TempFile, write_file
from chunker.windows.counts import Counts


class Receipt(BaseModel, frozen=True):
    key: str
    counts: Counts
    files: dict[str, FileFacts]  # by their names in the output


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / names.WORK

    def waiting(self, name: str) -> Path:
        return self.path / name.replace("/", "-")

    def write(self, name: str, data: bytes) -> None:
        write_file(self.path / name, data, self.path)

    def accept(self, receipt: Receipt, drafts: dict[str, TempFile]) -> None:
        """The receipt comes last, so a unit that has one is whole."""
        for name, draft in drafts.items():
            draft.publish(self.waiting(name))
        self.write(f"{receipt.key}.json", as_json(receipt))

    def receipts(self, keys: Iterable[str]) -> dict[str, Receipt]:
        """Those of the units that are done, in this run or an earlier one."""
        output = committed(self.folder)
        manifest = output.manifest if output else read_manifest(self.folder / names.MANIFEST)
        earlier = _receipts_in(manifest) if isinstance(manifest, Manifest) else {}
        found = (self._receipt(key) or earlier.get(key) for key in keys)
        return {receipt.key: receipt for receipt in found if receipt and self._is_whole(receipt)}

    def _receipt(self, key: str) -> Receipt | None:
        try:
            return Receipt.model_validate(json.loads((self.path / f"{key}.json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def _is_whole(self, receipt: Receipt) -> bool:
        return all(has_size(self.locate(name), facts) for name, facts in receipt.files.items())

    def locate(self, name: str) -> Path:
        return self.waiting(name) if self.waiting(name).exists() else self.folder / name

    def discard_except(self, wanted: set[str]) -> None:
        """Free the disk of drafts, and of units that no plan wants. Only for a run that is alone."""
        for path in self.path.iterdir() if self.path.is_dir() else ():
            if path.is_file() and path.stem.rpartition("-")[2] not in wanted:
                path.unlink()


def _receipts_in(manifest: Manifest) -> dict[str, Receipt]:
    return {
        unit.key: Receipt(
            key=unit.key,
            counts=unit.counts,
            files={name: manifest.files[name] for name in (names.shard_name(unit.key), names.samples_name(unit.key))},
        )
        for unit in manifest.units
    }

"""manifest.json: what an output is made of. Nothing in it depends on a clock, a host or a folder."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from chunker import digests
from chunker.config.schema import Config
from chunker.encoding.spec import TokenizerSpec
from chunker.errors import OutputError
from chunker.windows.counts import Counts

FORMAT_VERSION = 1


class FileFacts(BaseModel, frozen=True):
    size: int
    checksum: str

    @classmethod
    def of(cls, data: bytes) -> "FileFacts":
        return cls(size=len(data), checksum=digests.of_bytes(data))


class InputFacts(FileFacts, frozen=True):
    name: str


class TokenizerFacts(TokenizerSpec, frozen=True):
    name: str | None  # the Hub id; a local tokenizer is known by its fingerprint alone
    revision: str | None
    fingerprint: str


class UnitFacts(BaseModel, frozen=True):
    key: str
    input: int  # a position in `inputs`
    first_sample: int
    counts: Counts


class BuildSettings(BaseModel, frozen=True):
    """All that shapes the result, apart from the input."""

    settings: dict[str, Any]
    tokenizer: str
    versions: dict[str, str]

    @property
    def config(self) -> Config:
        try:
            return Config.model_validate(self.settings)
        except ValidationError:
            raise OutputError(
                f"this output has settings that only chunker {self.versions['chunker']} knows. Upgrade chunker."
            ) from None


class Manifest(BaseModel, frozen=True):
    format_version: int
    fingerprint: str  # of everything else here; state.json repeats it
    settings: dict[str, Any]
    versions: dict[str, str]
    tokenizer: TokenizerFacts
    labelled: bool
    counts: Counts
    repeated_ids: int
    inputs: list[InputFacts]
    units: list[UnitFacts]
    files: dict[str, FileFacts]

    @property
    def build_settings(self) -> BuildSettings:
        return BuildSettings(settings=self.settings, tokenizer=self.tokenizer.fingerprint, versions=self.versions)

    @property
    def size(self) -> int:
        return sum(facts.size for facts in self.files.values())


class SplitsManifest(BaseModel, frozen=True):
    """At the top of an output with splits, each of which has a manifest of its own."""

    format_version: int
    splits: list[str]


def shaping_settings(config: Config) -> dict[str, Any]:
    return config.model_dump(
        mode="json",
        include={"input", "tokenizer", "windows", "labels", "output"},
        exclude={"input": {"path"}, "tokenizer": {"name", "revision"}, "output": {"path"}},
    )


def as_json(value: BaseModel | dict[str, Any]) -> bytes:
    plain = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
    return json.dumps(plain, indent=1).encode() + b"\n"


def read_versioned(path: Path) -> dict[str, Any] | None:
    """A JSON file of ours. None if there is no such file, or if it is damaged or someone else's."""
    try:
        plain: dict[str, Any] = json.loads(path.read_bytes())
        if plain["format_version"] <= FORMAT_VERSION:
            return plain
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    raise OutputError(
        f"{path.parent} has format version {plain['format_version']}, and this chunker reads up to {FORMAT_VERSION}. "
        "Upgrade chunker."
    )


def read_manifest(path: Path) -> Manifest | SplitsManifest | None:
    plain = read_versioned(path) or {}
    try:
        return SplitsManifest.model_validate(plain) if "splits" in plain else Manifest.model_validate(plain)
    except ValidationError:
        return None

"""manifest.json: what an output is made of. Nothing in it depends on a clock, a host or a folder."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from chunker.config.resolved import dotted
from chunker.config.schema import Config
from chunker.errors import OutputError
from chunker.files.disk import FileFacts, bytes_if_there
from chunker.inputs.files import UTF_8
from chunker.tokens.spec import TokenizerSpec
from chunker.windows.counts import Counts
from chunker.windows.setup import OUTPUT_VERSION

# Nothing in a compact shard depends on these, so they may be overridden when it is opened. The exception is
# whether `labels.answers` is `all`.
READ_TIME_KEYS = ("windows.", "labels.negatives", "labels.partial", "labels.seed", "labels.answers", "input.on_bad_row")


class InputFacts(FileFacts, frozen=True):
    name: str
    role: str = "questions"
    version: str | None = None  # the store's own, for a URL
    encoding: str = UTF_8
    skipped_lines: list[str] = Field(default_factory=list)  # the headings and comments in a list of questions
    pages: int = 0
    pages_without_text: list[int] = Field(default_factory=list)
    problem: str | None = None  # why a document gives no text
    is_tried_again: bool = False  # since the problem may have been the machine's


class TokenizerFacts(TokenizerSpec, frozen=True):
    name: str | None  # the Hub id; a local tokenizer is known by its fingerprint alone
    revision: str | None
    fingerprint: str
    new_tokens: int = 0  # those of `special_tokens` that the vocabulary did not have


class UnitFacts(BaseModel, frozen=True):
    key: str
    input: int  # a position in `inputs`
    first_sample: int
    counts: Counts


class BuildSettings(BaseModel, frozen=True):
    """All that shapes the result, apart from the input."""

    settings: dict[str, Any]
    share: tuple[float, float] | None
    tokenizer: str
    versions: dict[str, str]

    def of_units(self) -> list[Any]:
        """List all that shapes a unit's files. What is left out here is judged or applied at the commit."""
        later: tuple[str, ...] = ("input.on_bad_row", "input.seed")
        if self.settings["output"]["layout"] == "compact":
            later += (*READ_TIME_KEYS, "output.token_type_ids")
        shaping = {key: value for key, value in dotted(self.settings).items() if not key.startswith(later)}
        if self.settings["labels"]["answers"] == "all":
            shaping["labels.answers"] = "all"
        return [OUTPUT_VERSION, shaping, self.tokenizer, self.versions]

    @property
    def config(self) -> Config:
        try:
            return Config.model_validate(self.settings)
        except ValidationError:
            raise OutputError(
                f"this output has settings that only chunker {self.versions['chunker']} knows. Upgrade chunker."
            ) from None


class Manifest(BaseModel, frozen=True):
    """The manifest of one split, or of an output without splits."""

    format_version: int
    fingerprint: str  # of everything else here; state.json repeats it
    settings: dict[str, Any]
    share: tuple[float, float] | None = None
    versions: dict[str, str]
    tokenizer: TokenizerFacts
    labelled: bool
    counts: Counts
    repeated_ids: int
    unasked_documents: int = 0
    inputs: list[InputFacts]
    units: list[UnitFacts]
    files: dict[str, FileFacts]

    @property
    def build_settings(self) -> BuildSettings:
        tokenizer = self.tokenizer.fingerprint
        return BuildSettings(settings=self.settings, share=self.share, tokenizer=tokenizer, versions=self.versions)

    @property
    def layout(self) -> str:
        return str(self.settings["output"]["layout"])

    @property
    def size(self) -> int:
        return sum(facts.size for facts in self.files.values())


class SplitsManifest(BaseModel, frozen=True):
    """The manifest at the top of an output with splits, each of which has one of its own."""

    format_version: int
    splits: list[str]
    fingerprints: dict[str, str] = {}  # of the splits that belong together


def shaping_settings(config: Config) -> dict[str, Any]:
    """Return the settings that a manifest stores: those that shape the output, without any path."""
    return config.explicit().model_dump(
        mode="json",
        include={"input", "tokenizer", "windows", "labels", "output"},
        exclude={
            "input": {"path": True, "documents": {"path"}},
            "tokenizer": {"name", "revision", "chat_template"},
            "output": {"path"},
        },
    )


def as_json(value: BaseModel | dict[str, Any]) -> bytes:
    plain = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
    return json.dumps(plain, indent=1).encode() + b"\n"


def parse_versioned(data: bytes | None, newest: int, place: object) -> dict[str, Any]:
    """Parse a JSON file of ours, and refuse a newer one. Return {} if it is missing, damaged or someone else's."""
    try:
        plain: dict[str, Any] = json.loads(data or b"")
        if plain["format_version"] <= newest:
            return plain
    except (ValueError, KeyError, TypeError):
        return {}
    raise OutputError(
        f"{place} has format version {plain['format_version']}, and this chunker reads up to {newest}. Upgrade chunker."
    )


def parse_manifest(data: bytes | None, place: object) -> Manifest | SplitsManifest | None:
    """Parse a manifest of any format so far. Return None if it is missing, damaged or someone else's."""
    plain = parse_versioned(data, OUTPUT_VERSION, place)
    try:
        if "splits" in plain:
            return SplitsManifest.model_validate(plain)
        if plain.get("format_version") != OUTPUT_VERSION:  # it lacks the later keys, which all have defaults
            plain["settings"] = shaping_settings(Config.model_validate(plain.get("settings")))
        return Manifest.model_validate(plain)
    except ValidationError:
        return None


def read_manifest(path: Path) -> Manifest | SplitsManifest | None:
    return parse_manifest(bytes_if_there(path), path.parent)


def value_in(data: bytes | None, key: str) -> Any:
    """Return one value of a JSON file, or None if the file is missing, damaged or someone else's."""
    try:
        return json.loads(data or b"")[key]
    except (ValueError, KeyError, TypeError):
        return None

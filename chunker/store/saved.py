"""The two files of a saved `Chunker`, which may lie beside a checkpoint."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from chunker.config.schema import Config, Labels, TargetName, WindowSettings
from chunker.errors import OutputError
from chunker.store.learned import with_checksum
from chunker.store.manifest import parse_versioned
from chunker.tokens.spec import TokenizerSpec
from chunker.windows.ranker import Ranker
from chunker.windows.setup import Setup

SAVED_VERSION = 5
# Names of their own, so that a checkpoint's config and tokenizer stay as they are.
SETTINGS_FILE = "chunker.json"
TOKENIZER_FILE = "chunker-tokenizer.json"


class SavedSettings(BaseModel, frozen=True, extra="forbid"):
    """What is saved. Any change here, or to the types in it, needs a new version."""

    format_version: int = SAVED_VERSION
    windows: WindowSettings
    match_special_text: bool
    tokenizer: TokenizerSpec
    writes_answers: bool = False  # as a chat model does too, whose tokenizer has `end_ids`
    max_target_tokens: int | None = None
    quotes_all: bool = False  # the other values of `labels.answers` shape only the labels
    output_version: int = 5  # the format whose rules cut its windows; 5 for those that were saved without this key
    ranker: Ranker | None = None

    @classmethod
    def of(cls, setup: Setup) -> "SavedSettings":
        config = setup.config
        return cls(
            windows=with_checksum(config, setup.ranker).explicit().windows,
            match_special_text=config.tokenizer.match_special_text,
            tokenizer=TokenizerSpec(**{name: getattr(setup.spec, name) for name in TokenizerSpec.model_fields}),
            writes_answers=config.labels.target != "span",
            max_target_tokens=config.max_target_tokens,
            quotes_all=config.labels.quotes_all,
            output_version=setup.format_version,
            ranker=setup.ranker,
        )

    @classmethod
    def read(cls, path: Path) -> "SavedSettings":
        plain = parse_versioned(path.read_bytes(), SAVED_VERSION, path.parent)
        try:
            return cls.model_validate(plain | {"format_version": SAVED_VERSION})
        except ValidationError:
            raise damaged_chunker(path.parent) from None

    @property
    def config(self) -> Config:
        target: TargetName = "text" if self.writes_answers else "span"
        if self.tokenizer.end_ids:
            target = "chat"
        labels = Labels(
            target=target, max_target_tokens=self.max_target_tokens, answers="all" if self.quotes_all else "first"
        )
        return Config(windows=self.windows, labels=labels)


def damaged_chunker(folder: Path) -> OutputError:
    return OutputError(f"the Chunker in {folder} is damaged or too new. Save it again, or upgrade.")


def window_shape(config: Config) -> dict[str, Any]:
    """Return the window settings that a model gets used to. Those that only choose among the windows are left out."""
    settings = config.explicit().windows
    return settings.model_dump(exclude={"top_k", "ranker", "max_windows"}) | {"stride": settings.overlap}

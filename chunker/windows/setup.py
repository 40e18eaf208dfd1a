"""What windows are made with."""

from collections.abc import Callable
from typing import NamedTuple

from chunker.config.schema import Config
from chunker.tokens.encoder import Tokens
from chunker.tokens.spec import TokenizerSpec
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.ranker import Ranker
from chunker.windows.targets import Target, target_of

# Any change to a manifest, to a unit's files, or to the rules for sentences and ranks needs a new version.
OUTPUT_VERSION = 6


class Setup(NamedTuple):
    config: Config
    spec: TokenizerSpec
    tokenizer: Callable[[], Tokenizer]  # slow to load, and seldom needed
    labelled: bool
    format_version: int = OUTPUT_VERSION  # the format whose rules cut and rank the windows
    ranker: Ranker | None = None  # the content of `windows.ranker`

    @property
    def target(self) -> Target:
        return target_of(self.config, self.labelled)

    def encode_context(self, text: str) -> Tokens:
        """Tokenize a context as the run did, for an output that has no offsets."""
        return self.tokenizer().encode(self.target.to_encode([text.encode()]))

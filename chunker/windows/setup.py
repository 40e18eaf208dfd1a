"""What windows are made with."""

from collections.abc import Callable
from typing import NamedTuple

from chunker.config.schema import Config
from chunker.encoding.encoder import Tokens
from chunker.encoding.spec import TokenizerSpec
from chunker.encoding.tokenizer import Tokenizer
from chunker.windows.targets import target_of


class Setup(NamedTuple):
    config: Config
    spec: TokenizerSpec
    tokenizer: Callable[[], Tokenizer]  # slow to load, and seldom needed
    labelled: bool

    def encode_context(self, text: str) -> Tokens:
        """As a run did, for an output that has no offsets."""
        return self.tokenizer().encode(target_of(self.config).to_encode([text.encode()]))

"""What windows are made with."""

from collections.abc import Callable
from typing import NamedTuple

from chunker.config.schema import Config
from chunker.encoding.spec import TokenizerSpec
from chunker.encoding.tokenizer import Tokenizer


class Setup(NamedTuple):
    config: Config
    spec: TokenizerSpec
    tokenizer: Callable[[], Tokenizer]  # slow to load, and seldom needed
    labelled: bool

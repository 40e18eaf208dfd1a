"""What a model learns to give for a window. All that differs by `labels.target` before a model is called is here."""

from chunker.config.schema import Config
from chunker.tokens.files import TokenizerFiles
from chunker.tokens.spec import make_spec
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.targets_base import Target
from chunker.windows.targets_chat import ChatTarget
from chunker.windows.targets_span import SpanTarget
from chunker.windows.targets_text import TextTarget

_TARGETS: dict[str, type[Target]] = {"span": SpanTarget, "text": TextTarget, "chat": ChatTarget}
LABEL_PADDING = {name: rule for target in _TARGETS.values() for name, rule in target.padding.items()}
# Besides the tokenizer's files and settings, these shape what `Target.complete` gives.
SHAPING_KEYS = {
    "windows": {"question_first", "template", "system"},
    "labels": {"target", "no_answer_text", "max_target_tokens"},
}


def target_of(config: Config, labelled: bool = True) -> Target:
    return _TARGETS[config.labels.target](config, labelled)


def load_tokenizer(files: TokenizerFiles, config: Config) -> Tokenizer:
    """With the config's added tokens, and with what its target needs to know."""
    backend = files.backend(config.tokenizer.match_special_text)
    size = backend.vocab_size()
    backend.add_matched(config.tokenizer.special_tokens.tokens())
    spec = target_of(config).complete(make_spec(backend, files.hints, config), backend)
    return Tokenizer(backend, spec, new_tokens=backend.vocab_size() - size)

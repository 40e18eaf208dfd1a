"""One split's config, with its input files and its tokenizer found."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from chunker.config.resolved import ResolvedConfig
from chunker.config.schema import Config
from chunker.errors import ConfigError, raise_mistakes, warn
from chunker.inputs.files import InputFile
from chunker.inputs.formats.python_rows import PythonRows
from chunker.inputs.listing import find_files
from chunker.store.commit import Workspace
from chunker.store.folder import refresh
from chunker.store.learned import read_ranker, with_checksum
from chunker.store.manifest import BuildSettings, InputFacts, shaping_settings
from chunker.tokens.backend import library_version
from chunker.tokens.files import TokenizerFiles, find_tokenizer
from chunker.tokens.spec import TokenizerSpec
from chunker.tokens.tokenizer import Tokenizer, tokenizer_warnings
from chunker.version import __version__
from chunker.windows.ranker import Ranker
from chunker.windows.setup import Setup
from chunker.windows.targets import load_tokenizer, spec_settings

_TOKENIZER_KEYS: dict[str, Any] = {"tokenizer": True, "output": {"token_type_ids"}}


@dataclass(frozen=True)
class SplitJob:
    """What is needed to build one split."""

    name: str
    config: Config
    share: tuple[float, float] | None
    folder: Path
    files: list[InputFile]
    tokenizer_files: TokenizerFiles
    load_tokenizer: Callable[[], Tokenizer]  # slow the first time, and not needed when there is no work
    ranker: Ranker | None

    @cached_property
    def build_settings(self) -> BuildSettings:
        versions = {"chunker": __version__, "tokenizers": library_version()}
        settings = shaping_settings(with_checksum(self.config, self.ranker))
        tokenizer = self.tokenizer_files.fingerprint
        return BuildSettings(settings=settings, share=self.share, tokenizer=tokenizer, versions=versions)

    @property
    def tokenizer_origin(self) -> dict[str, Any]:
        """Return the tokenizer's name and revision, which the manifest tells but which shape no unit."""
        return {"name": self.tokenizer_files.hub_id, "revision": self.config.tokenizer.revision}

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.folder)

    @property
    def bytes_per_token(self) -> float:
        """Return what a token of a stored window takes on disk."""
        return (
            4  # its id
            + (5 if self.config.is_chat else 0)  # labels and attention_mask
            + (1 if self.load_tokenizer().spec.token_type_ids else 0)
            + (1 if self.config.windows.global_attention != "none" else 0)
            + (8.125 if self.config.output.offsets else 0)
        )

    def setup(self, labelled: bool) -> Setup:
        return Setup(self.config, self.load_tokenizer().spec, self.load_tokenizer, labelled, ranker=self.ranker)

    def warn(self, *messages: str) -> None:
        warn(*map(self.about, messages))

    def warn_of_tokenizer(self, spec: TokenizerSpec) -> None:
        warn(*tokenizer_warnings(self.tokenizer_files.length_limit, spec, self.config))

    def has_files(self, inputs: list[InputFacts]) -> bool:
        """Tell whether these are its files, whatever they hold."""
        return [(facts.name, facts.role) for facts in inputs] == [(file.name, file.role) for file in self.files]

    def about(self, message: str) -> str:
        """Put the split's name before a message."""
        return f"{self.name}: {message}" if self.name else message


def open_jobs(resolved: ResolvedConfig, data: Any = None) -> list[SplitJob]:
    """Find each split's files and tokenizer. `data` stands in for the top-level `input.path`."""
    refresh(resolved.output)
    rows = PythonRows(data=data)
    # Splits that use the same tokenizer share one copy of it.
    tokenizers: dict[tuple[str | None, ...], TokenizerFiles] = {}
    loaders: dict[object, Callable[[], Tokenizer]] = {}
    jobs = []
    mistakes = []
    for name, config in resolved.splits.items():
        files: list[InputFile] = [] if config.input.path else [rows]
        try:
            files += find_files(config.input, resolved.output)
        except ConfigError as error:
            mistakes.append(str(error))
        source = (config.tokenizer.name, config.tokenizer.revision, config.tokenizer.chat_template)
        try:
            ranker = read_ranker(config.windows.ranker)
            tokenizer = tokenizers.get(source) or find_tokenizer(config.tokenizer)
        except ConfigError as error:
            mistakes.append(str(error))
            continue
        tokenizers[source] = tokenizer
        settings = config.model_dump_json(include=_TOKENIZER_KEYS), spec_settings(config)
        loader = loaders.setdefault(settings, cache(partial(load_tokenizer, tokenizer, config)))
        share = resolved.shares.get(name)
        jobs.append(SplitJob(name, config, share, resolved.output / name, files, tokenizer, loader, ranker))
    raise_mistakes(mistakes)
    if len(jobs) > 1 and all(job.config.labels.negatives < 1 for job in jobs):
        warn("labels.negatives drops windows from every split, which skews evaluation. Set it per split")
    return jobs

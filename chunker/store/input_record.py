"""Where an output's local input lies and how it looked, so that nobody gets answers to text that has since changed.

A manifest is the same on every machine, so this is a hidden file beside it. For an output at a URL it is in the cache.
"""

import json
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from chunker import digests
from chunker.config.schema import Input
from chunker.errors import ChunkerError, ChunkerWarning, OutputError, warn
from chunker.files import globbing, urls
from chunker.files.disk import bytes_if_there, write_file
from chunker.inputs.files import InputFile
from chunker.inputs.listing import find_files
from chunker.store.folder import INPUT_RECORD, WORK
from chunker.store.manifest import InputFacts
from chunker.store.output import Output
from chunker.text import comma_list


@dataclass(frozen=True)
class InputState:
    """The content of `.chunker.input`."""

    output: str  # the folder or URL, as the run knew it
    questions: list[str]  # the local patterns of the latest run, even of one that failed
    documents: list[str]
    format: str
    pairing: str | None
    files: dict[str, tuple[str, str]]  # the stamp and checksum of each that the output was made from, by its path
    content: str  # a digest of all input, which shows if the output has been replaced since
    one_per_file: bool = False

    @classmethod
    def of(cls, output: str, settings: Input, files: dict[str, tuple[str, str]], content: str) -> "InputState":
        questions = _local(settings.path)
        documents = _local(settings.documents.path) if settings.documents else []
        one_per_file = bool(settings.documents and settings.documents.one_per_file)
        return cls(output, questions, documents, settings.format, settings.pairing, files, content, one_per_file)

    @classmethod
    def read(cls, output: str) -> "InputState | None":
        try:
            record = cls(**json.loads(bytes_if_there(_record_path(output))))
        except (ValueError, TypeError):
            return None
        if urls.is_url(output) or record.output == output:
            return record
        moved = record._moved_along(output)
        return moved if moved.is_here() else record

    def write(self) -> None:
        path = _record_path(self.output)
        data = json.dumps(asdict(self)).encode()
        if bytes_if_there(path) == data:
            return
        try:
            write_file(path, data, path.parent / WORK)
        except PermissionError:
            if not urls.is_url(self.output):
                raise
            warn(f"{path.parent} is closed to you, so a change of the input will go unnoticed. Set CHUNKER_CACHE")

    def _moved_along(self, output: str) -> "InputState":
        """Return the record as it would be if the input was moved or copied together with the output."""

        def moved(path: str) -> str:
            return os.path.normpath(os.path.join(output, os.path.relpath(path, self.output)))

        questions = list(map(moved, self.questions))
        documents = list(map(moved, self.documents))
        files = {moved(path): facts for path, facts in self.files.items()}
        return replace(self, output=output, questions=questions, documents=documents, files=files)

    def is_here(self) -> bool:
        """Tell whether any of the input is on this machine."""
        return any(map(os.path.exists, self.files)) or any(map(globbing.matches, self.questions + self.documents))

    def changes(self) -> Iterator[str]:
        """Describe each difference between the input and this record of it."""
        try:
            found = {str(file.path): file for file in self._find_files()}
        except ChunkerError as error:
            yield from (f"{path} is gone" for path in self.files if not os.path.exists(path))
            yield f"a run would stop at {str(error).rstrip('.')}"
            return
        for path, (stamp, checksum) in self.files.items():
            if path not in found:
                yield f"{path} is gone"
            elif found[path].stamp != stamp and found[path].checksum() != checksum:
                yield f"{path} has changed"
        yield from (f"{path} is new" for path in found if path not in self.files)

    def _find_files(self) -> list[InputFile]:
        documents = None
        if self.pairing:
            documents = {"path": self.documents, "pairing": self.pairing, "one_per_file": self.one_per_file}
        settings = Input.model_validate({"path": self.questions, "format": self.format, "documents": documents})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ChunkerWarning)  # the run has said which files it passed over
            return find_files(settings)


def record_search(output: str, settings: Input) -> None:
    """Note where a run looks for its input. If the run then fails, the earlier output no longer counts as current."""
    if earlier := InputState.read(output):
        InputState.of(output, settings, earlier.files, earlier.content).write()


def record_files(
    output: str, settings: Input, files: Sequence[InputFile], stamps: Sequence[str], inputs: Sequence[InputFacts]
) -> None:
    """Note the files that an output was made from. Their `stamps` are from before they were read."""
    local = {}
    for file, stamp, facts in zip(files, stamps, inputs, strict=True):
        if type(file) is InputFile:  # its subclasses are not on this disk
            local[str(file.path)] = (stamp, facts.checksum)
    if local or InputState.read(output):
        InputState.of(output, settings, local, _content(inputs)).write()


def input_state_of(output: Output) -> InputState | None:
    return InputState.read(output.url or os.path.abspath(output.folder))


def check_input_unchanged(output: Output) -> None:
    record = input_state_of(output)
    if not (record and record.is_here()):
        return
    changes = list(record.changes())
    if not changes and record.content != _content(output.manifest.inputs):
        changes = ["it was made from other versions of these files, on another machine or by a run that was stopped"]
    if changes:
        raise OutputError(
            f"{output} does not match its input: {comma_list(changes, 3)}. Run `chunker run` with its config, or pass "
            "--stale-ok to go on with the text as it was."
        )


def _content(inputs: Sequence[InputFacts]) -> str:
    return digests.of_values([facts.checksum for facts in inputs])


def _local(patterns: list[str]) -> list[str]:
    return [pattern for pattern in patterns if not urls.is_url(pattern)]


def _record_path(output: str) -> Path:
    folder = urls.cache_folder("inputs", output) if urls.is_url(output) else Path(output)
    return folder / INPUT_RECORD

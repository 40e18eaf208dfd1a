"""The one pass over the input, which workers share by parts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from chunker import digests
from chunker.arrays import Array
from chunker.build.split_job import SplitJob
from chunker.config.resolved import ResolvedConfig
from chunker.config.schema import Input
from chunker.errors import ConfigError
from chunker.files.disk import make_folder
from chunker.inputs.blocks import ROW_FACTS, BlockParser, Spool, write_block
from chunker.inputs.columns import FoundColumns
from chunker.inputs.conversion import converted, needs_conversion
from chunker.inputs.files import FileNotes, InputFile, Part, downloaded
from chunker.inputs.formats import PART_BYTES, parts_of
from chunker.inputs.rows import Roles
from chunker.inputs.text_folder import TextFolder
from chunker.reporter import Reporter
from chunker.store.folder import TEXTS
from chunker.store.manifest import InputFacts
from chunker.workers import map_all

_MOST_FILES_AT_ONCE = 256


@dataclass(frozen=True)
class Scan:
    """What an input holds. The rows of questions come before those of documents."""

    facts: Array  # ROW_FACTS
    question_rows: int
    questions: FoundColumns
    documents: FoundColumns
    inputs: list[InputFacts]
    stamps: list[str]  # of the files, before they were scanned
    spool: Spool


class _ScannedParts(NamedTuple):
    """What one worker found in some parts. The dicts are by a file's position among the inputs."""

    first_input: int
    blocks: list[tuple[str, Array]]  # each block's name and its ROW_FACTS
    columns: FoundColumns
    checksums: dict[int, str]
    notes: dict[int, FileNotes]


def texts_of(resolved: ResolvedConfig, converts_anew: bool = False) -> TextFolder:
    """Return the folder that keeps the texts of a config's converted documents."""
    return TextFolder(Path(resolved.run.texts_dir or resolved.output / TEXTS), converts_anew)


@dataclass
class Scanner:
    """The scans of a config's splits, one for those with the same input. Without a folder, no block is kept."""

    folder: Path | None
    texts: TextFolder
    workers: int
    reporter: Reporter
    _scans: dict[object, Scan] = field(default_factory=dict)
    _has_used_iterator: bool = False

    def scan(self, job: SplitJob) -> Scan:
        settings = job.config.input
        key = (*map(str, job.files), settings.model_dump_json(exclude={"on_bad_row", "offset_unit", "no_answer"}))
        if key in self._scans:
            return self._scans[key]
        if any(isinstance(getattr(file, "data", None), Iterator) for file in job.files):
            if self._has_used_iterator:
                raise ConfigError(
                    job.about("an iterator can be read once, so its splits cannot differ in `input`. Pass a list.")
                )
            self._has_used_iterator = True
        self.reporter.begin(job.about("reading"))
        stamps = [file.stamp for file in job.files]
        if self.folder:
            make_folder(self.folder)
        with TemporaryDirectory(prefix="chunker-", dir=self.folder) as scratch:
            files = downloaded(job.files, Path(scratch))
            if any(map(needs_conversion, files)):
                files = converted(files, settings, self.texts, Path(scratch), self.workers, self.reporter)
                self.reporter.begin(job.about("reading"))
            self._scans[key] = self._scan(files, stamps, settings)
        return self._scans[key]

    def _scan(self, files: list[InputFile], stamps: list[str], settings: Input) -> Scan:
        seen_texts: set[bytes] = set()

        def scan_parts(parts: list[Part]) -> _ScannedParts:
            parser = BlockParser(settings, Roles.of(settings, parts[0].file.holds_documents), seen_texts)
            blocks = []
            for table, facts in parser.parse(parts):
                blocks.append((write_block(self.folder, table) if self.folder else "", facts))
            first_parts = [part for part in parts if part.first == 1 and part.file.format != "python"]
            checksums = {part.input: part.file.checksum() for part in first_parts}
            return _ScannedParts(parts[0].input, blocks, parser.found, checksums, parser.notes)

        def advance(parts: list[Part], _: _ScannedParts) -> None:
            self.reporter.advance(sum(part.size for part in parts))

        # An iterator of the caller's cannot be sent to a worker.
        workers = 1 if any(file.format == "python" for file in files) else self.workers
        results = map_all(scan_parts, _grouped_parts(files, settings), workers, advance)
        pa.default_memory_pool().release_unused()  # or every forked worker would carry what parsing Parquet took

        questions = FoundColumns()
        documents = FoundColumns()
        for result in results:
            file = files[result.first_input]
            (documents if file.holds_documents else questions).add(result.columns, file)
        blocks = [block for result in results for block in result.blocks]
        names = [name for name, _ in blocks]
        spool = Spool(folder=self.folder or Path(), blocks=names, rows=[len(facts) for _, facts in blocks])
        facts = np.concatenate([np.empty(0, ROW_FACTS), *(facts for _, facts in blocks)])
        question_files = sum(not file.holds_documents for file in files)
        question_rows = int(np.searchsorted(facts["input"], question_files))
        return Scan(facts, question_rows, questions, documents, _input_facts(files, results, facts), stamps, spool)


def _grouped_parts(files: list[InputFile], settings: Input) -> Iterator[list[Part]]:
    """Yield the parts of the files in groups that are worth a worker's while. None mixes questions and documents."""
    group: list[Part] = []
    for number, file in enumerate(files):
        if group and group[0].file.holds_documents != file.holds_documents:
            yield group
            group = []
        for part in parts_of(number, file, settings):
            group.append(part)
            if sum(each.size for each in group) >= PART_BYTES or len(group) == _MOST_FILES_AT_ONCE:
                yield group
                group = []
    if group:
        yield group


def _input_facts(files: list[InputFile], results: list[_ScannedParts], facts: Array) -> list[InputFacts]:
    checksums = {at: checksum for result in results for at, checksum in result.checksums.items()}
    notes = {at: own for result in results for at, own in result.notes.items()}
    inputs = []
    for at, file in enumerate(files):
        if at not in checksums:  # rows from Python have no file to hash
            rows = facts[facts["input"] == at]
            checksums[at] = digests.of_bytes(rows["digest"].tobytes() + rows["text"].tobytes())
        own = vars(notes.get(at, FileNotes()))
        inputs.append(
            InputFacts(
                name=file.name, role=file.role, size=file.size, checksum=checksums[at], version=file.version, **own
            )
        )
    return inputs

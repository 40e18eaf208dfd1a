"""The one pass over the input, shared among workers by file, by Parquet row group and by stretch of JSONL."""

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
from chunker.config.schema import Input
from chunker.errors import ConfigError
from chunker.files.disk import make_folder
from chunker.inputs.blocks import ROW_FACTS, BlockReader, Spool, write_block
from chunker.inputs.columns import FoundColumns
from chunker.inputs.files import FileNotes, InputFile, downloaded
from chunker.inputs.parts import PART_BYTES, Part, parts_of
from chunker.inputs.rows import Roles
from chunker.reporter import Reporter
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
    stamps: list[str]  # of the files, before they were read
    spool: Spool


class _ScannedParts(NamedTuple):
    """What one worker found in some parts. The dicts are by a file's position among the inputs."""

    first_input: int
    blocks: list[tuple[str, Array]]
    columns: FoundColumns
    checksums: dict[int, str]
    notes: dict[int, FileNotes]


@dataclass
class Scanner:
    """Splits that read the same input in the same way share one scan. Without a folder, no block is kept."""

    folder: Path | None
    workers: int
    reporter: Reporter
    _scans: dict[object, Scan] = field(default_factory=dict)
    _has_read_iterator: bool = False

    def scan(self, job: SplitJob) -> Scan:
        settings = job.config.input
        key = (*map(str, job.files), settings.model_dump_json(exclude={"on_bad_row", "offset_unit", "no_answer"}))
        if key not in self._scans:
            if any(isinstance(getattr(file, "data", None), Iterator) for file in job.files):
                if self._has_read_iterator:
                    raise ConfigError(
                        job.about("an iterator can be read once, so its splits cannot differ in `input`. Pass a list.")
                    )
                self._has_read_iterator = True
            self.reporter.begin(job.about("reading"))
            if self.folder:
                make_folder(self.folder)
            with TemporaryDirectory(prefix="chunker-", dir=self.folder) as downloads:
                self._scans[key] = self._scan(downloaded(job.files, Path(downloads)), settings)
        return self._scans[key]

    def _scan(self, files: list[InputFile], settings: Input) -> Scan:
        stamps, seen = [file.stamp for file in files], set[bytes]()

        def read(parts: list[Part]) -> _ScannedParts:
            reader = BlockReader(settings, Roles.of(settings, parts[0].file.holds_documents), seen)
            blocks = [
                (write_block(self.folder, table) if self.folder else "", own) for table, own in reader.read(parts)
            ]
            starts = [part for part in parts if part.first == 1 and part.file.format != "python"]
            checksums = {part.input: digests.of_file(part.file.path) for part in starts}
            return _ScannedParts(parts[0].input, blocks, reader.found, checksums, reader.notes)

        # An iterator of the caller's cannot be sent to a worker.
        workers = 1 if any(file.format == "python" for file in files) else self.workers
        advance = self.reporter.advance
        results = map_all(read, _work(files, settings), workers, lambda parts, _: advance(sum(p.size for p in parts)))
        pa.default_memory_pool().release_unused()  # or every forked worker would carry what reading Parquet took

        found, checksums, blocks = {False: FoundColumns(), True: FoundColumns()}, dict[int, str](), []
        notes: dict[int, FileNotes] = {}
        for scanned in results:
            file = files[scanned.first_input]
            found[file.holds_documents].add(scanned.columns, file)
            checksums |= scanned.checksums
            notes |= scanned.notes
            blocks += scanned.blocks
        facts = np.concatenate([np.empty(0, ROW_FACTS), *(facts for _, facts in blocks)])
        checksums |= {at: _checksum(facts, at) for at in range(len(files)) if at not in checksums}
        inputs = [
            InputFacts(
                name=file.name,
                role=file.role,
                size=file.size,
                checksum=checksums[at],
                version=file.version,
                **vars(notes.get(at, FileNotes())),
            )
            for at, file in enumerate(files)
        ]
        question_rows = int(np.searchsorted(facts["input"], sum(not file.holds_documents for file in files)))
        spool = Spool(folder=self.folder or Path(), blocks=[b[0] for b in blocks], rows=[len(b[1]) for b in blocks])
        return Scan(facts, question_rows, found[False], found[True], inputs, stamps, spool)


def _work(files: list[InputFile], settings: Input) -> Iterator[list[Part]]:
    """Parts, with small ones of the same table put together."""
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


def _checksum(facts: Array, number: int) -> str:
    """For rows from Python, which have no file."""
    rows = facts[facts["input"] == number]
    return digests.of_bytes(rows["digest"].tobytes() + rows["text"].tobytes())

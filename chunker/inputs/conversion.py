"""Converting PDF, Word and HTML files to text: in processes that may crash, and only once.

A text is stored under its file's checksum alone. So a new version of a library moves no offset in an unchanged file.
"""

import os
import resource
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from chunker.config.schema import Input
from chunker.errors import ChunkerError, not_installed
from chunker.inputs.files import BadDocumentError, FileNotes, InputFile, changed_error
from chunker.inputs.formats import FORMATS, document_text
from chunker.inputs.text_folder import StoredText
from chunker.reporter import Reporter
from chunker.workers import map_all

_MOST_CPU_SECONDS = 600
_MOST_MEMORY = 4 << 30
_SAVE_AGAIN = "Open it and save a new copy, or put its text beside it as a .txt file"
# The one problem that depends on the machine, so every run tries such a file again.
LACKED_MEMORY = (
    f"converting it took more memory than there is, or than the limit of {_MOST_MEMORY >> 30} GiB. Split it, or allow "
    "more memory"
)


@dataclass(frozen=True)
class TextFolder:
    """Where converted texts are kept from one command to the next."""

    path: Path
    is_read_only: bool = False
    converts_anew: bool = False


def needs_conversion(file: InputFile) -> bool:
    return file.is_document and FORMATS[file.format].library is not None


def converted(
    files: Sequence[InputFile], settings: Input, texts: TextFolder, scratch: Path, workers: int, reporter: Reporter
) -> list[InputFile]:
    """Return the files, with the text or the problem of each that needs conversion."""
    # The largest go first, so that all workers end at about the same time.
    order = sorted((at for at, file in enumerate(files) if needs_conversion(file)), key=lambda at: -files[at].size)
    parent = os.getpid()

    def convert(at: int) -> InputFile:
        if os.getpid() != parent:
            _limit_this_worker()
        try:
            return _with_text(files[at], settings, texts, scratch)
        except BadDocumentError as error:
            return replace(files[at], problem=str(error))

    def after_crash(at: int, exit_code: int) -> InputFile:
        return replace(files[at], problem=_crash_problem(files[at], exit_code))

    reporter.begin("converting", len(order), "file")
    results = map_all(convert, order, workers, lambda *_: reporter.advance(1), after_crash)
    done = dict(zip(order, results, strict=True))
    return [done.get(at, file) for at, file in enumerate(files)]


def _with_text(file: InputFile, settings: Input, texts: TextFolder, scratch: Path) -> InputFile:
    stamp = file.stamp
    encoding = settings.encoding if file.format == "html" else None
    name = f"{file.checksum()}.{file.format}-{encoding or 'text'}"  # an ending that no document has
    stored = None if texts.converts_anew else StoredText.find(texts.path / name)
    if not stored:
        notes = FileNotes()
        text = _convert(file, settings, notes)
        if file.stamp != stamp:  # the text would be stored under the checksum of other bytes
            raise changed_error(file)
        folder = scratch if texts.is_read_only else texts.path
        stored = StoredText(folder / name, notes.encoding)
        stored.write(text)
    return replace(file, converted=stored)


def _convert(file: InputFile, settings: Input, notes: FileNotes) -> bytes:
    library = FORMATS[file.format].library
    if library and not find_spec(library):
        raise not_installed(f"reading {file} needs {library}", "documents")
    try:
        return document_text(file, settings, notes).encode()
    except MemoryError:
        raise BadDocumentError(LACKED_MEMORY) from None
    except (BadDocumentError, ChunkerError, ImportError):
        raise
    except Exception as error:  # the libraries raise many kinds
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise BadDocumentError(f"{library} cannot read it ({type(error).__name__}: {cause}). {_SAVE_AGAIN}") from None


def _limit_this_worker() -> None:
    """Limit the time and memory for the next file. A crash leaves no core dump, which would hold the text."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(FileNotFoundError):  # only Linux has it
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or soft > used + _MOST_MEMORY:
            resource.setrlimit(resource.RLIMIT_DATA, (used + _MOST_MEMORY, hard))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)


def _crash_problem(file: InputFile, exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return LACKED_MEMORY
    if exit_code == -signal.SIGPROF:
        return f"converting it took more than the limit of {_MOST_CPU_SECONDS // 60} minutes. {_SAVE_AGAIN}"
    return f"it crashed {FORMATS[file.format].library}. {_SAVE_AGAIN}"

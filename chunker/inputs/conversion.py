"""Converting PDF, Word and HTML files to text: in processes that may crash, and only once.

A text is stored under its file's checksum alone. So a new version of a library moves no offset in an unchanged file.
"""

import os
import resource
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from chunker.config.schema import Input
from chunker.errors import ChunkerError, not_installed
from chunker.inputs.files import UTF_8, BadDocumentError, FileNotes, InputFile, changed_error
from chunker.inputs.formats import FORMATS, document_text
from chunker.inputs.text_folder import Conversion, TextFolder
from chunker.reporter import Reporter
from chunker.workers import map_all

_MOST_CPU_SECONDS = 600
_MOST_MEMORY = 4 << 30
_SAVE_AGAIN = "Open it and save a new copy, or put its text beside it as a .txt file"
_LACKED_MEMORY = (
    f"converting it took more memory than there is, or than the limit of {_MOST_MEMORY >> 30} GiB. Split it, or allow "
    "more memory"
)


def needs_conversion(file: InputFile) -> bool:
    return file.is_document and FORMATS[file.format].library is not None


def converted(
    files: Sequence[InputFile], settings: Input, texts: TextFolder, scratch: Path, workers: int, reporter: Reporter
) -> list[InputFile]:
    """Return the files, with the text or the problem of each that needs conversion. The texts lie in `scratch`."""
    # The largest go first, so that all workers end at about the same time.
    order = sorted((at for at, file in enumerate(files) if needs_conversion(file)), key=lambda at: -files[at].size)
    parent = os.getpid()

    def convert(at: int) -> InputFile:
        if os.getpid() != parent:
            _limit_this_worker()
        file = files[at]
        try:
            conversion = _conversion_of(file, settings, texts)
        except (ChunkerError, OSError):
            raise
        except Exception as error:  # the libraries raise many kinds
            return _to_try_again(file, _describe_error(file, error))
        # Another command may replace or delete what the folder holds, so this one reads a copy.
        copy = scratch / f"{at}.text"
        copy.write_bytes(conversion.text)
        return replace(file, converted=copy, notes=FileNotes(conversion.encoding, problem=conversion.problem))

    def after_crash(at: int, exit_code: int) -> InputFile:
        file = files[at]
        if exit_code == -signal.SIGKILL:
            return _to_try_again(file, _LACKED_MEMORY)
        if exit_code != -signal.SIGPROF:
            return _to_try_again(file, f"it crashed {FORMATS[file.format].library}. {_SAVE_AGAIN}")
        problem = f"converting it took more than the limit of {_MOST_CPU_SECONDS // 60} minutes. {_SAVE_AGAIN}"
        texts.keep(_stored_name(file, settings), Conversion(b"", UTF_8, problem))
        return replace(file, notes=FileNotes(problem=problem))

    reporter.begin("converting", len(order), "file")
    results = map_all(convert, order, workers, lambda *_: reporter.advance(1), after_crash)
    done = dict(zip(order, results, strict=True))
    return [done.get(at, file) for at, file in enumerate(files)]


def _conversion_of(file: InputFile, settings: Input, texts: TextFolder) -> Conversion:
    stamp = file.stamp
    name = _stored_name(file, settings)
    if stored := texts.find(name):
        return stored
    library = FORMATS[file.format].library
    if library and not find_spec(library):
        raise not_installed(f"reading {file} needs {library}", "documents")
    notes = FileNotes()
    try:
        text = document_text(file, settings, notes)
        conversion = Conversion(text.encode(), notes.encoding)
    except BadDocumentError as error:
        conversion = Conversion(b"", UTF_8, str(error))
    if file.stamp != stamp:  # the text would be stored under the checksum of other bytes
        raise changed_error(file)
    if not name.startswith("."):  # a file that cannot be opened has no checksum
        texts.keep(name, conversion)
    return conversion


def _stored_name(file: InputFile, settings: Input) -> str:
    """Join all that the text depends on. The name must not end as a document's does."""
    encoding = settings.encoding if file.format == "html" else None
    ending = "-".join(filter(None, [file.format, file.compression, encoding, "text"]))
    return f"{file.checksum()}.{ending}"


def _to_try_again(file: InputFile, problem: str) -> InputFile:
    """Give a file a problem that may be this machine's, and not its own."""
    return replace(file, notes=FileNotes(problem=problem, is_tried_again=True))


def _describe_error(file: InputFile, error: Exception) -> str:
    if isinstance(error, MemoryError):
        return _LACKED_MEMORY
    cause = str(error).partition("\n")[0].rstrip(". ")
    return f"{FORMATS[file.format].library} cannot read it ({type(error).__name__}: {cause}). {_SAVE_AGAIN}"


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

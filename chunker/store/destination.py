"""The one rule for every `--to`.

An input of the command, and any path inside an output, is refused. A file that is still as chunker wrote it is
replaced, and keeps its permissions. Any other file is first moved to a free name beside it. A hidden *receipt* beside
the file has the checksums that tell the two apart, and is also its lock.
"""

import errno
import fcntl
import itertools
import json
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from glob import escape
from pathlib import Path
from typing import Any, BinaryIO

from chunker import digests
from chunker.errors import BusyError, ConfigError, warn
from chunker.files.disk import (
    TEMPORARY,
    HashingFile,
    TempFile,
    bytes_if_there,
    fresh_entries,
    make_folder,
    naming_errors,
    size_if_there,
)
from chunker.inputs.files import receipt_of
from chunker.store import folder as names
from chunker.store.input_record import input_state_of
from chunker.store.manifest import value_in
from chunker.store.output import Output


def check_destination(to: Path, output: Output, inputs: Iterable[Path] = ()) -> None:
    """Refuse what is no file, lies in an output, or is an input of the command or of its output."""
    check_outside_outputs("--to", to)
    if blocking := next(filter(os.path.isfile, to.parents), None):
        raise ConfigError(f"--to {to} cannot be written, since {blocking} is a file and no folder. Name another place.")
    folder = next(filter(os.path.isdir, to.resolve().parents))
    if not os.access(folder, os.W_OK):  # which would otherwise show only after a model has read for hours
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))
    if not os.path.exists(to):
        return
    if not to.is_file():
        raise ConfigError(f"--to {to} is {'a folder' if to.is_dir() else 'no regular file'}. Name a file.")
    record = input_state_of(output)
    size = to.stat().st_size
    paths: list[Path | str] = [*inputs, *(record.files if record else ())]
    is_named = any(os.path.exists(path) and to.samefile(path) for path in paths)
    checksums = [facts.checksum for facts in output.manifest.inputs if size and facts.size == size]
    if is_named or (checksums and digests.of_file(to) in checksums):  # an input that was moved has its checksum
        raise ConfigError(f"--to {to} is an input of this command or of {output}. Name another file.")


def check_outside_outputs(option: str, path: Path) -> None:
    place = path.resolve()
    for folder in (place, *place.parents):
        if names.holds_output(folder):
            raise ConfigError(
                f"{option} {path} is inside the output {folder}, which holds nothing else. Write beside it."
            )


def numbered_names(to: Path, total: int) -> list[Path]:
    """Name the parts of what is too large for one file."""
    return [to.with_stem(f"{to.stem}-{number:05}-of-{total:05}") for number in range(1, total + 1)]


def numbered_files(to: Path) -> list[Path]:
    """List the parts that lie beside `to`."""
    return sorted(to.parent.glob(f"{escape(to.stem)}-{'[0-9]' * 5}-of-{'[0-9]' * 5}{to.suffix}"))


class Destination:
    """A file that this process alone may replace. `claim` makes one."""

    def __init__(self, to: Path, receipt: BinaryIO, stack: ExitStack) -> None:
        self.path = to
        self._receipt = receipt
        self._stack = stack

    def draft(self) -> HashingFile:
        """Open a file without a name, of which a kill leaves nothing."""
        return HashingFile(self._stack.enter_context(tempfile.TemporaryFile(dir=self.path.resolve().parent)))

    @contextmanager
    def open(self) -> Iterator[HashingFile]:
        """Yield a draft, and publish it once it is whole."""
        draft = self.draft()
        yield draft
        self.publish({self.path: draft})

    def publish(self, drafts: dict[Path, HashingFile], outdated: Iterable[Path] = (), notes: object = None) -> None:
        """Put the drafts at their paths, and remove the `outdated` files.

        `notes` go into the receipt, for a file that has no room for them itself.
        """
        drafts = {path.resolve(): draft for path, draft in drafts.items()}
        paths = {*drafts, *map(Path.resolve, outdated)}
        replaced = min(filter(os.path.exists, paths), default=None)
        copies = {path: self._named_copy(draft, path.parent, replaced) for path, draft in drafts.items()}
        written = [draft.facts().checksum for draft in drafts.values()]
        self._receipt.seek(0)
        earlier = value_in(self._receipt.read(), "files") or {}
        present = {path: digests.of_file(path) for path in sorted(paths) if size_if_there(path)}
        for path, checksum in present.items():
            if checksum not in (*earlier, *written):
                _move_aside(path)
        # The files that are about to be replaced stay listed, in case a kill comes first.
        staying = {checksum: earlier[checksum] for checksum in present.values() if checksum in earlier}
        self._write_receipt({"files": staying | dict.fromkeys(written, notes), "latest": written[0]})
        for path in paths - drafts.keys():
            path.unlink(missing_ok=True)
        for path, copy in copies.items():
            copy.publish(path)

    def _named_copy(self, draft: HashingFile, folder: Path, replaced: Path | None) -> TempFile:
        """Copy a draft to a hidden name, with the permissions of the file that it replaces."""
        copy = folder / f".{self.path.name}.{uuid.uuid4().hex}{TEMPORARY}"
        self._stack.callback(copy.unlink, missing_ok=True)
        with open(copy, "xb", opener=partial(os.open, mode=0o600 if replaced else 0o666)) as file:
            draft.file.seek(0)
            shutil.copyfileobj(draft.file, file, 1 << 20)
        if replaced:
            with suppress(PermissionError):  # one may belong to no such group
                os.chown(copy, -1, replaced.stat().st_gid)
            shutil.copymode(replaced, copy)
        return TempFile(copy)

    def _write_receipt(self, facts: dict[str, object]) -> None:
        self._receipt.truncate(0)
        self._receipt.write(json.dumps(facts).encode() + b"\n")
        self._receipt.flush()


@contextmanager
def claim(to: Path) -> Iterator[Destination]:
    """Hold `to` until the block ends, or raise BusyError if another command holds it."""
    place = to.resolve()
    make_folder(place.parent)
    fresh_entries(place.parent)
    with naming_errors(to), ExitStack() as stack:
        receipt = stack.enter_context(receipt_of(place).open("a+b"))
        _lock(receipt, to)
        _share(receipt, place.parent)
        stack.callback(_remove_if_empty, receipt_of(place))
        for leftover in place.parent.glob(f".{escape(to.name)}.{'?' * 32}{TEMPORARY}"):
            leftover.unlink()  # a killed command left it
        yield Destination(to, receipt, stack)


@contextmanager
def claim_all(paths: Iterable[Path]) -> Iterator[list[Destination]]:
    """Hold several distinct files, as `claim` holds one."""
    with ExitStack() as stack:
        yield [stack.enter_context(claim(to)) for to in paths]


def notes_on(path: Path, content: bytes) -> Any:
    """Return the notes that were published with a file, or the latest ones if it was edited since."""
    receipt = bytes_if_there(receipt_of(path.resolve()))
    notes = value_in(receipt, "files") or {}
    return notes.get(digests.of_bytes(content)) or notes.get(value_in(receipt, "latest"))


def _lock(receipt: BinaryIO, to: Path) -> None:
    busy = BusyError(f"another command is writing {to}. Wait for it to end, or name another file.")
    try:
        fcntl.lockf(receipt, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            raise busy from None
        # On a file system without locks, each command still publishes a whole file, and the later one stays.
    if not os.fstat(receipt.fileno()).st_nlink:  # another command held it until just now, and removed it
        raise busy


def _share(receipt: BinaryIO, folder: Path) -> None:
    """Let whoever may replace the files in a folder write the receipt too."""
    facts = folder.stat()
    if facts.st_mode & stat.S_IWGRP and not facts.st_mode & stat.S_ISVTX:
        with suppress(PermissionError):  # it is a colleague's, who has done this
            os.fchmod(receipt.fileno(), facts.st_mode & 0o666)
            os.fchown(receipt.fileno(), -1, facts.st_gid)


def _remove_if_empty(receipt: Path) -> None:
    if not receipt.stat().st_size:
        receipt.unlink()


def _move_aside(path: Path) -> None:
    candidates = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
    free = next(each for each in candidates if not os.path.lexists(each))
    path.rename(free)
    warn(f"{path} was not as chunker wrote it, so it is kept as {free.name}")

"""The names in an output folder, and which of its files are chunker's own."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from chunker.errors import ConfigError
from chunker.files.disk import fresh_entries
from chunker.store.manifest import Manifest, SplitsManifest, read_manifest
from chunker.text import comma_list

MANIFEST = "manifest.json"
STATE = "state.json"
INFO = "dataset_info.json"
SPLITS = "dataset_dict.json"
REJECTED = "rejected.jsonl"
REPAIRED = "repaired.jsonl"
TOKENIZER = "tokenizer/tokenizer.json"
TOKENIZER_CONFIG = "tokenizer/tokenizer_config.json"
RANKER = "ranker.json"
LOCK = ".chunker.lock"
INPUT_RECORD = ".chunker.input"
TEXTS = ".chunker.texts"
WORK = ".chunker.work"
SPOOL = f"{WORK}/spool"
LEASE = f"{WORK}/lease"  # at a URL, the lease itself; in the local folder, the id of its owner
PREVIOUS = f"{WORK}/previous"
REPLACING = f"{WORK}/replacing.json"  # while several splits are committed: the fingerprints that they had

SUBFOLDERS = ("samples", "tokenizer")
# Every output has its own version of these, under the same names.
FIXED_NAMES = (MANIFEST, STATE, INFO, REJECTED, REPAIRED, RANKER, TOKENIZER, TOKENIZER_CONFIG)

_DEEPEST = 4  # as in SPLIT/.chunker.work/previous/tokenizer
_UNIT_NAME = re.compile(r"(data-|tokens-|samples/)[0-9a-f]{32}\.arrow")
# Hidden files, and what `Dataset.map` leaves, also when it is interrupted.
_HARMLESS = re.compile(r"(.*/)?\.[^/]*|cache-.*\.arrow|tmp\w{8}")


def shard_name(key: str, layout: str) -> str:
    return f"{'tokens' if layout == 'compact' else 'data'}-{key}.arrow"


def samples_name(key: str) -> str:
    return f"samples/{key}.arrow"


def is_unit_file(name: str) -> bool:
    return _UNIT_NAME.fullmatch(name) is not None


def holds_output(folder: Path) -> bool:
    """Tell whether a folder has a lock file or, as a copy may lack that, a manifest of ours."""
    # The lock file is not opened, since closing it would release the lock.
    present = {name for name in (LOCK, MANIFEST, STATE, SPLITS) if os.path.isfile(folder / name)}
    if LOCK in present:
        return True
    has_main_files = MANIFEST in present and (STATE in present or SPLITS in present)
    return has_main_files and read_manifest(folder / MANIFEST) is not None


def refresh(folder: Path) -> set[Path]:
    """Make this node see an output, with its splits and work, as the others have left it. Return all that is in it."""
    fresh_entries(folder.parent)  # the folder itself may have been replaced
    entries = fresh_entries(folder)
    if not any(entry.name in (LOCK, MANIFEST) for entry in entries):
        return set()  # a folder that is no output may be huge
    found: set[Path] = set()
    for _ in range(_DEEPEST):
        found.update(map(Path, entries))
        entries = [inner for entry in entries if entry.is_dir() for inner in fresh_entries(Path(entry))]
    return found


def _names(folder: Path) -> Iterator[str]:
    if not folder.is_dir():
        return
    for name in sorted(os.listdir(folder)):
        if name in SUBFOLDERS and (folder / name).is_dir():
            yield from (f"{name}/{inner}" for inner in sorted(os.listdir(folder / name)))
        else:
            yield name


def own_among(names: Sequence[str], has_manifest: bool) -> list[str]:
    """List chunker's own names. One like state.json counts only beside our manifest or shards, which come first."""
    units = list(filter(is_unit_file, names))
    fixed = [name for name in names if name.removeprefix(f"{PREVIOUS}/") in FIXED_NAMES]
    return units + fixed if units or has_manifest else []


def own_files(folder: Path) -> list[str]:
    names = list(_names(folder))
    is_ours = any(map(is_unit_file, names)) or isinstance(read_manifest(folder / MANIFEST), Manifest)
    return own_among(names, is_ours)


def check_free(folder: Path, splits: Sequence[str] = ()) -> None:
    """Refuse a folder that holds anything but an output of this kind."""
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"output.path: {folder} is a file. Choose a folder.")
    # Listed first, so that a commit under way cannot add a name that was not judged.
    names = list(_names(folder))
    manifest = read_manifest(folder / MANIFEST)
    if manifest and isinstance(manifest, SplitsManifest) != bool(splits):
        kind = "without" if splits else "with"
        raise ConfigError(f"output.path: {folder} holds an output {kind} splits. Remove it, or choose another folder.")
    if not splits:
        own = set(own_files(folder))
    elif isinstance(manifest, SplitsManifest):
        own = {MANIFEST, SPLITS, *splits, *manifest.splits}
    elif any(own_files(folder / name) for name in splits):  # a first commit was stopped
        own = {MANIFEST, SPLITS, *splits}
    else:
        own = set(splits)
    if foreign := [name for name in names if name not in own and not _is_harmless(folder, name)]:
        raise ConfigError(
            f"output.path: {folder} holds files that are not part of this output: {comma_list(foreign)}. "
            "Move them, or choose another folder; chunker never deletes them."
        )


def _is_harmless(folder: Path, name: str) -> bool:
    """Tell whether a file may stay. So may a folder of such files, which is what a deleted split leaves."""
    path = folder / name
    if _HARMLESS.fullmatch(name) or not path.exists():
        return True
    return path.is_dir() and all(map(_HARMLESS.fullmatch, os.listdir(path)))

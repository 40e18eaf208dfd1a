"""The names in an output folder, and which of its files are chunker's own."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from chunker.errors import ConfigError
from chunker.files.disk import fresh_entries
from chunker.store.manifest import Manifest, SplitsManifest, read_manifest
from chunker.text import listing

MANIFEST = "manifest.json"
STATE = "state.json"
INFO = "dataset_info.json"
SPLITS = "dataset_dict.json"
REJECTED = "rejected.jsonl"
REPAIRED = "repaired.jsonl"
TOKENIZER = "tokenizer/tokenizer.json"
TOKENIZER_CONFIG = "tokenizer/tokenizer_config.json"
LOCK = ".chunker.lock"
INPUT_RECORD = ".chunker.input"
WORK = ".chunker.work"
SPOOL = f"{WORK}/spool"
LEASE = f"{WORK}/lease"  # at a URL, held by whoever publishes; in the local folder, the name that it goes by
PREVIOUS = f"{WORK}/previous"
REPLACING = f"{WORK}/replacing.json"  # while several splits are committed: the fingerprints that they had

SUBFOLDERS = ("samples", "tokenizer")
# Every output has its own version of these, under the same names.
FIXED_NAMES = (MANIFEST, STATE, INFO, REJECTED, REPAIRED, TOKENIZER, TOKENIZER_CONFIG)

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


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") for part in name.split("/"))


def holds_output(folder: Path) -> bool:
    """The lock's file is not opened, since closing it would release the lock. A copy of an output may lack it."""
    has = {name for name in (LOCK, MANIFEST, STATE, SPLITS) if os.path.isfile(folder / name)}
    looks_like_one = {MANIFEST, STATE} <= has or {MANIFEST, SPLITS} <= has
    return LOCK in has or (looks_like_one and read_manifest(folder / MANIFEST) is not None)


def refresh(folder: Path) -> set[Path]:
    """Make this node see an output, with its splits and work, as the others have left it. Returns all that is in it."""
    fresh_entries(folder.parent)  # the folder itself may have been replaced
    entries, found = fresh_entries(folder), set[Path]()
    is_output = any(entry.name in (LOCK, MANIFEST) for entry in entries)  # any other folder may be huge
    for _ in range(_DEEPEST if is_output else 0):
        found.update(map(Path, entries))
        entries = [inner for entry in entries if entry.is_dir() for inner in fresh_entries(Path(entry))]
    return found


def _names(folder: Path) -> Iterator[str]:
    for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
        if name in SUBFOLDERS and (folder / name).is_dir():
            yield from (f"{name}/{inner}" for inner in sorted(os.listdir(folder / name)))
        else:
            yield name


def own_among(names: Sequence[str], has_manifest: bool) -> list[str]:
    """A name like state.json is ours only beside our manifest or our shards, which a commit brings in first."""
    units = list(filter(is_unit_file, names))
    fixed = [name for name in names if name.removeprefix(f"{PREVIOUS}/") in FIXED_NAMES]
    return units + fixed if units or has_manifest else []


def own_files(folder: Path) -> list[str]:
    names = list(_names(folder))
    return own_among(names, any(map(is_unit_file, names)) or isinstance(read_manifest(folder / MANIFEST), Manifest))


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
    else:
        own = {*splits, *([MANIFEST, SPLITS] if any(own_files(folder / name) for name in splits) else [])}
    if foreign := [name for name in names if name not in own and not _is_harmless(folder, name)]:
        raise ConfigError(
            f"output.path: {folder} holds files that are not part of this output: {listing(foreign)}. "
            "Move them, or choose another folder; chunker never deletes them."
        )


def _is_harmless(folder: Path, name: str) -> bool:
    """So is a folder of harmless files, which is what a former split leaves."""
    path = folder / name
    if _HARMLESS.fullmatch(name) or not path.exists():
        return True
    return path.is_dir() and all(map(_HARMLESS.fullmatch, os.listdir(path)))

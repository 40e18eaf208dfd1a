"""The splits that a folder of data holds, so that nobody trains on a test file."""

import os
import re
from collections import defaultdict
from pathlib import Path

from chunker.errors import DataError
from chunker.inputs.columns_names import snake_case
from chunker.inputs.files import InputFile
from chunker.inputs.files_remote_files import RemoteFile
from chunker.store.output import split_names
from chunker.text import listing

_TRAINING = ("train", "training")
_HELD_OUT = ("validation", "valid", "val", "dev", "eval", "evaluation", "test", "testing", "holdout")


def saved_splits(pattern: str) -> dict[str, list[str]]:
    """Give the path of each split of a saved `DatasetDict`."""
    return {name: [os.path.join(pattern, name)] for name in split_names(Path(pattern)) or []}


def named_splits(files: list[InputFile]) -> dict[str, list[str]]:
    """Give the paths of each split that the files' names tell. Empty if they are all of one."""
    groups: dict[str | None, list[InputFile]] = defaultdict(list)
    for file in files:
        stems = re.findall("([a-z]+?)(?:dataset|set|data)?(?![a-z])", snake_case(file.name))
        words = set(stems) & {*_TRAINING, *_HELD_OUT}
        groups[words.pop() if len(words) == 1 else None].append(file)
    held_out = [name for name in _HELD_OUT if name in groups]
    if len(groups) == 1 or not held_out:
        return {}
    if None in groups:
        raise DataError(
            f"{groups[held_out[0]][0].name} seems to be held out from training, but the split of "
            f"{listing([file.name for file in groups[None]])} is unclear. Give init only one split's files, and list "
            "more in the config, under input.path or splits. Or put a word such as train or test in each file's name."
        )
    return {name: _patterns(groups[name], files) for name in (*_TRAINING, *_HELD_OUT) if name in groups}


def _patterns(own: list[InputFile], files: list[InputFile]) -> list[str]:
    """Give one glob for several files, if it takes no others."""
    paths = list(map(_path, own))
    beginning = os.path.commonprefix(paths).rstrip("0123456789")  # noqa: RUF071
    ending = Path(paths[0]).suffix
    is_exact = [_path(file) for file in files if _path(file).startswith(beginning)] == paths
    is_flat = all("/" not in path[len(beginning) :] and path.endswith(ending) for path in paths)
    return [f"{beginning}*{ending}"] if len(paths) > 1 and is_exact and is_flat else paths


def _path(file: InputFile) -> str:
    if isinstance(file, RemoteFile):
        return f"{file.origin.location.url.rstrip('/')}/{file.origin.key}"
    return str(file.path)

"""`chunker.run`."""

import os
from collections.abc import Mapping
from typing import Any

from chunker.config.resolved import ConfigSource, resolve_config
from chunker.jobs.runner import run_config
from chunker.reporter import Reporter


def run(
    config: ConfigSource, *, overrides: Mapping[str, Any] | None = None, force: bool = False, data: Any = None
) -> dict[str, Any]:
    """Do what `chunker run` does, and return the counts that `--json` prints.

    `config` is a YAML file, a dict or a `Config`. `overrides` maps dotted keys to values, as `--set` does.
    `data` takes the place of `input.path`: a Dataset, an Arrow table, a DataFrame or an iterable of dicts.
    """
    if data is not None and (
        isinstance(data, str | bytes | os.PathLike | Mapping)
        or (not hasattr(data, "__getitem__") and not hasattr(data, "__iter__"))
    ):
        raise ValueError(
            f"data must be rows, not a {type(data).__name__}: a Dataset, an Arrow table, a DataFrame or an iterable of "
            "dicts. Name a file in input.path, and run each split of a DatasetDict by itself."
        )
    return run_config(resolve_config(config, overrides, needs_input=data is None), Reporter(), force, data=data)

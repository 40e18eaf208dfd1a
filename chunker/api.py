"""`chunker.run`."""

from collections.abc import Mapping
from typing import Any

from chunker.config.resolved import ConfigSource, resolve_config
from chunker.jobs.reporter import Reporter
from chunker.jobs.runner import run_config


def run(config: ConfigSource, *, overrides: Mapping[str, Any] | None = None, force: bool = False) -> dict[str, Any]:
    """Do what `chunker run` does, and return the counts that `--json` prints.

    `config` is a YAML file, a dict or a `Config`. `overrides` maps dotted keys to values, as `--set` does.
    """
    return run_config(resolve_config(config, overrides), Reporter(), force)

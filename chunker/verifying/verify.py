"""`chunker verify`: checksums, and then the rules themselves, held against the stored texts tokenized afresh."""

import os
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from chunker import digests
from chunker.config.resolved import UNSPLIT
from chunker.freshness import make_folder, size_if_there
from chunker.jobs.cpus import usable_cpus
from chunker.jobs.workers import map_all
from chunker.remote.location import Location
from chunker.remote.urls import cache_folder, is_url
from chunker.reporter import Reporter
from chunker.store.downloading import download_output
from chunker.store.folder import shard_name
from chunker.store.manifest import UnitFacts
from chunker.store.opening import OutputPath, open_splits
from chunker.store.output import Output
from chunker.store.sources import open_source
from chunker.verifying.rules import broken_rule
from chunker.windows.counts import Counts, count_all

T = TypeVar("T")
_REBUILD = "Run `chunker run --force`."


def verify_output(path: OutputPath, reporter: Reporter, workers: int | None) -> dict[str, Any]:
    if is_url(url := os.fspath(path)):  # what the store holds is to be checked, not what the cache does
        make_folder(cache := cache_folder("outputs", url).parent)
        with TemporaryDirectory(dir=cache) as fresh:
            return _verify_splits(download_output(Location(url), Path(fresh)), str(Location(url)), reporter, workers)
    return _verify_splits(path, url, reporter, workers)


def _verify_splits(folder: OutputPath, place: str, reporter: Reporter, workers: int | None) -> dict[str, Any]:
    splits = {
        name: {"output": os.path.join(place, name).rstrip("/"), **_verify(output, reporter, workers or usable_cpus())}
        for name, output in open_splits(folder, whole=False).items()
    }
    return splits.get(UNSPLIT) or {"output": place, "ok": all(s["ok"] for s in splits.values()), "splits": splits}


def _verify(output: Output, reporter: Reporter, workers: int) -> dict[str, Any]:
    manifest, workers = output.manifest, min(workers, len(output.manifest.units))

    def faults_of(stage: str, items: Collection[T], file: Callable[[T], str], fault: Callable[[T], Any]) -> list[str]:
        reporter.begin(stage, sum(manifest.files[file(item)].size for item in items))
        found = map_all(fault, items, workers, lambda item, _: reporter.advance(manifest.files[file(item)].size))
        return list(filter(None, found))

    def shard(unit: UnitFacts) -> str:
        return shard_name(unit.key, manifest.layout)

    def rule_fault(unit: UnitFacts) -> str | None:
        return (rule := broken_rule(output, unit)) and f"{shard(unit)}: {rule}. {_REBUILD}"

    faults = faults_of("checksums", manifest.files, str, partial(_file_fault, output))
    if sum((unit.counts for unit in manifest.units), Counts()) != manifest.counts:
        faults.append(f"manifest.json: its counts do not add up. {_REBUILD}")
    if not faults:
        _ = output.tokenizer  # loaded once, before the workers are forked
        faults = faults_of("rules", manifest.units, shard, rule_fault)
    if not faults and manifest.layout == "compact" and not _has_its_counts(output):
        faults.append(f"manifest.json: its counts are not those of the samples. {_REBUILD}")
    faults.sort()
    return {"ok": not faults, "files": len(manifest.files), "windows": manifest.counts.windows, "faults": faults}


def _has_its_counts(output: Output) -> bool:
    stored = output.manifest.counts.model_dump(exclude_unset=True)  # an earlier format did not count everything
    return count_all(open_source(output).unit_windows()).model_dump(include=set(stored)) == stored


def _file_fault(output: Output, name: str) -> str | None:
    path, facts = output.path(name), output.manifest.files[name]
    if (size := size_if_there(path)) != facts.size:
        state = "is missing" if size is None else f"has {size:,} bytes, not {facts.size:,}"
        return f"{name} {state}. The next `chunker run` rebuilds it."
    if digests.of_file(path) != facts.checksum:
        return f"{name} is corrupt: its checksum is wrong. The next `chunker run` rebuilds it."
    return None

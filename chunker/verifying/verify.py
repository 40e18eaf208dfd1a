"""`chunker verify`: checksums, and then the rules themselves, held against the stored texts tokenized afresh."""

import os
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from chunker import digests
from chunker.config.resolved import UNSPLIT
from chunker.freshness import make_folder, size_if_there
from chunker.jobs.cpus import usable_cpus
from chunker.jobs.workers import map_unordered
from chunker.remote.location import Location
from chunker.remote.urls import cache_folder, is_url
from chunker.reporter import Reporter
from chunker.store.downloading import download_output
from chunker.store.folder import shard_name
from chunker.store.opening import OutputPath, open_splits
from chunker.store.output import Output
from chunker.verifying.rules import broken_rule
from chunker.windows.counts import Counts, count_all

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
    manifest, faults = output.manifest, []
    workers = min(workers, len(manifest.units))
    reporter.begin("checksums", manifest.size)
    with closing(map_unordered(partial(_file_fault, output), manifest.files, workers)) as results:
        for name, fault in results:
            faults += [fault] if fault else []
            reporter.advance(manifest.files[name].size)
    if sum((unit.counts for unit in manifest.units), Counts()) != manifest.counts:
        faults.append(f"manifest.json: its counts do not add up. {_REBUILD}")
    faults = faults or _broken_rules(output, reporter, workers)
    units = map(output.samples, manifest.units)
    if (
        not faults
        and manifest.layout == "compact"
        and count_all(units, manifest.tokenizer, output.config) != manifest.counts
    ):
        faults.append(f"manifest.json: its counts are not those of the samples. {_REBUILD}")
    return {
        "ok": not faults,
        "files": len(manifest.files),
        "windows": manifest.counts.windows,
        "faults": sorted(faults),
    }


def _broken_rules(output: Output, reporter: Reporter, workers: int) -> list[str]:
    manifest, faults = output.manifest, []
    shards = {unit.key: shard_name(unit.key, manifest.layout) for unit in manifest.units}
    _ = output.tokenizer  # loaded once, before the workers are forked
    reporter.begin("rules", sum(manifest.files[name].size for name in shards.values()))
    with closing(map_unordered(partial(broken_rule, output), manifest.units, workers)) as checked:
        for unit, rule in checked:
            faults += [f"{shards[unit.key]}: {rule}. {_REBUILD}"] if rule else []
            reporter.advance(manifest.files[shards[unit.key]].size)
    return faults


def _file_fault(output: Output, name: str) -> str | None:
    path, facts = output.path(name), output.manifest.files[name]
    if (size := size_if_there(path)) != facts.size:
        state = "is missing" if size is None else f"has {size:,} bytes, not {facts.size:,}"
        return f"{name} {state}. The next `chunker run` rebuilds it."
    if digests.of_file(path) != facts.checksum:
        return f"{name} is corrupt: its checksum is wrong. Delete it, and the next `chunker run` rebuilds it."
    return None

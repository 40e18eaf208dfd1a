"""The manifest and the small files of a split whose units are all done."""

from functools import partial
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

from chunker.build.plan import Plan, finished
from chunker.build.split_job import SplitJob
from chunker.build.tally import Tally, repeated_ids, tally_unit
from chunker.build.units import Unit
from chunker.errors import DataError
from chunker.store.folder import REJECTED, REPAIRED, samples_name, shard_name
from chunker.store.manifest import Manifest, TokenizerFacts, UnitFacts
from chunker.store.shards import map_file, read_stream, unpack_tokens
from chunker.text import count
from chunker.windows.counts import Counts, with_documents
from chunker.windows.samples import Samples
from chunker.windows.setup import OUTPUT_VERSION
from chunker.windows.unit_windows_cutter import Cutter
from chunker.workers import map_all

_SAMPLES_WORTH_A_WORKER, _UNITS_WORTH_A_WORKER = 10_000, 16


def draft_manifest(job: SplitJob, plan: Plan, workers: int) -> tuple[Manifest, dict[str, bytes]]:
    done, tokenizer = finished(job, plan), job.load_tokenizer()
    worthwhile = 1 + plan.samples // _SAMPLES_WORTH_A_WORKER + len(plan.units) // _UNITS_WORTH_A_WORKER
    tallies = map_all(partial(_tally, job, plan), plan.units, min(workers, worthwhile))
    unit_counts = list(with_documents(tally.counts for tally in tallies))
    counts = sum(unit_counts, Counts())
    lists = {
        REJECTED: [entry for tally in tallies for entry in tally.rejected],
        REPAIRED: [entry for tally in tallies for entry in tally.repaired],
    }
    if not counts.samples:
        first = to_json(lists[REJECTED][0]).decode()
        raise DataError(job.about(f"every row is bad ({count(counts.rows, 'row')} read). The first: {first}"))
    small_files = {name: _as_lines(entries) for name, entries in lists.items() if entries}
    for name, data in tokenizer.files(job.tokenizer_files.length_limit).items():
        small_files[f"tokenizer/{name}"] = data
    draft = Manifest(
        format_version=OUTPUT_VERSION,
        fingerprint="",
        settings=job.build_settings.settings,
        share=job.share,
        versions=job.build_settings.versions,
        tokenizer=TokenizerFacts(
            **job.tokenizer_origin,
            **dict(tokenizer.spec),
            fingerprint=job.tokenizer_files.fingerprint,
            new_tokens=tokenizer.new_tokens,
        ),
        labelled=plan.labelled,
        counts=counts,
        repeated_ids=repeated_ids([tally.identities for tally in tallies]),
        unasked_documents=plan.unasked_documents,
        inputs=plan.inputs,
        units=[
            UnitFacts(key=unit.key, input=unit.input, first_sample=unit.first_sample, counts=own)
            for unit, own in zip(plan.units, unit_counts, strict=True)
        ],
        files={name: facts for unit in plan.units for name, facts in done[unit.key].items()},
    )
    return draft, small_files


def _tally(job: SplitJob, plan: Plan, unit: Unit) -> Tally:
    def read(name: str) -> pa.Table:
        path = job.workspace.locate(name)
        return read_stream(map_file(path), path)

    (batch,) = read(samples_name(unit.key)).to_batches()
    samples, layout = Samples(batch, unit.first_sample, unit.input), job.config.output.layout
    pool = unpack_tokens(read(shard_name(unit.key, layout))) if layout == "compact" else None
    return tally_unit(job, plan, Cutter(samples, pool, job.setup(plan.labelled)).windows())


def _as_lines(entries: list[dict[str, Any]]) -> bytes:
    return b"".join(to_json(entry) + b"\n" for entry in sorted(entries, key=lambda entry: entry["sample_index"]))

"""How an output stands against its config and input, and why."""

from collections.abc import Iterator
from typing import Any

from chunker.config.resolved import ResolvedConfig
from chunker.jobs.plan import Plan, finished, input_facts, make_plan
from chunker.jobs.reporter import Reporter
from chunker.jobs.split_job import SplitJob, open_jobs
from chunker.store.manifest import InputFacts, Manifest
from chunker.store.output import committed, split_names
from chunker.text import listing


def current_manifest(job: SplitJob) -> Manifest | None:
    """The output's manifest, if a run would change nothing. Dates are not trusted: the input is hashed."""
    output = committed(job.folder)
    if (
        not output
        or output.fixed_folder != job.folder
        or output.manifest.build_settings != job.build_settings
        or output.damaged()
    ):
        return None
    if output.manifest.tokenizer.model_dump(include=set(job.tokenizer_origin)) != job.tokenizer_origin:
        return None
    inputs = output.manifest.inputs
    if [(facts.name, facts.size) for facts in inputs] != [(file.name, file.path.stat().st_size) for file in job.files]:
        return None
    return output.manifest if all(old == new for old, new in zip(inputs, input_facts(job.files), strict=True)) else None


def reasons(job: SplitJob, plan: Plan) -> list[str]:
    """Why the output that is there does not do."""
    if not (output := committed(job.folder)):
        return []
    old, new = output.manifest.build_settings, plan.build_settings
    found = [*_changes(old.settings, new.settings), *_changes(old.versions, new.versions, "the version of ")]
    if old.tokenizer != new.tokenizer:
        found.append("the tokenizer changed")
    found += _input_changes(output.manifest.inputs, plan.inputs)
    if damaged := output.damaged():
        found.append(f"missing or cut: {listing(damaged, 3)}")
    return found


def _changes(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in new.items():
        if isinstance(value, dict):
            yield from _changes(old.get(key, {}), value, f"{prefix}{key}.")
        elif old.get(key) != value:
            yield f"{prefix}{key} changed from {old.get(key)} to {value}"


def _input_changes(old: list[InputFacts], new: list[InputFacts]) -> list[str]:
    before, now = {facts.name: facts for facts in old}, {facts.name: facts for facts in new}
    changes = {
        "added": [name for name in now if name not in before],
        "removed": [name for name in before if name not in now],
        "changed": [name for name in now if before.get(name, now[name]) != now[name]],
    }
    found = [f"input {change}: {listing(names, 3)}" for change, names in changes.items() if names]
    return found or ["the input's order changed"] * (old != new)


def status(resolved: ResolvedConfig, reporter: Reporter) -> dict[str, Any]:
    """Writes nothing."""
    splits = {job.name: _job_status(job, reporter) for job in open_jobs(resolved, reporter)}
    if not resolved.has_splits:
        return splits[""]
    current = all(each["current"] for each in splits.values()) and split_names(resolved.output) == list(splits)
    totals = {key: sum(each[key] for each in splits.values()) for key in ("units", "done", "pending", "stale")}
    return {"output": str(resolved.output), "current": current, **totals, "splits": splits}


def _job_status(job: SplitJob, reporter: Reporter) -> dict[str, Any]:
    if manifest := current_manifest(job):
        units = done = len(manifest.units)
        stale, why = 0, []
    else:
        plan, output = make_plan(job, reporter, spool=False), committed(job.folder)
        units, done, why = len(plan.units), len(finished(job, plan)), reasons(job, plan)
        stale = len({unit.key for unit in output.manifest.units} - {unit.key for unit in plan.units}) if output else 0
    return {
        "output": str(job.folder),
        "current": manifest is not None,
        "units": units,
        "done": done,
        "pending": units - done,
        "stale": stale,
        "reasons": why,
    }

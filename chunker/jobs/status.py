"""How an output stands against its config and input, and why."""

from typing import Any

from chunker import digests
from chunker.config.resolved import UNSPLIT, ResolvedConfig, differences
from chunker.inputs.files import InputFile
from chunker.inputs.remote_files import RemoteFile
from chunker.jobs.cpus import usable_cpus
from chunker.jobs.plan import Plan, finished, make_plan
from chunker.jobs.scanning import Scanner
from chunker.jobs.split_job import SplitJob, open_jobs
from chunker.remote.location import Location
from chunker.reporter import Reporter
from chunker.store.manifest import InputFacts, Manifest
from chunker.store.output import committed, split_names
from chunker.store.uploading import published_manifests
from chunker.text import listing


def current_manifest(job: SplitJob) -> Manifest | None:
    """The output's manifest, if a run would change nothing."""
    output = committed(job.folder)
    if not output or output.fixed_folder != job.folder or output.damaged():
        return None
    return output.manifest if is_current(job, output.manifest) else None


def is_current(job: SplitJob, manifest: Manifest) -> bool:
    """Dates are not trusted: the input is hashed. Rows from Python can only be told by reading them."""
    return (
        manifest.build_settings == job.build_settings
        and manifest.tokenizer.model_dump(include=set(job.tokenizer_origin)) == job.tokenizer_origin
        and job.has_files(manifest.inputs)
        and all(map(_is_unchanged, job.files, manifest.inputs))
    )


def _is_unchanged(file: InputFile, facts: InputFacts) -> bool:
    if isinstance(file, RemoteFile):
        has_size = file.origin.listed.size in (None, facts.size)
        return has_size and file.version is not None and file.version == facts.version
    return file.format != "python" and file.size == facts.size and digests.of_file(file.path) == facts.checksum


def current_published(resolved: ResolvedConfig, jobs: list[SplitJob]) -> dict[str, Manifest] | None:
    """The manifests at the output's URL, if a run would change nothing there."""
    manifests = published_manifests(Location(resolved.url), list(resolved.splits)) if resolved.url else None
    return manifests if manifests and all(is_current(job, manifests[job.name]) for job in jobs) else None


def reasons(job: SplitJob, plan: Plan) -> list[str]:
    """Why the output that is there does not do."""
    if not (output := committed(job.folder)):
        return []
    old, new = output.manifest.build_settings, plan.build_settings
    changed = differences(old.settings, new.settings)
    changed |= {f"the version of {name}": pair for name, pair in differences(old.versions, new.versions).items()}
    found = [f"{what} changed from {before} to {now}" for what, (before, now) in changed.items()]
    if old.share != new.share:
        found.append("its share changed")
    if old.tokenizer != new.tokenizer:
        found.append("the tokenizer changed")
    found += _input_changes(output.manifest.inputs, plan.inputs)
    if damaged := output.damaged():
        found.append(f"missing or cut: {listing(damaged, 3)}")
    return found


def _input_changes(old: list[InputFacts], new: list[InputFacts]) -> list[str]:
    before, now = {facts.name: facts for facts in old}, {facts.name: facts for facts in new}
    changes = {
        "added": [name for name in now if name not in before],
        "removed": [name for name in before if name not in now],
        "changed": [name for name in now if before.get(name, now[name]).checksum != now[name].checksum],
        "in another role or under another id": [
            name for name in now if before.get(name, now[name]).role != now[name].role
        ],
    }
    found = [f"input {change}: {listing(names, 3)}" for change, names in changes.items() if names]
    return ["the input's order changed"] if list(before) != list(now) and not found else found


def status(resolved: ResolvedConfig, reporter: Reporter) -> dict[str, Any]:
    """Writes nothing."""
    scanner = Scanner(None, resolved.run.workers or usable_cpus(), reporter)
    jobs = open_jobs(resolved)
    published = current_published(resolved, jobs) or {}
    splits = {job.name: _job_status(resolved, job, scanner, published.get(job.name)) for job in jobs}
    if not resolved.has_splits:
        return splits[UNSPLIT]
    is_listed = bool(published) or split_names(resolved.output) == list(splits)
    current = all(each["current"] for each in splits.values()) and is_listed
    totals = {key: sum(each[key] for each in splits.values()) for key in ("units", "done", "pending", "stale")}
    return {"output": resolved.place(), "current": current, **totals, "splits": splits}


def _job_status(
    resolved: ResolvedConfig, job: SplitJob, scanner: Scanner, published: Manifest | None
) -> dict[str, Any]:
    if manifest := published or current_manifest(job):
        units = done = len(manifest.units)
        stale, why = 0, []
    else:
        plan, output = make_plan(job, scanner), committed(job.folder)
        units, done, why = len(plan.units), len(finished(job, plan)), reasons(job, plan)
        stale = len({unit.key for unit in output.manifest.units} - {unit.key for unit in plan.units}) if output else 0
    return {
        "output": resolved.place(job.name),
        "current": (published if resolved.url else manifest) is not None,
        "units": units,
        "done": done,
        "pending": units - done,
        "stale": stale,
        "reasons": why,
    }

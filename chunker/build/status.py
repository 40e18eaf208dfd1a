"""`chunker status`: whether an output fits its config and input, what is left to build, and why."""

import json
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from chunker.build.plan import Plan, Unit, finished_units, make_plan
from chunker.build.scanning import Scanner, texts_of
from chunker.build.split_job import SplitJob, open_jobs
from chunker.config.resolved import UNSPLIT, ResolvedConfig, differences
from chunker.files.remote import Location
from chunker.inputs.files import InputFile, RemoteFile
from chunker.reporter import Reporter
from chunker.store.manifest import InputFacts, Manifest
from chunker.store.output import committed_output, split_names
from chunker.store.uploading import published_manifests
from chunker.text import comma_list
from chunker.workers import usable_cpus


@dataclass
class OutputStatus:
    """What is left to do for a config: each split either is current or has a plan."""

    resolved: ResolvedConfig
    jobs: list[SplitJob]
    reporter: Reporter
    plans: dict[str, Plan] = field(default_factory=dict, init=False)
    manifests: dict[str, Manifest] = field(default_factory=dict, init=False)
    corrupt: dict[str, list[str]] = field(default_factory=dict, init=False)  # each split's files with a wrong checksum
    is_published: bool = field(default=False, init=False)  # whether the output's URL is current

    @property
    def complete(self) -> bool:
        return len(self.manifests) == len(self.jobs)

    @property
    def workers(self) -> int:
        return self.resolved.run.workers or usable_cpus()

    def examine_url(self) -> None:
        """Take the published manifests if they are all current. Raise an error if the URL holds other files."""
        if not self.resolved.url:
            return
        found = published_manifests(Location(self.resolved.url), list(self.resolved.splits))
        if found and all(_is_current(job, found[job.name]) for job in self.jobs):
            self.manifests = found
            self.is_published = True

    def examine(self, job: SplitJob, scanner: Scanner, force: bool = False) -> None:
        """Find the split current, or plan it. Every file that would be kept is checked against its checksum."""
        manifest = None if force else current_manifest(job)
        corrupt = job.workspace.corrupt_files(manifest.files) if manifest else []
        if manifest and not corrupt:
            self.manifests[job.name] = manifest
            return
        plan = make_plan(job, scanner)
        self.plans[job.name] = plan
        if not (manifest or force):
            kept = {name: facts for files in finished_units(job, plan).values() for name, facts in files.items()}
            corrupt = job.workspace.corrupt_files(kept)
        self.corrupt[job.name] = corrupt

    def done(self, job: SplitJob, plan: Plan) -> set[str]:
        """Return the keys of the units that are finished and sound."""
        corrupt = set(self.corrupt.get(job.name, ()))
        return {key for key, files in finished_units(job, plan).items() if corrupt.isdisjoint(files)}

    def pending(self, force: bool = False) -> list[tuple[int, SplitJob, Unit]]:
        """List the units to build, each with a number that all tasks agree on."""
        found = []
        for position, job in enumerate(self.jobs):
            if plan := self.plans.get(job.name):
                done = set() if force else self.done(job, plan)
                found += [(n, job, unit) for n, unit in enumerate(plan.units, position) if unit.key not in done]
        return found


def examine_output(resolved: ResolvedConfig, reporter: Reporter) -> OutputStatus:
    """Examine every split without writing anything but the texts of documents that it must convert."""
    state = OutputStatus(resolved, open_jobs(resolved), reporter)
    state.examine_url()
    scanner = Scanner(None, texts_of(resolved), state.workers, reporter)
    if not state.is_published:
        for job in state.jobs:
            state.examine(job, scanner)
    return state


def status(resolved: ResolvedConfig, reporter: Reporter) -> dict[str, Any]:
    """Return what `chunker status --json` prints."""
    state = examine_output(resolved, reporter)
    splits = {job.name: _job_status(state, job) for job in state.jobs}
    if not resolved.has_splits:
        return splits[UNSPLIT]
    is_listed = state.is_published or split_names(resolved.output) == list(splits)
    current = all(each["current"] for each in splits.values()) and is_listed
    totals = {key: sum(each[key] for each in splits.values()) for key in ("units", "done", "pending", "stale")}
    return {"output": resolved.place(), "current": current, **totals, "splits": splits}


def _job_status(state: OutputStatus, job: SplitJob) -> dict[str, Any]:
    plan = state.plans.get(job.name)
    output = committed_output(job.folder) if plan else None
    keys = [unit.key for unit in (plan or state.manifests[job.name]).units]
    done = len(state.done(job, plan) if plan else keys)
    return {
        "output": state.resolved.place(job.name),
        "current": state.is_published if state.resolved.url else not plan,
        "units": len(keys),
        "done": done,
        "pending": len(keys) - done,
        "stale": len({unit.key for unit in output.manifest.units} - set(keys)) if output else 0,
        "reasons": reasons_to_build(job, plan, state.corrupt[job.name]) if plan else [],
    }


def current_manifest(job: SplitJob) -> Manifest | None:
    """Return the output's manifest, if a run would change nothing."""
    output = committed_output(job.folder)
    if not output or output.fixed_folder != job.folder or output.missing_or_truncated():
        return None
    return output.manifest if _is_current(job, output.manifest) else None


def _is_current(job: SplitJob, manifest: Manifest) -> bool:
    """Compare the settings and the input's content. Rows from Python always count as changed."""
    return (
        manifest.build_settings == job.build_settings
        and manifest.tokenizer.model_dump(include=set(job.tokenizer_origin)) == job.tokenizer_origin
        and job.has_files(manifest.inputs)
        and all(map(_is_unchanged, job.files, manifest.inputs))
    )


def _is_unchanged(file: InputFile, facts: InputFacts) -> bool:
    if facts.is_tried_again:
        return False
    if isinstance(file, RemoteFile):
        has_size = file.origin.listed.size in (None, facts.size)
        return has_size and file.version is not None and file.version == facts.version
    return file.format != "python" and file.size == facts.size and file.checksum() == facts.checksum


def reasons_to_build(job: SplitJob, plan: Plan, corrupt: list[str]) -> list[str]:
    """List why the committed output, if there is one, is not current."""
    output = committed_output(job.folder)
    if not output:
        return []
    old = output.manifest.build_settings
    new = plan.build_settings
    changed = differences(old.settings, new.settings)
    changed |= {f"the version of {name}": pair for name, pair in differences(old.versions, new.versions).items()}
    written = partial(json.dumps, ensure_ascii=False)  # as in a config, where "" and null can be seen
    found = [f"{what} changed from {written(before)} to {written(now)}" for what, (before, now) in changed.items()]
    if old.share != new.share:
        found.append("its share changed")
    if old.tokenizer != new.tokenizer:
        found.append("the tokenizer or its chat template changed" if job.config.is_chat else "the tokenizer changed")
    found += _input_changes(output.manifest.inputs, plan.inputs)
    if damaged := output.missing_or_truncated():
        found.append(f"missing or cut: {comma_list(damaged, 3)}")
    if corrupt:
        found.append(f"corrupt: {comma_list(corrupt, 3)}")
    return found


def _input_changes(old: list[InputFacts], new: list[InputFacts]) -> list[str]:
    before = {facts.name: facts for facts in old}
    now = {facts.name: facts for facts in new}
    both = [name for name in now if name in before]
    changes = {
        "added": [name for name in now if name not in before],
        "removed": [name for name in before if name not in now],
        "changed": [name for name in both if before[name].checksum != now[name].checksum],
        "in another role or under another id": [name for name in both if before[name].role != now[name].role],
    }
    found = [f"input {change}: {comma_list(names, 3)}" for change, names in changes.items() if names]
    return ["the input's order changed"] if list(before) != list(now) and not found else found

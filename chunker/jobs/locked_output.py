"""Holding an output: planning on the way in, committing and tidying on the way out."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from chunker.config.resolved import ResolvedConfig
from chunker.errors import BusyError, DataError
from chunker.jobs import plan as plans
from chunker.jobs.plan import Plan, Unit
from chunker.jobs.reporter import Reporter
from chunker.jobs.split_job import SplitJob
from chunker.jobs.status import current_manifest, reasons
from chunker.store.commit import announce_splits, commit, commit_splits, row_lists, settle
from chunker.store.folder import REJECTED, WORK, check_free
from chunker.store.lock import OutputLock, hold
from chunker.store.manifest import FORMAT_VERSION, Manifest, TokenizerFacts, UnitFacts
from chunker.store.output import committed_fingerprint
from chunker.store.workspace import Receipt
from chunker.text import count
from chunker.windows.counts import Counts


@dataclass
class LockedOutput:
    resolved: ResolvedConfig
    jobs: list[SplitJob]
    reporter: Reporter
    lock: OutputLock
    shared: bool  # with other tasks
    plans: dict[str, Plan] = field(default_factory=dict)  # of the splits that have work
    manifests: dict[str, Manifest] = field(default_factory=dict)  # of those that are complete
    stamps: dict[str, list[str]] = field(default_factory=dict)  # of each split's input, before it was looked at

    @property
    def complete(self) -> bool:
        return len(self.manifests) == len(self.jobs)

    def plan(self, force: bool) -> None:
        with self.lock.turn():
            for job in self.jobs:
                self.stamps[job.name] = plans.stamps(job.files)
                saved = plans.saved_plan(job) if self.shared else None
                if saved and plans.still_holds(job, saved):
                    self.plans[job.name] = saved
                elif not force and (manifest := current_manifest(job)):
                    self.manifests[job.name] = manifest
                else:
                    self.plans[job.name] = self._new_plan(job)

    def _new_plan(self, job: SplitJob) -> Plan:
        plan = plans.make_plan(job, self.reporter, spool=True)
        if not self.shared:
            job.workspace.discard_except(plan.work_files() | {"slurm"})
        plans.save_plan(job, plan)
        for reason in reasons(job, plan):
            self.reporter.note(job.about(reason))
        return plan

    def pending(self, force: bool) -> list[tuple[int, SplitJob, Unit]]:
        """Units to build, each with a number that all tasks agree on."""
        found = []
        for position, job in enumerate(self.jobs):
            if plan := self.plans.get(job.name):
                done = {} if force else plans.finished(job, plan)
                found += [(n, job, unit) for n, unit in enumerate(plan.units, position) if unit.key not in done]
        return found

    def commit(self) -> None:
        """Commit if every unit of every split is done. Otherwise that falls to a later task."""
        with self.lock.turn():
            ready = []
            for job in self.jobs:
                self._check_undisturbed(job)
                if plan := self.plans.get(job.name):
                    receipts = plans.finished(job, plan)
                    if len(receipts) < len(plan.units):
                        return
                    ready.append((job, *_describe_output(job, plan, receipts)))
            announce_splits(self.resolved.output, [job.name for job, _, _ in ready])
            for job, draft, small_files in ready:
                self.manifests[job.name] = commit(job.workspace, draft, small_files)
            if self.resolved.has_splits:
                commit_splits(self.resolved.output, list(self.resolved.splits))
            for job in self.jobs:
                settle(job.folder, self.manifests[job.name])

    def _check_undisturbed(self, job: SplitJob) -> None:
        plans.check_unchanged(job, self.stamps[job.name])
        if plan := self.plans.get(job.name):
            superseded = plans.saved_plan(job) != plan
        else:
            superseded = committed_fingerprint(job.folder) != self.manifests[job.name].fingerprint
        if superseded:
            raise BusyError(
                f"{job.folder} was planned again by a task with another config or input, so this task's work is not "
                "committed. Give all tasks the same config."
            )

    def leave(self) -> None:
        """The last to leave a complete output removes the work folders."""
        with self.lock.leaving() as alone:
            if alone and (self.complete or (self.shared and self._completed_by_another())):
                for folder in {self.resolved.output, *(job.folder for job in self.jobs)}:
                    shutil.rmtree(folder / WORK, ignore_errors=True)

    def _completed_by_another(self) -> bool:
        return not self.pending(force=False) and all(map(current_manifest, self.jobs))


@contextmanager
def lock_output(
    resolved: ResolvedConfig, jobs: list[SplitJob], reporter: Reporter, shared: bool
) -> Iterator[LockedOutput]:
    check_free(resolved.output, list(resolved.splits) if resolved.has_splits else ())
    splits = [job.folder for job in jobs if job.name]
    for folder in splits:
        check_free(folder)
    with ExitStack() as stack:
        output = LockedOutput(resolved, jobs, reporter, stack.enter_context(hold(resolved.output, shared)), shared)
        split_locks = [stack.enter_context(hold(folder, shared)) for folder in splits]
        yield output
        for lock in split_locks:
            with lock.leaving():
                pass
        output.leave()


def _describe_output(job: SplitJob, plan: Plan, receipts: dict[str, Receipt]) -> tuple[Manifest, dict[str, bytes]]:
    units = [
        UnitFacts(key=unit.key, input=unit.input, first_sample=unit.first_sample, counts=receipts[unit.key].counts)
        for unit in plan.units
    ]
    counts = sum((unit.counts for unit in units), Counts())
    small_files, repeated_ids = row_lists(job.workspace, plan.inputs, units)
    if not counts.samples:
        first = small_files[REJECTED].partition(b"\n")[0].decode()
        raise DataError(job.about(f"every row is bad ({count(counts.rows, 'row')} read). The first: {first}"))
    tokenizer = job.load_tokenizer()
    small_files |= {f"tokenizer/{name}": data for name, data in tokenizer.files(job.source.length_limit).items()}
    draft = Manifest(
        format_version=FORMAT_VERSION,
        fingerprint="",
        settings=plan.build_settings.settings,
        versions=plan.build_settings.versions,
        tokenizer=TokenizerFacts(
            **job.tokenizer_origin, fingerprint=plan.build_settings.tokenizer, **dict(tokenizer.spec)
        ),
        labelled=plan.labelled,
        counts=counts,
        repeated_ids=repeated_ids,
        inputs=plan.inputs,
        units=units,
        files={name: facts for unit in units for name, facts in receipts[unit.key].files.items()},
    )
    return draft, small_files

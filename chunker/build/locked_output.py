"""Locking an output, and planning, committing and tidying it while the lock is held."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from chunker.build.plan import Plan, check_unchanged, is_still_valid, load_plan, save_plan
from chunker.build.scanning import Scanner, texts_of
from chunker.build.split_job import SplitJob
from chunker.build.status import OutputStatus, current_manifest, reasons_to_build
from chunker.build.tally import draft_manifest, stop_at_bad_documents
from chunker.config.resolved import ResolvedConfig
from chunker.errors import BusyError, ConfigError
from chunker.files.remote import Location
from chunker.inputs.text_folder import TextFolder
from chunker.reporter import Reporter
from chunker.store.commit import announce_splits, commit, commit_splits, finish_commit
from chunker.store.folder import MANIFEST, SPOOL, TEXTS, WORK, check_free, is_unit_file
from chunker.store.input_record import record_files, record_search
from chunker.store.lock import OutputLock, hold, is_held
from chunker.store.manifest import SplitsManifest, read_manifest
from chunker.store.output import committed_fingerprint
from chunker.store.uploading import publish


@dataclass
class LockedOutput(OutputStatus):
    """An output while this process may write to it."""

    lock: OutputLock
    shared: bool  # with other tasks
    stamps: dict[str, list[str]] = field(default_factory=dict)  # of each split's input, before it was looked at

    def plan(self, force: bool = False) -> None:
        """Find each split current, or give it a plan. Tasks use the plan that the first of them saved."""
        with self.lock.turn():
            for job in self.jobs:
                self.stamps[job.name] = [file.stamp for file in job.files]
                record_search(self.resolved.place(job.name), job.config.input)
        self.examine_url()
        if self.is_published and not force:
            return
        self.manifests = {}
        self.is_published = False
        scanner = Scanner(self.resolved.output / SPOOL, texts_of(self.resolved, force), self.workers, self.reporter)
        with self.lock.turn():
            for job in self.jobs:
                saved = load_plan(job) if self.shared else None
                if saved and is_still_valid(job, saved):
                    self.plans[job.name] = saved
                    continue
                self.examine(job, scanner, force)
                if plan := self.plans.get(job.name):
                    self._prepare(job, plan)

    def _prepare(self, job: SplitJob, plan: Plan) -> None:
        """Say why the split is built, delete its corrupt unit files, and make its work folder ready."""
        stop_at_bad_documents(job, plan)
        corrupt = self.corrupt.pop(job.name)
        for reason in reasons_to_build(job, plan, corrupt):
            self.reporter.note(job.about(reason))
        for name in filter(is_unit_file, corrupt):  # a commit writes the others anew in any case
            job.workspace.locate(name).unlink()
        if self.shared:
            save_plan(job, plan)
        else:
            job.workspace.discard_except({"slurm", "lease", *(unit.key for unit in plan.units)})

    def commit(self, upload_all: bool = False) -> None:
        """Commit if every unit of every split is done. Otherwise that falls to a later task."""
        with self.lock.turn():
            if self.is_published:
                self._record_input()
                return
            for job in self.jobs:
                self._check_undisturbed(job)
            if self.pending():
                return
            planned = [job for job in self.jobs if job.name in self.plans]
            drafts = [draft_manifest(job, self.plans[job.name], self.workers) for job in planned]
            announce_splits(self.resolved.output, [job.name for job in planned])
            for job, draft in zip(planned, drafts, strict=True):
                self.manifests[job.name] = commit(job.workspace, *draft)
            self.manifests = {job.name: self.manifests[job.name] for job in self.jobs}
            if self.resolved.has_splits:
                commit_splits(self.resolved.output, {name: each.fingerprint for name, each in self.manifests.items()})
            for job in self.jobs:
                finish_commit(job.folder, self.manifests[job.name])
            if self.resolved.url:
                self.reporter.note(f"uploading to {self.resolved.place()}")
                publish(Location(self.resolved.url), self.resolved.output, self.manifests, upload_all, self.reporter)
            self._record_input()
            checksums = {facts.checksum for manifest in self.manifests.values() for facts in manifest.inputs}
            TextFolder(self.resolved.output / TEXTS).remove_all_but(checksums)  # never a shared folder

    def _record_input(self) -> None:
        for job in self.jobs:
            inputs = self.manifests[job.name].inputs
            record_files(self.resolved.place(job.name), job.config.input, job.files, self.stamps[job.name], inputs)

    def _check_undisturbed(self, job: SplitJob) -> None:
        check_unchanged(job, self.stamps[job.name])
        if plan := self.plans.get(job.name):
            superseded = self.shared and getattr(load_plan(job), "digest", None) != plan.digest
        else:
            superseded = committed_fingerprint(job.folder) != self.manifests[job.name].fingerprint
        if superseded:
            raise BusyError(
                f"{job.folder} was planned again by a task with another config or input, so this task's work is not "
                "committed. Give all tasks the same config."
            )

    def leave(self) -> None:
        """Release the lock. The last process to leave a complete output removes the work folders."""
        with self.lock.leaving() as alone:
            if alone and (self.complete or (self.shared and self._completed_by_another())):
                for folder in {self.resolved.output, *(job.folder for job in self.jobs)}:
                    shutil.rmtree(folder / WORK, ignore_errors=True)

    def _completed_by_another(self) -> bool:
        return not self.pending() and all(map(current_manifest, self.jobs))


def check_shared_folder(resolved: ResolvedConfig) -> None:
    if resolved.url and not resolved.run.work_dir:
        raise ConfigError(
            f"run.work_dir: tasks build {resolved.place()} in a folder that all of them can reach. "
            "Name one, on a file system that they share."
        )


@contextmanager
def lock_output(
    resolved: ResolvedConfig, jobs: list[SplitJob], reporter: Reporter, shared: bool
) -> Iterator[LockedOutput]:
    if shared:
        check_shared_folder(resolved)
    built = read_manifest(resolved.output / MANIFEST) if resolved.url else None
    splits_changed = built and isinstance(built, SplitsManifest) != resolved.has_splits
    if splits_changed and not is_held(resolved.output):
        shutil.rmtree(resolved.output)  # this folder is chunker's own, and only the store's content counts
    check_free(resolved.output, list(resolved.splits) if resolved.has_splits else ())
    split_folders = [job.folder for job in jobs if job.name]
    for folder in split_folders:
        check_free(folder)
    with ExitStack() as stack:
        output = LockedOutput(resolved, jobs, reporter, stack.enter_context(hold(resolved.output, shared)), shared)
        split_locks = [stack.enter_context(hold(folder, shared)) for folder in split_folders]
        if not shared:  # a run that is alone scans the input anew, so a spool serves no later one
            shutil.rmtree(resolved.output / SPOOL, ignore_errors=True)
            stack.callback(shutil.rmtree, resolved.output / SPOOL, ignore_errors=True)
        yield output
        for lock in split_locks:
            with lock.leaving():  # leaving the block releases the lock
                pass
        output.leave()

"""The passes over a RayCronJob, which also run those of its jobs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from ..._common.clock import timestamp
from ..._common.errors import RayOpsError
from ..._engine.actions import ActionLog
from ..._engine.context import Context, Wait
from ..._kube.client import Client
from ..._store.code import read_code, render_code
from ..._store.raycronjob import CronRecord
from ..._store.rayjob import CRON_JOB_LABEL, JobRecord
from ..._store.records import list_records, read_record, write_record
from ..owner.code import keep_code
from ..owner.paths import nested_at
from ..owner.reconcile import OwnerReconciler
from ..owner.steps import Step, SyncObjects
from ..raycluster.edit.preflight import QuotaExceeded
from ..raycluster.steps.apply import random_suffix
from ..rayjob.plan import JobPolicy
from ..rayjob.reconcile import JobReconciler
from .plan import Prepare, RemoveJob, RunJobs, SkipTick, StartJob, StoreCode, plan_cron_job, tick_of


def own_jobs(client: Client, cron: CronRecord) -> list[JobRecord]:
    """Oldest first."""
    jobs = list_records(client, JobRecord, label=f"{CRON_JOB_LABEL}={cron.name}")
    return sorted((job for job in jobs if cron.owns(job.metadata)), key=tick_of)


class CronReconciler(OwnerReconciler[CronRecord]):
    policy: JobPolicy

    def __init__(
        self, context: Context, cron: CronRecord, policy: JobPolicy, package: Callable[[], bytes] | None = None
    ) -> None:
        super().__init__(context, cron, policy)
        self._package = package
        #: By UID and whether the job is being removed.
        self._of_jobs: dict[tuple[str, bool], JobReconciler] = {}

    def plan(self) -> Iterator[Step]:
        jobs = own_jobs(self.client, self.record)
        uids = {job.uid for job in jobs}
        self._of_jobs = {key: reconciler for key, reconciler in self._of_jobs.items() if key[0] in uids}
        return plan_cron_job(self.record, jobs, self.policy, random_suffix(), self.client.now())

    def take(self, step: Step) -> Wait | None:
        if isinstance(step, RemoveJob):
            return self._run(step.job.with_state(deleting=True))
        if isinstance(step, RunJobs):
            return self._run_all(step)
        if isinstance(step, StartJob):
            self._start(step.job)
        elif isinstance(step, Prepare):
            self._prepare(step.job)
        elif isinstance(step, StoreCode):
            self._store_code(step)
        elif isinstance(step, SkipTick):
            self.context.log.add("skip", "Tick", f"RayJob {step.running} still runs", timestamp(step.tick))
        else:
            return super().take(step)
        return None

    def _store_code(self, step: StoreCode) -> None:
        keep_code(self, self._package() if self._package else None)
        for job in step.jobs if self.record.state.code_in_secret else ():
            reconciler = self._reconciler(job)
            reconciler.record, reconciler.previews = job, self.previews
            keep_code(reconciler, None)

    def _prepare(self, job: JobRecord) -> None:
        if self.previews:
            aside = dataclasses.replace(self.context, log=ActionLog(), plan_assignment=lambda *_: ())
            try:
                with nested_at("spec.jobTemplate", self.context.warnings):
                    JobReconciler(aside, job, dataclasses.replace(self.policy, wait=False)).preview(self.coming)
            except QuotaExceeded as error:
                self.context.warnings.append(f"As things are, its next job would not start. {error}")

    def _start(self, job: JobRecord) -> None:
        live = read_record(self.client, JobRecord, job.name)
        if live and not self.record.owns(live.metadata):
            raise RayOpsError(f"RayCronJob {self.record.name} needs the name of RayJob {job.name}. Remove that job.")
        code = read_code(self.client, self.record) if job.state.package else b""
        job = live or write_record(self.client, job)
        if code:
            self._reconciler(job).take(SyncObjects([render_code(job, code)]))
        self.context.log.add("create", job.KIND, "scheduled", job.name)

    def _run_all(self, step: RunJobs) -> Wait:
        waits, errors = [Wait(step.seconds)], []
        for job in step.jobs:
            try:
                waits += filter(None, [self._run(job)])
            except RayOpsError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return min(waits)

    def _run(self, job: JobRecord) -> Wait | None:
        reconciler = self._reconciler(job)
        if self.previews:
            reconciler.preview(self.coming)
            return None
        return reconciler.reconcile(job)

    def _reconciler(self, job: JobRecord) -> JobReconciler:
        key = (job.uid, job.deleting)
        if key not in self._of_jobs:
            self._of_jobs[key] = JobReconciler(self.context, job, dataclasses.replace(self.policy, gives_way=False))
        return self._of_jobs[key]

"""A RayCronJob, as the keeper or a teardown drives it, and as a task sets it up."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..._engine.actions import ActionLog
from ..._engine.context import Context, Wait
from ..._engine.driver import describe
from ..._engine.kind import Errand
from ..._engine.plan import RunPlan
from ..._engine.step import Preview, Step, Store
from ..._store.raycronjob import CronRecord
from ..._store.rayjob import JobRecord
from ..._store.records import read_record
from ..owner.assign import Assign
from ..owner.code import KeepCode, stays_in_config_map
from ..owner.kind import OwnerKind, Terms
from ..owner.paths import nested_at
from ..raycluster.edit.preflight import QuotaExceeded
from ..raycluster.steps.apply import random_suffix
from ..rayjob.kind import JobKind
from .plan import new_job, plan_cron_job, tick_of, with_last_success
from .results import with_results


def own_jobs(context: Context, cron: CronRecord) -> list[JobRecord]:
    """Oldest first."""
    return sorted(context.records.jobs(cron), key=tick_of)


class CronKind(OwnerKind[CronRecord]):
    def plan_whole(self) -> Iterator[Step]:
        # A job may have ended and deleted itself in its last pass.
        kinds, jobs = [child.kind for child in self.children.values()], own_jobs(self.context, self.record)
        cron = with_last_success(self.record, (kind.record for kind in kinds))
        gone = [kind.record for kind in kinds if kind.is_deleted]
        if not cron.deleting and (noted := with_results(cron, [*jobs, *gone], gone)) != cron:
            yield Store(cron := with_last_success(noted, jobs))
        yield from plan_cron_job(cron, jobs, random_suffix(), self.client.now())


class CronSetup(OwnerKind[CronRecord]):
    """Only the keeper starts a job, so that a task's preview stays true."""

    def __init__(self, context: Context, cron: CronRecord, terms: Terms, package: Callable[[], bytes] | None) -> None:
        super().__init__(context, cron, terms)
        self._package = package

    def plan_whole(self) -> Iterator[Step]:
        cron, now = self.record, self.client.now()
        yield CheckJob(new_job(cron, cron.schedule().after(max(now, cron.state.settled_until)), random_suffix(), now))
        yield Assign(is_needed=True, is_required=True)
        yield KeepCode(self._package() if self._package else None)
        if not stays_in_config_map(self):
            jobs = own_jobs(self.context, cron)
            yield from (MoveCode(job.name) for job in jobs if job.state.stored_code and not job.state.code_in_secret)


@dataclass(frozen=True)
class CheckJob(Step):
    """Has the server check a job like those to come."""

    job: JobRecord

    def describe(self, kind: CronSetup, preview: Preview) -> None:
        context = kind.context
        aside = dataclasses.replace(context, log=ActionLog(), plan=RunPlan(), plan_assignment=lambda *_: ())
        try:
            with nested_at("spec.jobTemplate", context.warnings):
                describe(JobKind(aside, self.job, dataclasses.replace(kind.terms, wait=False)), Preview(preview.coming))
        except QuotaExceeded as error:
            context.warnings.append(f"As things are, its next job would not start. {error}")


@dataclass(frozen=True)
class MoveCode(Step):
    """A job's copy of the code moves to a Secret along with the cron job's."""

    name: str

    def describe(self, kind: CronSetup, preview: Preview) -> None:
        if job := read_record(kind.client, JobRecord, self.name):
            KeepCode().describe(Errand(kind.context, job, ()), preview)

    def apply(self, kind: CronSetup) -> Wait | None:
        job = read_record(kind.client, JobRecord, self.name)
        return kind.child(job.uid, lambda: Errand(kind.context, job, [KeepCode()])).outcome() if job else None

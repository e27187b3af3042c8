"""From a RayCronJob's record, its jobs and the time to the steps that start and remove jobs."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

from ..._common.clock import parse_time, timestamp
from ..._manifest.raycluster.kueue import FOR_PODS
from ..._store.code import code_refs
from ..._store.raycronjob import FORBID, REPLACE, CronRecord
from ..._store.rayjob import CRON_JOB_LABEL, JobRecord
from ..owner import steps
from ..owner.edit import OwnerChange
from ..owner.steps import Await, OwnerPolicy, Step, Store, SyncObjects
from ..rayjob import rules
from ..rayjob.edit import JobChange

_TICK = "ray.io/cronjob-scheduled-timestamp"


@dataclass(frozen=True)
class StartJob(Step):
    """Stores the job's record and its code. A job of that name counts as started."""

    job: JobRecord


@dataclass(frozen=True)
class SkipTick(Step):
    tick: int
    running: str


@dataclass(frozen=True)
class RemoveJob(Step):
    job: JobRecord


@dataclass(frozen=True)
class RunJobs(Step):
    """One pass over each. A job that waits or fails does not hold up the others."""

    jobs: Sequence[JobRecord]
    #: Until the next tick.
    seconds: float


@dataclass(frozen=True)
class Prepare(Step):
    """A task has the server check a job like those to come."""

    job: JobRecord


@dataclass(frozen=True)
class StoreCode(Step):
    """A task stores the code of the jobs to come. Those that there are have copies, which move along with it."""

    jobs: Sequence[JobRecord]


def plan_cron_job(
    cron: CronRecord, jobs: Sequence[JobRecord], policy: OwnerPolicy, suffix: str, now: float
) -> Iterator[Step]:
    """`jobs` are oldest first. Only the keeper starts one, so that a task's preview stays true."""
    if cron.deleting:
        yield from map(RemoveJob, jobs)
        yield SyncObjects((), code_refs(cron))
        yield steps.Assign(is_needed=False)
        yield steps.DeleteRecord(cron)
    elif policy.attended:
        yield Prepare(new_job(cron, cron.schedule().after(max(now, cron.state.settled_until)), suffix, now))
        yield steps.Assign(is_needed=True)
        yield StoreCode([job for job in jobs if job.state.stored_code and not job.state.code_in_secret])
    else:
        yield from _keep(cron, jobs, suffix, now)


def _keep(cron: CronRecord, jobs: Sequence[JobRecord], suffix: str, now: float) -> Iterator[Step]:
    # A job runs only once its tick is stored, so that not even one which deletes itself can be started twice.
    jobs = [job for job in jobs if tick_of(job) <= cron.state.settled_until]
    schedule, cron = cron.schedule(), with_fresh_status(cron, jobs)
    tick = None if cron.spec.get("suspend") else schedule.latest(cron.state.settled_until, now)
    if tick:
        cron = yield from _fire(cron, [job for job in jobs if is_active(job)], tick, suffix, now)
    yield Store(cron)
    if tick:
        yield Await()
    ended = [job for job in jobs if not is_active(job)]
    surplus = {job.name for job in ended[: max(len(ended) - cron.history_limit, 0)]}
    jobs = [job.with_state(deleting=True) if job.name in surplus else job for job in jobs]
    has_work = [job for job in jobs if job.deleting or _has_work(job)]
    yield RunJobs(has_work, max(schedule.after(cron.state.settled_until) - now, 0.0) or 3600.0)


def _fire(
    cron: CronRecord, active: Sequence[JobRecord], tick: int, suffix: str, now: float
) -> Generator[Step, None, CronRecord]:
    if active and cron.concurrency == FORBID:
        yield SkipTick(tick, active[-1].name)
    else:
        yield from map(RemoveJob, active if cron.concurrency == REPLACE else ())
        yield StartJob(new_job(cron, tick, suffix, now))
        cron = cron.with_status(lastScheduleTime=timestamp(tick))
    return cron.with_state(settled_until=tick)


def new_job(cron: CronRecord, tick: int, suffix: str, now: float) -> JobRecord:
    written = cron.document["metadata"].get("labels", {})
    metadata = {
        "name": f"{cron.name}-{tick // 60}",
        "namespace": cron.document["metadata"].get("namespace"),
        "labels": {**{key: written[key] for key in FOR_PODS if key in written}, CRON_JOB_LABEL: cron.name},
        "annotations": {_TICK: timestamp(tick)},
    }
    document = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata, "spec": cron.spec["jobTemplate"]}
    change = OwnerChange(document, settings=cron.state.settings, keeper={**cron.state.keeper, "enabled": True})
    edit = JobChange(change, cron.state.package, code_has_credentials=cron.state.code_has_credentials)
    job = edit.apply(JobRecord(document), suffix, now)
    owners = {"ownerReferences": [cron.owner_reference()]} if cron.uid else {}
    return dataclasses.replace(job, metadata=owners).with_state(
        stored_code=cron.state.package, code_in_secret=cron.state.code_in_secret
    )


def with_fresh_status(cron: CronRecord, jobs: Sequence[JobRecord]) -> CronRecord:
    successes = [job.status["endTime"] for job in jobs if job.status.get("jobStatus") == "SUCCEEDED"]
    return cron.with_status(
        active=[job.name for job in jobs if is_active(job)] or None,
        lastSuccessfulTime=max([*successes, cron.status.get("lastSuccessfulTime", "")]) or None,
    )


def tick_of(job: JobRecord) -> float:
    return parse_time(job.document["metadata"].get("annotations", {}).get(_TICK))


def is_active(job: JobRecord) -> bool:
    return not rules.is_finished(job) and rules.phase(job) != rules.SUSPENDED


def _has_work(job: JobRecord) -> bool:
    return not rules.is_finished(job) or bool(rules.pending_cleanups(job) or job.state.stored_code)

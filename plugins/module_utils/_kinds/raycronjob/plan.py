"""From a RayCronJob's record, its jobs and the time to the steps that start and remove jobs."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Iterable, Iterator, Sequence

from ..._common.clock import parse_time, timestamp
from ..._engine.step import Await, Step, Store, SyncObjects
from ..._manifest.raycluster.kueue import FOR_PODS
from ..._store.code import code_refs
from ..._store.placeholders import with_placeholders
from ..._store.raycronjob import FORBID, REPLACE, CronRecord
from ..._store.rayjob import CRON_JOB_LABEL, JobRecord
from ..owner.assign import DeleteRecord
from ..owner.edit import OwnerChange
from ..rayjob import rules
from ..rayjob.edit import JobChange
from ..rayjob.recovery import Recovery
from .steps import AwaitJobs, AwaitLeases, MarkForRemoval, RunJobs, SkipTick, StartJob

_TICK = "ray.io/cronjob-scheduled-timestamp"


def plan_cron_job(cron: CronRecord, jobs: Sequence[JobRecord], suffix: str, now: float) -> Iterator[Step]:
    """`jobs` are oldest first."""
    if cron.deleting:
        yield from _remove(jobs)
        yield SyncObjects((), code_refs(cron))
        yield DeleteRecord()
        return
    schedule = cron.schedule()
    tick = None if cron.spec.get("suspend") else schedule.latest(cron.state.settled_until, now)
    # A job runs only once its tick is stored, so that not even one which deletes itself can be started twice.
    half_made = [job for job in jobs if _is_half_made(cron, job)]
    started = [job for job in jobs if job not in half_made]
    ended = [job for job in started if not is_active(job)]
    going = [*(job for job in half_made if tick_of(job) != tick), *ended[: max(len(ended) - cron.history_limit, 0)]]
    working = [job for job in jobs if job in going or job.deleting or (job in started and _has_work(job))]

    # Before the tick, which may fail, and which must not be decided by what the records said before an outage.
    yield from map(MarkForRemoval, going)
    yield RunJobs(working)
    cron = with_fresh_status(cron, started)
    if tick:
        cron = yield from _fire(cron, [job for job in started if is_active(job)], tick, suffix, now)
    yield Store(cron)
    yield Await() if tick else AwaitJobs(working, max(schedule.after(cron.state.settled_until) - now, 0.0) or 3600.0)


def _fire(
    cron: CronRecord, active: Sequence[JobRecord], tick: int, suffix: str, now: float
) -> Generator[Step, None, CronRecord]:
    if cron.concurrency in (FORBID, REPLACE):
        yield AwaitLeases(tick, active)
    if active and cron.concurrency == FORBID:
        yield SkipTick(tick, active[-1].name)
    else:
        yield from _remove(active if cron.concurrency == REPLACE else ())
        yield StartJob(new_job(cron, tick, suffix, now))
        cron = cron.with_status(lastScheduleTime=timestamp(tick))
    return cron.with_state(settled_until=tick)


def _remove(jobs: Sequence[JobRecord]) -> Iterator[Step]:
    yield from map(MarkForRemoval, jobs)
    yield RunJobs(jobs)
    yield AwaitJobs(jobs)


def _is_half_made(cron: CronRecord, job: JobRecord) -> bool:
    is_new = rules.phase(job) == rules.INITIALIZING and not job.state.submitted_to and not job.state.restarts
    return is_new and tick_of(job) > parse_time(cron.status.get("lastScheduleTime"))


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
    recovery = {name: value for name, value in cron.state.options.items() if name in Recovery._fields}
    edit = JobChange(
        change, cron.state.package, code_has_credentials=cron.state.code_has_credentials, recovery=recovery
    )
    job = edit.apply(JobRecord(document), suffix, now)
    owners = {"ownerReferences": [cron.owner_reference()]} if cron.uid else {}
    return dataclasses.replace(
        job, metadata={**owners, "labels": with_placeholders(cron).manifest_labels()}
    ).with_state(stored_code=cron.state.package, code_in_secret=cron.state.code_in_secret)


def with_fresh_status(cron: CronRecord, jobs: Sequence[JobRecord]) -> CronRecord:
    return with_last_success(cron, jobs).with_status(active=[job.name for job in jobs if is_active(job)] or None)


def with_last_success(cron: CronRecord, jobs: Iterable[JobRecord]) -> CronRecord:
    successes = [job.status.get("endTime", "") for job in jobs if job.status.get("jobStatus") == "SUCCEEDED"]
    return cron.with_status(lastSuccessfulTime=max([*successes, cron.status.get("lastSuccessfulTime", "")]) or None)


def tick_of(job: JobRecord) -> float:
    return parse_time(job.document["metadata"].get("annotations", {}).get(_TICK))


def is_active(job: JobRecord) -> bool:
    return not rules.is_finished(job) and rules.phase(job) != rules.SUSPENDED


def _has_work(job: JobRecord) -> bool:
    return not rules.is_finished(job) or bool(rules.pending_cleanups(job) or job.state.stored_code)


def next_ticks(cron: CronRecord, now: float, count: int) -> list[int]:
    schedule, ticks = cron.schedule(), list[int]()
    since = schedule.latest(cron.state.settled_until, now) or cron.state.settled_until
    for _ in range(0 if cron.spec.get("suspend") else count):
        ticks.append(since := schedule.after(since))
    return ticks

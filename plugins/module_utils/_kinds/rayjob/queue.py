"""A RayJob whose cluster waits for Kueue, or has been evicted by it."""

from __future__ import annotations

from ..._common.clock import parse_time
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..raycluster.status.compute import QUEUED
from . import rules


def is_queued(job: JobRecord) -> bool:
    return job.status.get("reason") == QUEUED


def with_queue_status(job: JobRecord, own_cluster: ClusterRecord | None) -> JobRecord:
    """Says why the job waits, and starts its deadlines at the admission."""
    conditions = own_cluster.status.get("conditions", ()) if own_cluster else ()
    queued = next((item for item in conditions if item["type"] == QUEUED), None)
    if queued and rules.phase(job) == rules.INITIALIZING:
        if queued["status"] == "True":
            return job.with_status(reason=QUEUED, message=queued["message"])
        job = job.with_status(startTime=max(job.status["startTime"], queued["lastTransitionTime"], key=parse_time))
    return without_queue_status(job)


def without_queue_status(job: JobRecord) -> JobRecord:
    return job.with_status(reason=None, message=None) if is_queued(job) else job


def after_eviction(job: JobRecord, head: str, suffix: str, now: float) -> JobRecord:
    """An eviction is no failure of the job. It starts over on the same cluster, whose Workload has its place."""
    if rules.may_have_started(job) and not job.state.stopping and not job.spec.get("suspend"):
        job = rules.new_attempt(job, suffix, now, in_place=True)
    return job.with_state(evicted_head=head)

"""A RayJob's status, given what Ray says."""

from __future__ import annotations

import math

from ..._common.clock import parse_time
from ..._common.objects import Json
from ..._common.words import end_of
from ..._store.incidents import merged
from ..._store.rayjob import JobRecord
from ..raycluster.status.access import describe_access
from . import rules
from .attempts import NOTICE_SECONDS
from .cause import Cause, Evidence, cause_of, cause_of_a_loss
from .log import WITHHELD, LogEnd
from .observe import JobView
from .recovery import CLUSTER_GONE

_LOST = "Ray no longer knows the job: the head was restarted, and the cluster has no GCS fault tolerance"
_SETUP_CHARACTERS = 20_000


def as_ray_has_it(job: JobRecord, view: JobView, now: float) -> JobRecord:
    """Ray's word comes first: a job that has ended in time stays so, however late anyone looks."""
    report = view.report
    if rules.is_finished(job):
        return rules.with_log(job, view.log) if report else job
    if not report:
        # Ray takes an id only once, so an attempt can be sent again to whatever would remember it.
        is_unsent = rules.phase(job) == rules.INITIALIZING and view.memory == job.state.submitted_to
        if not rules.may_have_started(job) or (not view.is_gone and (view.silence or is_unsent)):
            return job
        job = rules.with_log(job, view.log._replace(is_cut=True)) if view.log.text else job
        return stopped(job, now) if _is_stopping(job) else _with_incidents(_lost(job, view, now), view)
    if view.cluster and rules.phase(job) == rules.INITIALIZING:
        # Also for one that was submitted by a run that died before it could say so.
        job = job.with_status(dashboardURL=describe_access(view.cluster.spec)["dashboard_url"].partition("://")[2])
    job = rules.with_report(job, report)
    if view.runs:
        return job
    return _with_incidents(_as_it_has_ended(job, view, report, now), view)


def _as_it_has_ended(job: JobRecord, view: JobView, report: Json, now: float) -> JobRecord:
    job, end = rules.with_log(job, view.log), min((report.get("end_time") or 0) / 1000 or now, now)
    # One that had to be ended before it could start counts as failed in Ray.
    never_started = report["status"] == "FAILED" and not report.get("driver_node_id")
    if _is_stopping(job) and (report["status"] == "STOPPED" or never_started):
        return stopped(job.with_status(jobStatus="STOPPED"), now)
    if report["status"] != "FAILED":
        return rules.ended(job, end)
    cause = cause_of(report, None if view.log == WITHHELD else view.log.text, _evidence(job, view))
    # Ray's message is all the log that there is of a job whose driver never ran, as when pip has failed.
    return _failed(
        rules.with_log(job, LogEnd(end_of(report["message"], _SETUP_CHARACTERS))) if never_started else job, cause, end
    )


def _lost(job: JobRecord, view: JobView, now: float) -> JobRecord:
    what, cluster = f"{view.silence} while the job ran" if view.is_gone else _LOST, view.cluster
    if not cluster or cluster.deleting or cluster.spec.suspended:
        return _failed(job, Cause(CLUSTER_GONE, what), now)
    return _failed(job, cause_of_a_loss(what, _evidence(job, view)), now)


def _failed(job: JobRecord, cause: Cause, end: float) -> JobRecord:
    return rules.ended(job, end, reason="AppFailed", message=cause.message, cause=cause.reason)


def _incidents(job: JobRecord, view: JobView) -> list[Json]:
    """Those of the attempt's cluster in its time, but for what the job has from an earlier attempt there."""
    found = merged(view.cluster.state.incidents if view.cluster else (), view.incidents)
    known = {incident["id"] for incident in job.state.incidents}
    start, end = parse_time(job.status["startTime"]), ((view.report or {}).get("end_time") or math.inf) / 1000
    return [one for one in found if start <= parse_time(one["time"]) <= end + NOTICE_SECONDS and one["id"] not in known]


def _evidence(job: JobRecord, view: JobView) -> Evidence:
    groups = (view.cluster.spec.head, *view.cluster.spec.groups) if view.cluster else ()
    of_ray = {"", *(group.ray_container["name"] for group in groups)}
    since = job.status.get("rayJobInfo", {}).get("startTime", "")
    during = [one for one in _incidents(job, view) if one["time"] >= since and one["container"] in of_ray]
    return Evidence(during, view.failed_work)


def _with_incidents(job: JobRecord, view: JobView) -> JobRecord:
    return job.with_state(incidents=merged(job.state.incidents, _incidents(job, view)))


def stopped(job: JobRecord, now: float) -> JobRecord:
    """Once Ray no longer runs a job that was asked to stop, or never has."""
    stopping = job.state.stopping
    if rules.why_pending(job):
        job = job.with_status(jobStatus="STOPPED", message=None)
    if not stopping:
        return job.with_status(jobDeploymentStatus=rules.SUSPENDED)
    if not stopping["reason"]:
        job = job.with_status(jobStatus=job.status.get("jobStatus", "STOPPED"))
    # An attempt that had already failed, and was about to be tried again, keeps its cause.
    failure = {key: job.status[key] for key in ("cause", "message")} if job.status.get("cause") else {}
    return rules.ended(job, now, **stopping).with_status(**failure)


def describe_run(job: JobRecord) -> str:
    status = job.status
    since = status.get("rayJobInfo", {}).get("startTime", status["startTime"])
    waits = rules.why_pending(job) and f". {rules.why_pending(job)}"
    return f"job {status['jobId']}, which has been on RayCluster {status['rayClusterName']} since {since}{waits}"


def _is_stopping(job: JobRecord) -> bool:
    return bool(job.state.stopping or job.spec.get("suspend"))

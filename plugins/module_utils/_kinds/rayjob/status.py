"""A RayJob's status, given what Ray says."""

from __future__ import annotations

from ..._store.rayjob import JobRecord
from ..raycluster.status.access import describe_access
from . import rules
from .failure import cause_of
from .observe import JobView

_LOST = "Ray no longer knows the job: the head was restarted, and the cluster has no GCS fault tolerance"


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
        lost = f"{view.silence} while the job ran" if view.is_gone else _LOST
        return stopped(job, now) if _is_stopping(job) else rules.ended(job, now, reason="AppFailed", message=lost)
    if view.cluster and rules.phase(job) == rules.INITIALIZING:
        # Also for one that was submitted by a run that died before it could say so.
        job = job.with_status(dashboardURL=describe_access(view.cluster.spec)["dashboard_url"].partition("://")[2])
    job = rules.with_report(job, report)
    if view.runs:
        return job
    job, end = rules.with_log(job, view.log), min((report.get("end_time") or 0) / 1000 or now, now)
    # One that had to be ended before it could start counts as failed in Ray.
    never_started = report["status"] == "FAILED" and not report.get("driver_node_id")
    if _is_stopping(job) and (report["status"] == "STOPPED" or never_started):
        return stopped(job.with_status(jobStatus="STOPPED"), now)
    if report["status"] != "FAILED":
        return rules.ended(job, end)
    return rules.ended(job, end, reason="AppFailed", message=cause_of(report["message"], view.log.text))


def stopped(job: JobRecord, now: float) -> JobRecord:
    """Once Ray no longer runs a job that was asked to stop, or never has."""
    stopping = job.state.stopping
    if rules.why_pending(job):
        job = job.with_status(jobStatus="STOPPED", message=None)
    if not stopping:
        return job.with_status(jobDeploymentStatus=rules.SUSPENDED)
    if not stopping["reason"]:
        job = job.with_status(jobStatus=job.status.get("jobStatus", "STOPPED"))
    return rules.ended(job, now, **stopping)


def describe_run(job: JobRecord) -> str:
    status = job.status
    since = status.get("rayJobInfo", {}).get("startTime", status["startTime"])
    waits = rules.why_pending(job) and f". {rules.why_pending(job)}"
    return f"job {status['jobId']}, which has been on RayCluster {status['rayClusterName']} since {since}{waits}"


def _is_stopping(job: JobRecord) -> bool:
    return bool(job.state.stopping or job.spec.get("suspend"))

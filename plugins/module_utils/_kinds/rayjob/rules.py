"""A RayJob's states, deadlines and cleanup rules."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Iterable
from typing import NamedTuple

from ..._common.clock import parse_time, timestamp
from ..._common.objects import Json
from ..._engine import operation
from ..._store.rayjob import JobRecord
from . import recovery
from .attempts import with_attempt_kept
from .counts import without_counts
from .log import WITHHELD, LogEnd

# Values of status.jobDeploymentStatus.
INITIALIZING, RUNNING, RETRYING, SUSPENDED = "Initializing", "Running", "Retrying", "Suspended"
COMPLETE, FAILED = "Complete", "Failed"
DEADLINE_EXCEEDED, CLUSTER_FAILED = "DeadlineExceeded", "ClusterFailed"
#: In the metadata of Ray's job. It tells our submission from another one with the same id.
ATTEMPT_KEY = "rayops.k8s/attempt"

_RESOURCES = ("entrypointNumCpus", "entrypointNumGpus", "entrypointResources")
#: What is run, and where. A change of any other field applies to the job as it goes.
_IDENTITY = (
    "entrypoint",
    "rayClusterSpec",
    "clusterSelector",
    "jobId",
    "runtimeEnvYAML",
    "metadata",
    *_RESOURCES,
)
_BY_STRENGTH = ("DeleteWorkers", "DeleteCluster", "DeleteSelf")


class Cleanup(NamedTuple):
    due: float
    policy: str


def phase(job: JobRecord) -> str:
    return str(job.status.get("jobDeploymentStatus", ""))


def is_finished(job: JobRecord) -> bool:
    return phase(job) in (COMPLETE, FAILED)


def has_own_cluster(job: JobRecord) -> bool:
    return "clusterSelector" not in job.spec


def has_fresh_cluster(job: JobRecord) -> bool:
    """Whether the attempt is the first to run there."""
    return has_own_cluster(job) and job.status["rayClusterName"] == f"{job.name}-{job.state.attempt}"


def awaits_fetch(job: JobRecord) -> bool:
    return bool(job.state.artifacts) and not job.state.fetched


def awaits_log(job: JobRecord) -> bool:
    return job.logs == WITHHELD.text


def may_have_started(job: JobRecord) -> bool:
    """Of an attempt that has not ended."""
    return phase(job) == RUNNING or (phase(job) == INITIALIZING and bool(job.state.submitted_to))


def is_asked_to_stop(job: JobRecord) -> bool:
    """By a task, and not by a deadline."""
    return bool(job.state.stopping) and not job.state.stopping["reason"]


def awaits_a_run(job: JobRecord) -> bool:
    """Its cluster did not start, so only a task tries again."""
    is_down = (phase(job), job.status.get("reason")) == (SUSPENDED, CLUSTER_FAILED)
    stored = operation.phase_of(job)
    return stored == operation.FAILED or (is_down and stored != operation.RUNNING)


def what_is_run(spec: Json) -> Json:
    inputs: Json = {field: spec[field] for field in _IDENTITY if spec.get(field)}
    if "rayClusterSpec" in inputs:
        inputs["rayClusterSpec"] = without_counts(inputs["rayClusterSpec"])
    return inputs


def identity(spec: Json, package: str) -> str:
    inputs = {**what_is_run(spec), "package": package}
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:20]


def changed_inputs(before: JobRecord, after: JobRecord) -> list[str]:
    """What makes it another job. The specs are compared, since a stored identity may have the counts in it."""
    if identity(after.spec, after.state.package) == before.state.identity:
        return []
    old, new = ({field: identity({field: job.spec.get(field)}, "") for field in _IDENTITY} for job in (before, after))
    changed = [f"spec.{field}" for field in _IDENTITY if old[field] != new[field]]
    return changed + ["working_dir or other local files"] * (before.state.package != after.state.package)


def new_attempt(job: JobRecord, suffix: str, now: float, *, in_place: bool = False) -> JobRecord:
    """Everything that names the attempt is stored before anything is made, so no later run can make it twice."""
    counts: Json = {key: job.status[key] for key in ("failed", "succeeded", "recoveries") if key in job.status}
    cluster = job.status["rayClusterName"] if in_place else job.selected_cluster or f"{job.name}-{suffix}"
    status = {
        **counts,
        "jobDeploymentStatus": INITIALIZING,
        "jobId": job.spec.get("jobId") or f"{job.name}-{suffix}",
        "rayClusterName": cluster,
        "startTime": timestamp(now),
        "observedGeneration": job.generation,
    }
    job = dataclasses.replace(with_attempt_kept(job, now), status=status, logs="").with_state(failed_work=())
    return job.with_state(
        attempt=suffix, cleaned="", log_offset=0, fetched=False, receipt="", stopping={}, recounted=(), submitted_to=""
    )


def previous_attempt(job: JobRecord) -> JobRecord | None:
    previous = job.state.previous
    if not previous:
        return None
    return dataclasses.replace(job, status=previous["status"]).with_state(
        attempt=previous["attempt"], submitted_to=previous.get("submitted_to", ""), previous={}
    )


def passed_deadline(job: JobRecord, now: float) -> tuple[str, str] | None:
    """The reason and the message, if a deadline has passed."""
    for due, field, reason in deadlines(job):
        if now >= due:
            return reason, ". ".join(
                filter(None, [f"The job passed its {field} ({job.spec[field]} s)", why_pending(job)])
            )
    return None


def why_pending(job: JobRecord) -> str:
    is_pending = phase(job) == RUNNING and job.status.get("jobStatus") == "PENDING"
    return str(job.status.get("message", "")) if is_pending else ""


def deadlines(job: JobRecord) -> list[tuple[float, str, str]]:
    reasons = {"activeDeadlineSeconds": DEADLINE_EXCEEDED}
    if job.status.get("jobStatus", "PENDING") == "PENDING":
        reasons["preRunningDeadlineSeconds"] = "PreRunningDeadlineExceeded"
    started = parse_time(job.status.get("startTime"))
    return sorted((started + job.spec[field], field, reason) for field, reason in reasons.items() if field in job.spec)


def with_report(job: JobRecord, report: Json) -> JobRecord:
    """Takes in what Ray says of its job."""
    times = {key: report.get(f"{key[:-4]}_time") for key in ("startTime", "endTime")}
    return job.with_status(
        jobDeploymentStatus=RUNNING,
        jobStatus=report["status"],
        rayJobInfo={key: timestamp(milliseconds / 1000) for key, milliseconds in times.items() if milliseconds},
        exitCode=report.get("driver_exit_code"),
        message=_awaited(job) if report["status"] == "PENDING" else None,
    )


def _awaited(job: JobRecord) -> str:
    """What keeps a job PENDING. Ray does not say which of the two it is."""
    spec = job.spec
    asked = [f"{field}: {spec[field]}".removesuffix(".0") for field in _RESOURCES if spec.get(field)]
    causes = [f"a node with free resources ({', '.join(asked)})"] if asked else []
    causes += ["its runtime environment to be set up"] if spec.get("runtimeEnvYAML") or job.state.package else []
    return f"It has not started, and has waited for {' or for '.join(causes) or 'Ray to start its driver'}"


def ended(job: JobRecord, now: float, *, reason: str = "", message: str = "", cause: str = "") -> JobRecord:
    """Without a `reason`, which is KubeRay's word, Ray's job has succeeded or was stopped."""
    recovers = recovery.recovers(job, cause)
    goes_on = recovers or (reason not in ("", DEADLINE_EXCEEDED) and recovery.retries(job, cause))
    return job.with_status(
        jobDeploymentStatus=RETRYING if goes_on else FAILED if reason else COMPLETE,
        cause=cause or reason or None,
        recoveries=job.status.get("recoveries", 0) + 1 if recovers else job.status.get("recoveries"),
        reason=reason or None,
        message=message or None,
        endTime=timestamp(now),
        failed=job.status.get("failed", 0) + bool(reason and not recovers),
        succeeded=int(job.status.get("jobStatus") == "SUCCEEDED"),
    )


def concluded(job: JobRecord) -> JobRecord:
    """Its operation ends with it."""
    return operation.done(job) if is_finished(job) else job


def with_log(job: JobRecord, log: LogEnd) -> JobRecord:
    return dataclasses.replace(job, logs=log.text).with_state(log_offset=int(log.is_cut))


def cleanup_rules(job: JobRecord, *, succeeded: bool) -> list[tuple[int, str]]:
    """Delays and policies. A job that was stopped, or passed a deadline, counts as failed: none leaks a cluster."""
    spec, strategy = job.spec, job.spec.get("deletionStrategy", {})
    delay = spec.get("ttlSecondsAfterFinished", 0)
    if strategy.get("deletionRules"):
        rules = [
            (rule["condition"].get("ttlSeconds", 0), rule["policy"])
            for rule in strategy["deletionRules"]
            if (rule["condition"].get("jobStatus") == "SUCCEEDED") == succeeded
        ]
    elif "onSuccess" in strategy:
        rules = [(delay, strategy["onSuccess" if succeeded else "onFailure"]["policy"])]
    else:
        rules = [(delay, "DeleteCluster")] if spec.get("shutdownAfterJobFinishes") else []
    return [rule for rule in rules if rule[1] == "DeleteSelf" or (rule[1] in _BY_STRENGTH and has_own_cluster(job))]


def pending_cleanups(job: JobRecord) -> list[Cleanup]:
    if not is_finished(job):
        return []
    done = _BY_STRENGTH.index(job.state.cleaned) if job.state.cleaned else -1
    end = parse_time(job.status["endTime"])
    rules = cleanup_rules(job, succeeded=job.status.get("jobStatus") == "SUCCEEDED")
    return sorted(Cleanup(end + delay, policy) for delay, policy in rules if _BY_STRENGTH.index(policy) > done)


def due_cleanup(job: JobRecord, now: float) -> str:
    """The strongest policy that is due and not done; empty if there is none."""
    return strongest(step.policy for step in pending_cleanups(job) if step.due <= now)


def strongest(policies: Iterable[str]) -> str:
    return max(filter(None, policies), key=_BY_STRENGTH.index, default="")


def attempt_mark(job: JobRecord) -> str:
    return f"{job.name}/{job.state.attempt}"

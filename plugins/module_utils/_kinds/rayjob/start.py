"""The start of a RayJob's run: check everything, then store the spec and whether it calls for a new attempt."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._ray.nodes import RayUnreachable
from ..._ray.package import content_digest
from ..._reconcile.actions import ActionLog
from ..._reconcile.others import apply_other, check_others, plan_others
from ..._reconcile.workload import WorkloadRun
from ..._render.job_service import job_service_name, render_job_service
from ..._store.records import read_record
from ..._store.workload import Workload
from ..raycluster import model
from ..raycluster.apply import random_suffix
from ..raycluster.observe import no_such_cluster
from ..raycluster.preflight import QuotaExceeded
from . import rules
from .cleanup import without_workers
from .observe import JobWatch


@dataclass(frozen=True)
class JobRequest:
    #: None picks up the stored job.
    document: Json | None = None
    others: tuple[Json, ...] = ()
    #: Packs the working_dir, if there is one.
    package: Callable[[], bytes] | None = None
    state: str | None = None
    rerun: bool = False
    wait: bool = True
    wait_timeout: float = 86400
    check_mode: bool = False


def start(run: WorkloadRun, request: JobRequest) -> Workload:
    """Returns the job as it is stored or, in check mode, would be."""
    live = run.read()
    target = _target(run, request, live)
    foreseen = run.log if request.check_mode else ActionLog()
    others = plan_others(run.client, request.others)
    check_others(others)
    run.log_record(foreseen, live, target)
    _foresee(run, request, _as_ray_has_it(run, target), foreseen)
    if not (rules.has_own_cluster(target) and _will_submit(target, request)):
        for other in others:
            foreseen.add_object(other.change)
    run.describe(live, target, foreseen)
    if request.check_mode:
        return target
    for other in others:
        apply_other(other)
        run.log.add_object(other.change)
    stored = run.store(live, target)
    run.log_record(run.log, live, target)
    run.adopt(stored)
    return stored


def _target(run: WorkloadRun, request: JobRequest, live: Workload | None) -> Workload:
    if not live and (not request.document or request.state == "stopped"):
        raise RayOpsError(
            f"There is no RayJob {run.cursor.name} in namespace {run.client.namespace}. Check the name, or give a "
            "manifest, or cluster and entrypoint."
        )
    if live and request.state == "stopped":
        return live
    document = request.document or (live.document if live else {})
    suspended = request.state == "suspended" if request.state else document["spec"].get("suspend")
    spec = {key: value for key, value in document["spec"].items() if key != "suspend"}
    job = (live or Workload(document)).with_document(
        {**document, "spec": {**spec, **({"suspend": True} if suspended else {})}}
    )
    if request.package or request.document:
        job = job.with_state(package=content_digest(request.package()) if request.package else None)
    identity = rules.identity(job.spec, job.state.get("package", ""))
    if not live or request.rerun or identity != job.state["identity"]:
        # What the last attempt left is dealt with before the new one starts, by this run or the next.
        left = job.state.get("previous") or (live and {"status": live.status, "attempt": live.state["attempt"]})
        job = dataclasses.replace(job, status={}).with_state(identity=identity, previous=left)
        job = rules.new_attempt(job, random_suffix(), time.time())
    return run.with_options(job).with_status(observedGeneration=job.generation)


def require_package(job: Workload, request: JobRequest) -> None:
    if "package" in job.state and not request.package:
        raise RayOpsError(
            f"RayJob {job.name} runs from an uploaded folder, and has to be submitted. Set working_dir again."
        )


def _will_submit(job: Workload, request: JobRequest) -> bool:
    waiting = rules.phase(job) in (rules.INITIALIZING, rules.RETRYING, rules.SUSPENDED)
    return waiting and not job.spec.get("suspend") and request.state != "stopped"


def previous_attempt(job: Workload) -> Workload | None:
    previous = job.state.get("previous")
    return (
        dataclasses.replace(job, status=previous["status"]).with_state(attempt=previous["attempt"])
        if previous
        else None
    )


def _as_ray_has_it(run: WorkloadRun, job: Workload) -> Workload:
    """A job may have ended unseen, and then the run goes on to its retry or its cleanup."""
    if rules.phase(job) == rules.RUNNING:
        with contextlib.suppress(RayUnreachable):
            return JobWatch(run.client).poll(job, with_log=False, may_stop=False)
    return job


def _foresee(run: WorkloadRun, request: JobRequest, job: Workload, log: ActionLog) -> None:
    name, previous = job.status["rayClusterName"], previous_attempt(job)
    if previous:
        if rules.phase(previous) == rules.RUNNING:
            log.add("stop", "RayJob", model.CHANGED, previous.status["jobId"])
        run.remove_cluster(job, previous.status["rayClusterName"], preview_in=log)
    halts = (request.state == "stopped" or job.spec.get("suspend")) and not rules.is_finished(job)
    if halts and rules.phase(job) == rules.RUNNING:
        log.add("stop", "RayJob", "requested", job.status["jobId"])
    if halts and request.state == "stopped":
        job = rules.ended(job, time.time())
    elif halts or rules.phase(job) in (rules.RETRYING, rules.SUSPENDED):
        run.remove_cluster(job, name, preview_in=log)
        job = job if halts else rules.new_attempt(job, random_suffix(), time.time())
    _foresee_cleanup(run, job, log)
    if not _will_submit(job, request):
        return
    require_package(job, request)
    if rules.has_own_cluster(job):
        document = job.cluster_document(job.status["rayClusterName"], job.spec["rayClusterSpec"])
        try:
            cluster = run.converge_cluster(job, document, others=request.others, preview_in=log)
        except QuotaExceeded:
            # The run removes the last attempt's cluster first, and then makes the check again.
            if not any(action["reason"] == model.TEARDOWN for action in log.to_json()):
                raise
            cluster = None
        services = [render_job_service(job.name, job.object_labels(), cluster.record.spec())] if cluster else []
        for change in run.plan_services(job, services, ()):
            log.add_object(change)
    else:
        selected = read_record(run.client, name)
        if not selected or selected.deleting:
            raise no_such_cluster(run.client, name)
        if selected.spec().suspended:
            raise RayOpsError(f"RayCluster {name} is suspended. Resume it, then run the job.")
    log.add("submit", "RayJob", model.MISSING, job.spec.get("jobId", ""))


def _foresee_cleanup(run: WorkloadRun, job: Workload, log: ActionLog) -> None:
    policy, name, services = (
        rules.due_cleanup(job, time.time()),
        job.status["rayClusterName"],
        [job_service_name(job.name)],
    )
    if policy == "DeleteWorkers":
        cluster = run.own_cluster(job, name)
        if cluster:
            run.converge_cluster(job, without_workers(cluster), preview_in=log)
    elif policy:
        run.remove_cluster(job, name, preview_in=log)
        if policy == "DeleteSelf":
            run.remove_record(job, services, preview_in=log)
        else:
            for change in run.plan_services(job, (), services):
                log.add_object(change)

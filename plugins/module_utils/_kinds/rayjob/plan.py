"""From a RayJob's record and what Ray says to the steps that bring the job to its end and clean up after it."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass

from ..._common.clock import parse_time
from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._engine.actions import CHANGED
from ..._manifest.raycluster.model import Settings, cluster_spec
from ..._render.objects.job_service import job_service_name, render_job_service
from ..._store.code import code_ref, code_refs
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..owner import steps
from ..owner.steps import Await, GiveWay, OwnerPolicy, RemoveCluster, Step, Store, SyncObjects
from ..raycluster.steps.idle import leaves_more_than_objects
from . import rules
from .counts import with_counts
from .observe import JobView
from .queue import after_eviction, is_queued, with_queue_status, without_queue_status
from .status import as_ray_has_it, describe_run, stopped

REQUESTED, DEADLINE = "requested", "deadline"
_USUAL_START_SECONDS = 10.0
#: Yields steps, and returns the job as they leave it.
Stage = Generator[Step, None, JobRecord]


@dataclass(frozen=True)
class JobPolicy(OwnerPolicy):
    #: For `state: stopped`.
    stops: bool = False
    #: Whether the job's uploaded code is at hand.
    has_package: bool = False
    #: Whether that code fits a Secret.
    stores_code: bool = False
    #: Whether the task has somewhere to put the job's artifacts.
    fetches: bool = False
    #: The attempt that may be made again although its cluster did not start.
    retries: str = ""


@dataclass(frozen=True)
class Stop(Step):
    """Waits until Ray no longer runs the attempt."""

    attempt: JobRecord
    view: JobView
    reason: str


@dataclass(frozen=True)
class Announce(Step):
    """A note that is also printed at once, since the task may go on for hours."""

    text: str


@dataclass(frozen=True)
class Resize(Step):
    """Gives the running cluster its new counts, and waits only for the workers that have to be drained."""

    document: Json
    settings: Json


@dataclass(frozen=True)
class AwaitRay(Step):
    """Fails once Ray has given no answer for long."""

    silence: str


@dataclass(frozen=True)
class Submit(Step):
    job: JobRecord


@dataclass(frozen=True)
class HandOver(Step):
    """Gives the task what an attempt has left, before any of it is cleaned up."""

    job: JobRecord
    cluster: ClusterRecord | None


@dataclass(frozen=True)
class ResumeCluster(Step):
    """For a selected cluster that was suspended for being idle."""

    cluster: ClusterRecord


@dataclass(frozen=True)
class StoreCode(Step):
    """Stores the task's code for the keeper if `is_new`, and moves what an earlier release has stored."""

    is_new: bool


@dataclass(frozen=True)
class FetchArtifacts(Step):
    job: JobRecord
    cluster: ClusterRecord | None


class JobPlanner:
    def __init__(self, view: JobView, policy: JobPolicy, suffix: str, now: float, evicted_head: str = "") -> None:
        """`view` is of the previous attempt if there is one. `suffix` names the next attempt if one is needed."""
        self._view = view
        self._policy = policy
        self._suffix = suffix
        self._now = now
        self._evicted_head = evicted_head
        self._makes_cluster = False

    def plan(self, job: JobRecord) -> Iterator[Step]:
        previous = rules.previous_attempt(job)
        if job.deleting:
            yield from self._abandon(previous or job, REQUESTED)
            yield from self._delete(job)
            return
        if previous:
            if not self._policy.builds:
                return
            yield GiveWay(f"replace {previous.state.attempt}")
            yield from self._abandon(previous, CHANGED)
            job = yield from self._start_over(job.with_state(previous={}), job.state.attempt)
        elif self._evicted_head not in ("", job.state.evicted_head) and self._own_cluster(job):
            job = yield from self._store(after_eviction(job, self._evicted_head, self._suffix, self._now))
            yield Await(line=f"{job.name}: Kueue has evicted its cluster, which queues again")
            if rules.phase(job) == rules.INITIALIZING:
                self._view = JobView(self._view.cluster)
        job = with_queue_status(job, self._own_cluster(job))
        job = yield from self._store(as_ray_has_it(job, self._view, self._now))
        if not rules.is_finished(job):
            job = yield from self._stop_if_due(job)
        if rules.phase(job) in (rules.RETRYING, rules.SUSPENDED):
            job = yield from self._retry(job)
        if rules.phase(job) in (rules.INITIALIZING, rules.RUNNING):
            job = yield from self._assign(job)
        if rules.phase(job) == rules.INITIALIZING:
            job = yield from self._launch(job)
        if rules.phase(job) == rules.RUNNING and job.state.recounted and self._policy.attended:
            job = yield from self._resize(job)
        if rules.phase(job) == rules.RUNNING and self._policy.wait:
            job = yield from self._follow(job)
        if rules.is_finished(job):
            yield from self._finish(job)
        elif rules.phase(job) != rules.RUNNING:
            yield steps.Assign(is_needed=False)
            yield from self._keep_code(job, stores=False)

    def _assign(self, job: JobRecord) -> Stage:
        yield steps.Assign(is_needed=True)
        return (yield from self._keep_code(job, stores=self._policy.stores_code and job.has_keeper))

    def _keep_code(self, job: JobRecord, *, stores: bool) -> Stage:
        stored, package = job.state.stored_code, job.state.package
        if not (self._policy.attended and (stores or stored)):
            return job
        if stores or stored == package:
            yield StoreCode(is_new=stored != package)
        else:
            yield SyncObjects((), code_refs(job))
        return (yield from self._store(job.with_state(stored_code=package if stores or stored == package else "")))

    def _resize(self, job: JobRecord) -> Stage:
        cluster = self._own_cluster(job)
        if cluster and not self._makes_cluster:
            document = with_counts(cluster.wanted().document, job.cluster_fields(), job.state.recounted)
            yield Resize(document, cluster.state.settings)
        return (yield from self._store(job.with_state(recounted=())))

    def _finish(self, job: JobRecord) -> Iterator[Step]:
        yield HandOver(job, self._view.cluster)
        if job.state.artifacts and self._policy.fetches:
            yield FetchArtifacts(job, self._view.cluster)
            job = yield from self._store(job.with_state(fetched=True))
        if job.state.stored_code and self._policy.builds:
            yield SyncObjects((), code_refs(job) if self._policy.attended else [code_ref(job)])
            job = yield from self._store(job.with_state(stored_code=""))
        if not (rules.awaits_fetch(job) and self._view.cluster):
            yield from self._clean_up(job)

    def _store(self, job: JobRecord) -> Stage:
        yield Store(job)
        return job

    def _start_over(self, job: JobRecord, suffix: str) -> Stage:
        job, self._view = rules.new_attempt(job, suffix, self._now), JobView()
        yield Store(job)
        yield Await()
        return job

    def _own_cluster(self, job: JobRecord) -> ClusterRecord | None:
        cluster = self._view.cluster
        return cluster if cluster and job.owns(cluster.metadata) else None

    def _announce_end(self, attempt: JobRecord) -> Iterator[Step]:
        if self._policy.attended and (self._view.runs or self._view.may_run(attempt)):
            yield Announce(f"This run stops {describe_run(attempt)}.")

    def _stop(self, attempt: JobRecord, reason: str, *, cluster_goes: bool) -> Iterator[Step]:
        view, may_run = self._view, self._view.may_run(attempt)
        if may_run and not (cluster_goes and self._own_cluster(attempt)):
            yield AwaitRay(view.silence)
        if view.runs or may_run or attempt.state.stopping:
            yield Stop(attempt, view, reason)

    def _abandon(self, attempt: JobRecord, reason: str) -> Iterator[Step]:
        yield from self._announce_end(attempt)
        # A teardown does not wait for a stop that the cluster's end makes needless.
        if reason == CHANGED or not self._own_cluster(attempt):
            yield from self._stop(attempt.with_state(stopping={}), reason, cluster_goes=True)
        yield RemoveCluster(attempt.status["rayClusterName"])

    def _stop_if_due(self, job: JobRecord) -> Stage:
        is_live = rules.phase(job) in (rules.INITIALIZING, rules.RUNNING)
        is_timed = is_live and not job.spec.get("suspend") and not is_queued(job)
        late = rules.passed_deadline(job, self._now) if is_timed else None
        if self._policy.stops and not job.state.stopping:
            job = yield from self._store(job.with_state(stopping={"reason": "", "message": ""}))
        elif late and not job.state.stopping and (self._view.report or rules.phase(job) == rules.INITIALIZING):
            if not self._view.report:
                yield GiveWay("deadline", rules.deadlines(job)[0][0])
            job = yield from self._store(job.with_state(stopping={"reason": late[0], "message": late[1]}))
        stopping = job.state.stopping
        # A deadline that ended an attempt does not also end the wait for the next one.
        if (stopping and (is_live or self._policy.stops)) or job.spec.get("suspend"):
            yield from () if stopping.get("reason") else self._announce_end(job)
            yield from self._stop(job, DEADLINE if stopping.get("reason") else REQUESTED, cluster_goes=not stopping)
            job = yield from self._store(stopped(without_queue_status(job), self._now))
        return job

    def _retry(self, job: JobRecord) -> Stage:
        policy, status = self._policy, job.status
        if rules.phase(job) == rules.RETRYING:
            yield HandOver(job, self._view.cluster)
        yield GiveWay(f"retry {job.state.attempt}", parse_time(status.get("endTime")) or None)
        if not policy.builds:
            yield from self._leave_to_garbage_collector(job, "DeleteCluster" if "endTime" in status else "")
            return job
        yield RemoveCluster(status["rayClusterName"])
        stays_down = status.get("reason") == rules.CLUSTER_FAILED and policy.retries != job.state.attempt
        if job.spec.get("suspend") or stays_down or not (yield from self._has_code(job)):
            return job
        return (yield from self._start_over(job, self._suffix))

    def _has_code(self, job: JobRecord) -> Generator[Step, None, bool]:
        has_code = job.state.package in ("", job.state.stored_code) or self._policy.has_package
        if not has_code and self._policy.attended:
            advice = "Set working_dir again, or give the runtime environment that names them."
            yield steps.Fail(RayOpsError(f"RayJob {job.name} runs from local files, and has to be submitted. {advice}"))
        return has_code

    def _launch(self, job: JobRecord) -> Stage:
        if not self._policy.builds or not (yield from self._has_code(job)):
            yield Await(3.0)
            return job
        if rules.has_own_cluster(job):
            document = job.child_document("RayCluster", job.status["rayClusterName"], job.cluster_fields())
            spec = cluster_spec(document, Settings.from_json(job.state.settings))
            yield GiveWay(f"deploy {job.state.attempt}", parse_time(job.status["startTime"]))
            yield steps.DeployCluster(document, job.state.settings)
            self._makes_cluster = True
            yield SyncObjects([render_job_service(job.name, job.labels(), spec)])
        elif self._view.cluster and self._view.cluster.state.idle_suspension:
            yield ResumeCluster(self._view.cluster)
            yield Await()
        elif self._view.silence and not self._view.is_gone:
            yield AwaitRay(self._view.silence)
        yield GiveWay(f"submit {job.state.attempt}")
        yield Submit(job)
        yield Await()
        return job.with_status(jobDeploymentStatus=rules.RUNNING)

    def _follow(self, job: JobRecord) -> Stage:
        cluster = self._own_cluster(job)
        if cluster:
            yield steps.HealCluster(cluster)
        is_held_up = self._now - parse_time(job.status.get("rayJobInfo", {}).get("startTime")) > _USUAL_START_SECONDS
        line = f"{job.name}: {rules.why_pending(job)}" if is_held_up and rules.why_pending(job) else ""
        pause = 0.5 if self._policy.attended else 3.0
        yield AwaitRay(self._view.silence) if self._view.silence else Await(pause, line)
        return rules.ended(job.with_status(jobStatus="SUCCEEDED"), self._now)

    def _clean_up(self, job: JobRecord) -> Iterator[Step]:
        cleanup, name = rules.due_cleanup(job, self._now), job.status["rayClusterName"]
        pending = rules.pending_cleanups(job)
        if cleanup:
            yield GiveWay(cleanup, next(step.due for step in pending if step.policy == cleanup))
        if cleanup == "DeleteWorkers":
            yield steps.SuspendWorkers(name)
        elif cleanup and not self._policy.builds:
            yield from self._leave_to_garbage_collector(job, cleanup)
            return
        elif cleanup:
            yield RemoveCluster(name)
            if cleanup == "DeleteSelf":
                yield from self._delete(job)
                return
            yield SyncObjects((), steps.services([job_service_name(job.name)]))
        job = yield from self._store(job.with_state(cleaned=cleanup or job.state.cleaned))
        pending = rules.pending_cleanups(job)
        has_cluster = (self._own_cluster(job) or self._makes_cluster) and job.state.cleaned != "DeleteCluster"
        yield steps.Assign(is_needed=bool(pending or has_cluster))
        if pending and not self._policy.attended:
            yield Await(max(pending[0].due - self._now, 0.0))

    def _delete(self, job: JobRecord) -> Iterator[Step]:
        # The keeper needs its rights to the end, and leaves what the record owns to the garbage collector.
        if self._policy.attended:
            yield SyncObjects((), steps.services([job_service_name(job.name)]))
            yield steps.Assign(is_needed=False)
        yield steps.DeleteRecord(job)

    def _leave_to_garbage_collector(self, job: JobRecord, cleanup: str) -> Iterator[Step]:
        """The last write that such a keeper can make: its rights, and perhaps it too, go with the cluster."""
        cluster = self._own_cluster(job)
        if cleanup and cluster and not leaves_more_than_objects(cluster.spec):
            if cluster.spec.settings.kueue:
                yield steps.ReleasePods(cluster.name)
            yield steps.DeleteRecord(job if cleanup == "DeleteSelf" else cluster)

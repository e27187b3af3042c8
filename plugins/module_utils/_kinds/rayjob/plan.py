"""From a RayJob's record and what Ray says to the steps that bring the job to its end and clean up after it."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from ..._common.clock import parse_time
from ..._common.errors import Interrupted, RayOpsError
from ..._engine import operation
from ..._engine.actions import CHANGED
from ..._engine.context import Rights
from ..._engine.step import Await, Fail, Later, Step, Store, SyncObjects, services
from ..._manifest.raycluster.model import Settings, cluster_spec
from ..._render.objects.job_service import job_service_name, render_job_service
from ..._store.code import code_ref, code_refs
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..owner.assign import Assign, DeleteRecord
from ..owner.clusters import DeployCluster, HealCluster, RemoveCluster, ResumeCluster, SuspendWorkers
from ..owner.kind import Terms
from ..raycluster.status.compute import holds
from . import rules
from .counts import with_counts
from .inquiry import store_outcome
from .observe import JobView
from .queue import after_eviction, is_queued, with_queue_status, without_queue_status
from .recovery import HEAD_LOST, Recovery
from .status import describe_run, stopped
from .steps import Announce, AwaitRay, FetchArtifacts, Forestall, HandOver, Resize, Stop, StoreCode
from .submit import Submit

REQUESTED, DEADLINE = "requested", "deadline"
_USUAL_START_SECONDS = 10.0
#: Yields steps, and returns the job as they leave it.
Stage = Generator[Step, None, JobRecord]


class Files(NamedTuple):
    """What a task has on the control node."""

    #: The job's uploaded code.
    has_package: bool = False
    #: Whether that code fits a Secret.
    stores_code: bool = False
    #: Somewhere to put the job's artifacts.
    fetches: bool = False


class JobPlanner:
    def __init__(self, view: JobView, terms: Terms, rights: Rights, files: Files, suffix: str, now: float) -> None:
        """`view` is of the previous attempt if there is one. `suffix` names the next attempt if one is needed."""
        self._view = view
        self._terms = terms
        self._rights = rights
        self._files = files
        self._suffix = suffix
        self._now = now
        self._makes_cluster = False

    def plan(self, job: JobRecord, evicted_head: str = "") -> Iterator[Step]:
        previous = rules.previous_attempt(job)
        if job.deleting:
            yield from self._abandon(previous or job, REQUESTED)
            yield from self._delete(job)
            return
        if previous:
            yield from self._abandon(previous, CHANGED)
            job = yield from self._start_over(job.with_state(previous={}), job.state.attempt)
        elif evicted_head not in ("", job.state.evicted_head) and self._own_cluster(job):
            job = yield from self._store(after_eviction(job, evicted_head, self._suffix, self._now))
            yield Await(line=f"{job.name}: Kueue has evicted its cluster, which queues again")
            if rules.phase(job) == rules.INITIALIZING:
                self._view = JobView(self._view.cluster)
        job = with_queue_status(job, self._own_cluster(job))
        job = yield from store_outcome(job, self._view, self._now)
        if not rules.is_finished(job):
            job = yield from self._stop_if_due(job)
        if rules.phase(job) in (rules.RETRYING, rules.SUSPENDED):
            job = yield from self._retry(job)
        if rules.is_finished(job):
            pending = [step for step in rules.pending_cleanups(job) if step.due > self._now]
            yield from self._finish(job, rules.due_cleanup(job, self._now), [step.due - self._now for step in pending])
        elif rules.phase(job) in (rules.INITIALIZING, rules.RUNNING):
            yield from self._run(job)
        else:
            yield Assign(is_needed=False)
            yield from self._keep_code(job, stores=False)

    def _run(self, job: JobRecord) -> Iterator[Step]:
        yield Assign(is_needed=True)
        job = yield from self._keep_code(job, stores=self._files.stores_code and job.has_keeper)
        if rules.phase(job) == rules.INITIALIZING:
            if operation.phase_of(job) == operation.FAILED:
                yield Store(job.with_status(message=operation.operations_of(job)[operation.WHOLE].message))
                return
            yield from self._launch(job)
        if job.state.recounted:
            job = yield from self._resize(job)
        if self._terms.wait:
            yield from self._follow(job)
            # No pass gets this far. A preview goes on with the cleanup that follows a success.
            cleanups = rules.cleanup_rules(job, succeeded=True)
            cleanup = rules.strongest(policy for delay, policy in cleanups if not delay)
            delays = [delay for delay, policy in cleanups if rules.strongest([policy, cleanup]) != cleanup]
            yield from self._finish(job, cleanup, delays)

    def _keep_code(self, job: JobRecord, *, stores: bool) -> Stage:
        stored, package = job.state.stored_code, job.state.package
        if not (self._rights.has_files and (stores or stored)):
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

    def _finish(self, job: JobRecord, cleanup: str, delays: Sequence[float]) -> Iterator[Step]:
        """`cleanup` is due now, and stronger ones after the `delays`."""
        yield HandOver(job, self._view.cluster)
        if job.state.artifacts and self._files.fetches:
            yield FetchArtifacts(self._view.cluster)
            job = job.with_state(fetched=True)
        if job.state.stored_code:
            yield SyncObjects((), code_refs(job) if self._rights.has_files else [code_ref(job)])
            job = yield from self._store(job.with_state(stored_code=""))
        if cleanup and rules.awaits_log(job) and self._view.cluster and not self._rights.has_files:
            advice = "since the keeper cannot read a secret that its log could show. Run its task, which stores the log"
            yield Fail(RayOpsError(f"RayJob {job.name} is not cleaned up, {advice}."))
        if not (rules.awaits_fetch(job) and (self._view.cluster or self._makes_cluster)):
            yield from self._clean_up(job, cleanup, delays)

    def _store(self, job: JobRecord) -> Stage:
        job = rules.concluded(job)
        yield Store(job)
        return job

    def _start_over(self, job: JobRecord, suffix: str, *, in_place: bool = False) -> Stage:
        # A stop that was asked for meanwhile is about the new attempt too.
        stopping = job.state.stopping if rules.is_asked_to_stop(job) else {}
        job = rules.new_attempt(job, suffix, self._now, in_place=in_place).with_state(stopping=stopping)
        self._view = JobView(self._view.cluster if in_place else None)
        yield Store(job)
        yield Await()
        return job

    def _own_cluster(self, job: JobRecord) -> ClusterRecord | None:
        cluster = self._view.cluster
        return cluster if cluster and job.owns(cluster.metadata) else None

    def _announce_end(self, attempt: JobRecord) -> Iterator[Step]:
        if self._view.runs or self._view.may_run(attempt):
            yield Announce(f"This run stops {describe_run(attempt)}.")

    def _stop(self, attempt: JobRecord, reason: str, *, cluster_goes: bool) -> Iterator[Step]:
        view, may_run = self._view, self._view.may_run(attempt)
        ends_anyway = cluster_goes and self._own_cluster(attempt)
        if may_run and not ends_anyway:
            yield AwaitRay(view.silence)
        is_unheard_of = view.cluster and view.memory and not view.report and rules.phase(attempt) == rules.INITIALIZING
        if view.cluster and is_unheard_of and attempt.state.submitted_to and not ends_anyway:
            yield Forestall(attempt, view.cluster)
        if view.runs or may_run or attempt.state.stopping:
            yield Stop(attempt, view, reason)

    def _abandon(self, attempt: JobRecord, reason: str) -> Iterator[Step]:
        yield from self._announce_end(attempt)
        # A teardown does not wait for a stop that the cluster's end makes needless.
        if reason == CHANGED or not self._own_cluster(attempt):
            yield from self._stop(attempt.with_state(stopping={}), reason, cluster_goes=True)
        yield from self._remove_cluster(attempt)

    def _remove_cluster(self, job: JobRecord) -> Iterator[Step]:
        if self._own_cluster(job) or self._makes_cluster:
            yield RemoveCluster(job.status["rayClusterName"])

    def _stop_if_due(self, job: JobRecord) -> Stage:
        is_live = rules.phase(job) in (rules.INITIALIZING, rules.RUNNING)
        is_timed = is_live and not job.spec.get("suspend") and not is_queued(job)
        late = rules.passed_deadline(job, self._now) if is_timed else None
        if late and not job.state.stopping and (self._view.report or rules.phase(job) == rules.INITIALIZING):
            job = yield from self._store(job.with_state(stopping={"reason": late[0], "message": late[1]}))
        stopping = job.state.stopping
        # A deadline that ended an attempt does not also end the wait for the next one.
        if (stopping and is_live) or rules.is_asked_to_stop(job) or job.spec.get("suspend"):
            yield from () if stopping.get("reason") else self._announce_end(job)
            yield from self._stop(job, DEADLINE if stopping.get("reason") else REQUESTED, cluster_goes=not stopping)
            job = yield from self._store(stopped(without_queue_status(job), self._now))
        return job

    def _retry(self, job: JobRecord) -> Stage:
        if rules.phase(job) == rules.RETRYING:
            yield HandOver(job, self._view.cluster)
        in_place = self._retries_in_place(job)
        yield from () if in_place else self._remove_cluster(job)
        if job.spec.get("suspend") or rules.awaits_a_run(job):
            return job
        yield from self._require_code(job)
        return (yield from self._start_over(job, self._suffix, in_place=in_place))

    def _retries_in_place(self, job: JobRecord) -> bool:
        """Lost workers are replaced before the attempt is submitted. A cluster is not kept for a run yet to come."""
        cluster = self._own_cluster(job)
        if not cluster or rules.phase(job) != rules.RETRYING or not Recovery.of(job).retry_in_place:
            return False
        is_healthy = holds(cluster.status, "HeadPodReady") and job.status.get("cause") != HEAD_LOST
        return is_healthy and job.status.get("jobStatus") == "FAILED" and not cluster.deleting and self._has_code(job)

    def _has_code(self, job: JobRecord) -> bool:
        return job.state.package in ("", job.state.stored_code) or self._files.has_package

    def _require_code(self, job: JobRecord) -> Iterator[Step]:
        if not self._has_code(job):
            advice = "Set working_dir again, or give the runtime environment that names them."
            # Another driver may have them, so the change has not failed.
            yield Fail(Interrupted(f"RayJob {job.name} runs from local files, and has to be submitted. {advice}"))

    def _launch(self, job: JobRecord) -> Iterator[Step]:
        yield from self._require_code(job)
        if rules.has_own_cluster(job):
            document = job.child_document("RayCluster", job.status["rayClusterName"], job.cluster_fields())
            spec = cluster_spec(document, Settings.from_json(job.state.settings))
            if self._view.cluster and self._view.cluster.deleting:
                yield from self._remove_cluster(job)
            yield DeployCluster(document, job.state.settings)
            self._makes_cluster = True
            yield SyncObjects([render_job_service(job.name, job.labels(), spec)])
        elif self._view.cluster and self._view.cluster.state.idle_suspension:
            yield ResumeCluster(self._view.cluster)
            yield Await()
        elif self._view.silence and not self._view.is_gone:
            yield AwaitRay(self._view.silence)
        yield Submit(job)
        yield Await()

    def _follow(self, job: JobRecord) -> Iterator[Step]:
        cluster = self._own_cluster(job)
        if cluster and self._rights.converges and not cluster.insists_on_keeper:
            yield HealCluster(cluster)
        is_held_up = self._now - parse_time(job.status.get("rayJobInfo", {}).get("startTime")) > _USUAL_START_SECONDS
        line = f"{job.name}: {rules.why_pending(job)}" if is_held_up and rules.why_pending(job) else ""
        yield AwaitRay(self._view.silence) if self._view.silence else Await(self._terms.poll_seconds, line)

    def _clean_up(self, job: JobRecord, cleanup: str, delays: Sequence[float]) -> Iterator[Step]:
        cluster = self._own_cluster(job)
        is_gone = cleanup in ("DeleteCluster", "DeleteSelf") or (cluster and cluster.deleting)
        if is_gone:
            yield from self._remove_cluster(job)
        elif cleanup:
            yield SuspendWorkers(job.status["rayClusterName"])
        if cleanup == "DeleteSelf":
            yield from self._delete(job)
            return
        if cleanup == "DeleteCluster":
            yield SyncObjects((), services([job_service_name(job.name)]))
        job = yield from self._store(job.with_state(cleaned=cleanup or job.state.cleaned))
        yield Assign(is_needed=bool(delays or ((cluster or self._makes_cluster) and not is_gone)))
        if delays:
            yield Later(min(delays))

    def _delete(self, job: JobRecord) -> Iterator[Step]:
        if rules.has_own_cluster(job):
            yield SyncObjects((), services([job_service_name(job.name)]))
        yield DeleteRecord()

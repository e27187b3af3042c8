"""The passes over a RayJob, and the steps that speak to Ray."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator

from ..._common.errors import RayOpsError
from ..._common.words import start_of
from ..._diagnose.diagnoser import Stuck
from ..._diagnose.queue_reasons import QueueReasons
from ..._engine.actions import MISSING
from ..._engine.context import Context, Wait, no_such, read_again
from ..._ray.jobs import ENDED, LocalCode, SubmissionRefused, mark_of
from ..._ray.nodes import RayUnreachable
from ..._store.code import read_code
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..._store.records import read_record
from ..owner.code import keep_code
from ..owner.paths import nested_at
from ..owner.reconcile import OwnerReconciler
from ..owner.steps import DeployCluster, Step
from ..raycluster.kueue.members import evicted_head
from ..raycluster.kueue.waiting import describe_queue, time_the_queue
from ..raycluster.status.compute import QUEUED
from ..raycluster.steps.apply import random_suffix
from ..raycluster.steps.converge import DrainTimedOut
from . import rules
from .observe import JobObserver, read_job_cluster
from .old_folders import remove_folder_of, remove_old_folders
from .plan import (
    Announce,
    AwaitRay,
    FetchArtifacts,
    HandOver,
    JobPlanner,
    JobPolicy,
    Resize,
    ResumeCluster,
    Stop,
    StoreCode,
    Submit,
)
from .submission import FOLDER_KEY, refuse_rivals, submission

#: How long Ray may give no answer before a task gives up, and before the keeper reports it. The job is left as it is.
_TASKS_PATIENCE, _KEEPERS_PATIENCE = 300.0, 30.0
#: Ray sends SIGTERM, and SIGKILL 3 s later. A pending job has nobody to take the request yet, so it is repeated.
_STOP_SECONDS, _ASK_EVERY = 30.0, 4.0
#: A job that is still pending then waits for something that may never come.
_PENDING_SECONDS = 3.0
#: Ray's monitor of a job looks once a second, and would blame its supervisor's exit on a new job with the same id.
_MONITOR_SECONDS = 5.0


class JobReconciler(OwnerReconciler[JobRecord]):
    policy: JobPolicy

    def __init__(
        self, context: Context, job: JobRecord, policy: JobPolicy, package: Callable[[], bytes] | None = None
    ) -> None:
        super().__init__(context, job, policy)
        self.observer = JobObserver(context, is_keepers=not policy.attended, package=package)
        self._package = package
        self._reasons = QueueReasons(context.client)
        #: When Ray was last asked to stop.
        self._asked = -math.inf
        self._is_silent = self._has_kept_code = False
        #: Where the log of the last job with the same id ends.
        self._earlier_log = ""
        #: As the last pass saw it.
        self._cluster: ClusterRecord | None = None

    def reconcile(self, record: JobRecord) -> Wait | None:
        self._is_silent = False
        wait = super().reconcile(record)
        if not self._is_silent:
            self._since.pop("silence", None)
        if not wait or not (wait.queued or self.clusters.are_awaited):
            self.context.queue_clock.stop()
        return wait

    def plan(self) -> Iterator[Step]:
        job, policy = self.record, self.policy
        attempt = rules.previous_attempt(job) or job
        follows = policy.attended and policy.wait and not self.previews and not job.state.previous and not job.deleting
        view = self.observer.view(attempt, with_log=follows)
        if follows:
            self.follow(job)
        self._cluster = view.cluster
        return JobPlanner(view, policy, random_suffix(), self.client.now(), self._evicted_head(attempt)).plan(job)

    def _evicted_head(self, job: JobRecord) -> str:
        """The Pods tell until a pass over the cluster has stored it."""
        cluster = self._cluster
        if (
            not cluster
            or not cluster.spec.settings.kueue
            or rules.phase(job) not in (rules.INITIALIZING, rules.RUNNING)
        ):
            return ""
        seen = evicted_head(self.context.pods(cluster.name).pods.values())
        if not seen and not self._has_head(cluster):
            # The keeper may have stored it, and let the Pod go, since the record was read.
            cluster = read_record(self.client, ClusterRecord, cluster.name) or cluster
        return seen or cluster.state.evicted_head

    def _has_head(self, cluster: ClusterRecord) -> bool:
        return any(pod.is_head and pod.ray_ready for pod in self.context.pods(cluster.name).pods.values())

    def follow(self, job: JobRecord) -> None:
        """A task shows the log."""

    def hand_over(self, job: JobRecord, cluster: ClusterRecord | None) -> None:
        """A task saves the log."""

    def fetch_artifacts(self, job: JobRecord, cluster: ClusterRecord | None) -> None:
        """A task brings the job's files back."""

    def take(self, step: Step) -> Wait | None:
        try:
            if isinstance(step, Stop):
                return self._stop(step)
            if isinstance(step, Submit):
                return self._submit(step.job)
            if isinstance(step, FetchArtifacts):
                self.fetch_artifacts(step.job, step.cluster)
                return None
            if isinstance(step, HandOver):
                self.hand_over(step.job, step.cluster)
                return None
        except RayUnreachable as error:
            return self._await_ray(str(error))
        if isinstance(step, AwaitRay):
            return self._await_ray(step.silence)
        if isinstance(step, ResumeCluster):
            self.clusters.resume(step.cluster)
            return None
        if isinstance(step, StoreCode):
            self._store_code(step)
            return None
        if isinstance(step, Announce):
            self.announce(step.text)
            return None
        with nested_at("spec.rayClusterSpec", self.context.warnings):
            if isinstance(step, Resize):
                return self._resize(step)
            return self._deploy(step) if isinstance(step, DeployCluster) else super().take(step)

    def announce(self, text: str) -> None:
        if text not in self.context.notes:
            self.context.notes.append(text)
            self.context.say(f"{self.record.name}: {text}")

    def _resize(self, step: Resize) -> Wait | None:
        try:
            return self.clusters.resize(step.document, step.settings)
        except DrainTimedOut as error:
            raise RayOpsError(
                f"RayJob {self.record.name} goes on, but RayCluster {self.record.status['rayClusterName']} has not "
                f"shrunk. {error} Those are options of ray_worker_group."
            ) from error

    def store(self, record: JobRecord) -> None:
        # The plan was made before the code was moved.
        super().store(record.with_state(code_in_secret=True) if self.record.state.code_in_secret else record)

    def _store_code(self, step: StoreCode) -> None:
        if step.is_new or not self._has_kept_code:
            keep_code(self, self._code(self.record) if step.is_new else None)
            self._has_kept_code = True

    def _code(self, job: JobRecord) -> bytes:
        return self._package() if self._package else read_code(self.client, job)

    def _tasks_patience(self) -> float:
        """A selected cluster may be starting."""
        is_starting = rules.phase(self.record) == rules.INITIALIZING
        return max(_TASKS_PATIENCE, self.policy.timeout if is_starting else 0)

    def _await_ray(self, silence: str) -> Wait:
        job, name = self.record, self.record.name
        is_ending = job.deleting or job.state.previous or job.state.stopping or job.spec.get("suspend")
        cluster = None if is_ending else self._cluster
        pods = self._reasons.added_to(self.context.pods(cluster.name).pods.values()) if cluster else ()
        heads = [pod for pod in pods if pod.is_head and not pod.terminating]
        if time_the_queue(self.context.queue_clock, heads, self.client.now())[1]:
            return Wait(3.0, f"{name}: {describe_queue(pods)}", describe_queue(pods))
        self._is_silent = True
        if self._lasted("silence") > (self._tasks_patience() if self.policy.attended else _KEEPERS_PATIENCE):
            if not self.policy.attended:
                raise RayOpsError(f"RayJob {name} needs a run for its deadlines and cleanup: {silence}")
            raise RayOpsError(
                f"Cannot reach RayJob {name}: {silence}. The job is left as it is; check its cluster and run the "
                "task again."
            )
        return Wait(1.5, f"{name}: waiting for Ray: {start_of(silence, 300)}")

    def _stop(self, step: Stop) -> Wait | None:
        job_id, attempt, view = step.attempt.status["jobId"], step.attempt.state.attempt, step.view
        if f"stop {attempt}" not in self._since:
            self.context.log.add("stop", "RayJob", step.reason, job_id)
        lasted = self._lasted(f"stop {attempt}")
        if not (view.runs and view.report and view.cluster) or self.previews:
            return None
        is_pending = view.report["status"] == "PENDING"
        if time.monotonic() - self._asked > _ASK_EVERY:
            jobs = self.observer.jobs(view.cluster)
            jobs.stop(job_id)
            if is_pending and lasted > _PENDING_SECONDS:
                jobs.end_pending(job_id, f"{step.attempt.name}-{attempt}-end")
            self._asked = time.monotonic()
        if lasted <= _STOP_SECONDS:
            return Wait(0.3)
        if not is_pending:
            raise RayUnreachable(f"Ray has not stopped job {job_id} after {_STOP_SECONDS:.0f} s")
        self.context.warnings.append(
            f"Ray still lists job {job_id} as pending. It has been told to stop, and does so as soon as it starts."
        )
        return None

    def _deploy(self, step: DeployCluster) -> Wait | None:
        job = self.record
        try:
            wait = super().take(step)
        except Stuck as error:
            cleanups = rules.cleanup_rules(job, succeeded=False)
            if not any(not delay and policy != "DeleteWorkers" for delay, policy in cleanups):
                raise
            # The job has not run, so the next task tries again. A cluster that would not outlive a failure goes now.
            message = self.observer.hidden(job, str(error))
            self.store(
                job.with_status(jobDeploymentStatus=rules.SUSPENDED, reason=rules.CLUSTER_FAILED, message=message)
            )
            return Wait()
        if wait and wait.queued and not self.previews:
            self.store(job.with_status(reason=QUEUED, message=wait.queued))
        if not wait:
            self.clusters.finish(job.status["rayClusterName"])
        return wait

    def _submit(self, job: JobRecord) -> Wait | None:
        name, job_id = job.status["rayClusterName"], job.status["jobId"]
        cluster = read_job_cluster(self.client, job)
        if cluster and cluster.state.idle_suspension and not self.previews:
            return Wait()
        if cluster and cluster.spec.suspended and not (rules.has_own_cluster(job) or cluster.state.idle_suspension):
            raise RayOpsError(f"RayCluster {name} is suspended. Resume it, then run the job.")
        if self.previews and (rules.has_own_cluster(job) or (cluster and not cluster.deleting)):
            # An id that is drawn will be another one in the real run.
            self.context.log.add("submit", "RayJob", MISSING, job.spec.get("jobId", ""))
            return None
        if not cluster or cluster.deleting:
            raise no_such(ClusterRecord.KIND, self.client, name)
        wait = self._free_the_id(job, cluster)
        if wait:
            return wait
        jobs = self.observer.jobs(cluster)
        code = LocalCode.unpack(self._code(job)) if job.state.package else LocalCode("", {}, {})
        body, uploads = submission(job, code, self._earlier_log)
        refuse_rivals(job, jobs, body)
        for upload in uploads.items():
            jobs.upload(*upload)
        # An upload takes time, in which another task may have stored other code.
        self.record = read_again(self.client, self.record)
        try:
            jobs.submit(body)
        except SubmissionRefused as error:
            message = self.observer.hidden(job, f"Ray refused the job: {error}")
            self.store(rules.ended(job, self.client.now(), reason="SubmissionFailed", message=message))
            return Wait()
        if not self.observer.report(job, cluster):
            raise RayUnreachable("Ray took the job but does not list it")
        self._earlier_log = ""
        self.context.log.add("submit", "RayJob", MISSING, job_id)
        self.context.say(f"{job.name}: submitted to RayCluster {name} as {job_id}")
        live = read_record(self.client, JobRecord, job.name)
        if not live or live.state.attempt != job.state.attempt:
            # The task that replaced this attempt may have looked for it a moment too early.
            jobs.stop(job_id)
        elif FOLDER_KEY in body["metadata"] and not rules.has_own_cluster(job):
            remove_old_folders(self.client, jobs)
        return None

    def _free_the_id(self, job: JobRecord, cluster: ClusterRecord) -> Wait | None:
        jobs, job_id = self.observer.jobs(cluster), job.status["jobId"]
        earlier = jobs.get(job_id)
        if not earlier:
            return None
        mark = mark_of(earlier, rules.ATTEMPT_KEY)
        if mark == rules.attempt_mark(job):
            return Wait()
        if not mark.startswith(f"{job.name}/") or earlier["status"] not in ENDED:
            raise RayOpsError(
                f"RayCluster {cluster.name} already has another job with the id {job_id}. "
                "Change spec.jobId, or leave it out."
            )
        if self._lasted(f"reuse {mark}") < _MONITOR_SECONDS:
            return Wait(1.0)
        file = self.observer.log_file(cluster, earlier)
        piece = file.since(0, 1, has_ended=True) if file else None
        self._earlier_log = f"{earlier['driver_node_id']}:{piece.size}" if piece else ""
        remove_folder_of(earlier, jobs)
        jobs.forget(job_id)
        return None

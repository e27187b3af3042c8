"""A RayJob, as a driver sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ..._common.errors import RayOpsError
from ..._common.words import start_of
from ..._diagnose.queue_reasons import QueueReasons
from ..._engine import operation
from ..._engine.context import Context, Wait
from ..._engine.step import Step
from ..._ray.nodes import RayUnreachable
from ..._store.code import read_code
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import CRON_JOB_LABEL, JobRecord
from ..owner.clusters import remove_strays
from ..owner.kind import OwnerKind, Terms
from ..raycluster.kueue.members import evicted_head
from ..raycluster.kueue.waiting import describe_queue, time_the_queue
from ..raycluster.steps.apply import random_suffix
from . import rules
from .observe import JobObserver, JobView
from .plan import Files, JobPlanner


class JobKind(OwnerKind[JobRecord]):
    CLUSTER_PATH = "spec.rayClusterSpec"

    def __init__(
        self, context: Context, job: JobRecord, terms: Terms, package: Callable[[], bytes] | None = None
    ) -> None:
        super().__init__(context, job, terms)
        self.observer = JobObserver(context, package)
        self.files = Files()
        self.has_kept_code = False
        #: Where the log of the last job with the same id ends.
        self.earlier_log = ""
        self._package = package
        self._reasons = QueueReasons(context.client)
        self._is_silent = False
        #: As the last pass saw it.
        self._cluster: ClusterRecord | None = None

    def cluster_in_use(self) -> str:
        return self.record.status.get("rayClusterName", "") if rules.has_own_cluster(self.record) else ""

    def plan_whole(self) -> Iterator[Step]:
        job = self.record
        attempt = rules.previous_attempt(job) or job
        view = self.observe(attempt)
        self._cluster, self._is_silent = view.cluster, False
        yield from remove_strays(self, [attempt.status["rayClusterName"], job.status["rayClusterName"]])
        planner = JobPlanner(view, self.terms, self.context.rights, self.files, random_suffix(), self.client.now())
        yield from planner.plan(job, self._evicted_head(attempt))

    def observe(self, attempt: JobRecord) -> JobView:
        return self.observer.view(attempt)

    def take(self, step: Step) -> Wait | None:
        try:
            return super().take(step)
        except RayUnreachable as error:
            return self.await_ray(str(error))

    def conclude(self, wait: Wait | None) -> Wait | None:
        if not self.context.rights.has_files:
            # It has nowhere to show a log, and may have many jobs.
            self.observer.forget_log()
        if not self._is_silent:
            self.ended("silence")
        if not wait or not (wait.queued or self.awaits_a_cluster):
            self.context.queue_clock.stop()
        return super().conclude(wait)

    @property
    def awaits_a_cluster(self) -> bool:
        return any(child.wait for child in self.children.values())

    def deletes_itself(self) -> bool:
        return any(cleanup.policy == "DeleteSelf" for cleanup in rules.pending_cleanups(self.record))

    def failed(self, error: RayOpsError) -> JobRecord | None:
        """Only what keeps an attempt from being submitted. From then on, Ray says how it ends."""
        job = self.record
        is_starting = rules.phase(job) == rules.INITIALIZING and not rules.may_have_started(job)
        if not is_starting or job.deleting or operation.phase_of(job) == operation.FAILED:
            return None
        message = operation.storable(self.observer.hidden(job, str(error)), job)
        if CRON_JOB_LABEL in job.labels() and not job.state.previous:
            # No next run will try again, and the schedule must not wait for one.
            return rules.ended(job, self.client.now(), reason=rules.CLUSTER_FAILED, message=message)
        cleanups = rules.cleanup_rules(job, succeeded=False) if error.is_verdict and not job.state.previous else ()
        if any(not delay and policy != "DeleteWorkers" for delay, policy in cleanups):
            # A cluster that would not outlive a failure goes now.
            job = job.with_status(jobDeploymentStatus=rules.SUSPENDED, reason=rules.CLUSTER_FAILED, message=message)
        return operation.failed(job, message)

    def explained(self, error: RayOpsError) -> RayOpsError:
        if (rules.phase(self.record), self.record.status.get("reason")) != (rules.SUSPENDED, rules.CLUSTER_FAILED):
            return error
        return RayOpsError(f"{error}\nThe job was not submitted, and its cluster was removed.")

    def code(self) -> bytes:
        return self._package() if self._package else read_code(self.client, self.record)

    def announce(self, text: str) -> None:
        if text not in self.context.notes:
            self.context.notes.append(text)
            self.context.say(f"{self.record.name}: {text}")

    def await_ray(self, silence: str) -> Wait:
        job, name = self.record, self.record.name
        is_ending = job.deleting or job.state.previous or job.state.stopping or job.spec.get("suspend")
        cluster = None if is_ending else self._cluster
        pods = self._reasons.added_to(self.context.pods(cluster.name).pods.values()) if cluster else ()
        heads = [pod for pod in pods if pod.is_head and not pod.terminating]
        if time_the_queue(self.context.queue_clock, heads, self.client.now())[1]:
            return Wait(3.0, f"{name}: {describe_queue(pods)}", describe_queue(pods))
        self._is_silent = True
        # A selected cluster may be starting.
        to_start = self.terms.timeout if rules.phase(job) == rules.INITIALIZING else 0
        if self.lasted("silence") > max(self.terms.silence_seconds, to_start):
            raise RayOpsError(
                f"Cannot reach RayJob {name}: {silence}. The job is left as it is; check its cluster and run the "
                "task again."
            )
        return Wait(max(self.terms.poll_seconds, 1.5), f"{name}: waiting for Ray: {start_of(silence, 300)}")

    def say_if_nothing_ran(self, job: JobRecord) -> None:
        """A task does."""

    def hand_over(self, job: JobRecord, cluster: ClusterRecord | None) -> None:
        """A task saves the log."""

    def describe_fetch(self, cluster: ClusterRecord | None) -> None:
        """A task says whether it will fetch the job's files."""

    def fetch_artifacts(self, cluster: ClusterRecord | None) -> str:
        """A task brings the job's files back, and returns their receipt."""
        return ""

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
            cluster = self.context.records.get(ClusterRecord, cluster.name) or cluster
        return seen or cluster.state.evicted_head

    def _has_head(self, cluster: ClusterRecord) -> bool:
        return any(pod.is_head and pod.ray_ready for pod in self.context.pods(cluster.name).pods.values())

"""A RayJob's own steps, most of which speak to Ray."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..._common.errors import RayOpsError
from ..._engine.context import Wait
from ..._engine.step import Preview, Step
from ..._ray.jobs import mark_of
from ..._ray.nodes import RayUnreachable
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..owner.clusters import ResizeCluster
from ..owner.code import KeepCode
from ..owner.kind import OwnerKind
from ..raycluster.steps.converge import DrainTimedOut
from . import rules
from .observe import JobView

if TYPE_CHECKING:
    from .kind import JobKind

#: Ray sends SIGTERM, and SIGKILL 3 s later. A pending job has nobody to take the request yet, so it is repeated.
_STOP_SECONDS, _ASK_EVERY = 30.0, 4.0
#: A job that is still pending then waits for something that may never come.
_PENDING_SECONDS = 3.0


@dataclass(frozen=True)
class Announce(Step):
    """A note that is also printed at once, since the task may go on for hours."""

    text: str

    def describe(self, kind: JobKind, preview: Preview) -> None:
        kind.announce(self.text)

    def apply(self, kind: JobKind) -> None:
        kind.announce(self.text)


@dataclass(frozen=True)
class AwaitRay(Step):
    """Fails once Ray has given no answer for long."""

    silence: str

    def apply(self, kind: JobKind) -> Wait:
        return kind.await_ray(self.silence)


@dataclass(frozen=True)
class Stop(Step):
    """Waits until Ray no longer runs the attempt."""

    attempt: JobRecord
    view: JobView
    reason: str

    def describe(self, kind: JobKind, preview: Preview) -> None:
        kind.context.log.add("stop", "RayJob", self.reason, self.attempt.status["jobId"])

    def apply(self, kind: JobKind) -> Wait | None:
        job_id, attempt, view = self.attempt.status["jobId"], self.attempt.state.attempt, self.view
        kind.lock()
        if kind.is_first(f"stop {attempt}"):
            kind.context.log.add("stop", "RayJob", self.reason, job_id)
        if not (view.runs and view.report and view.cluster):
            return None
        lasted, is_pending = kind.lasted(f"stop {attempt}"), view.report["status"] == "PENDING"
        if kind.is_first(f"stop {attempt}, round {lasted // _ASK_EVERY}"):
            jobs = kind.observer.jobs(view.cluster)
            jobs.stop(job_id)
            if is_pending and lasted > _PENDING_SECONDS:
                jobs.end_pending(job_id, f"{self.attempt.name}-{attempt}-end")
        if lasted <= _STOP_SECONDS:
            return Wait(0.3)
        if not is_pending:
            raise RayUnreachable(f"Ray has not stopped job {job_id} after {_STOP_SECONDS:.0f} s")
        kind.context.warnings.append(
            f"Ray still lists job {job_id} as pending. It has been told to stop, and does so as soon as it starts."
        )
        return None


@dataclass(frozen=True)
class Forestall(Step):
    """Takes the id of an attempt whose submission may still be on its way, so that Ray refuses that."""

    attempt: JobRecord
    cluster: ClusterRecord

    def apply(self, kind: JobKind) -> Wait | None:
        kind.lock()
        jobs, job_id = kind.observer.jobs(self.cluster), self.attempt.status["jobId"]
        if not jobs.get(job_id):
            mark = {rules.ATTEMPT_KEY: f"{self.attempt.name}/none"}
            jobs.submit({"entrypoint": "true", "submission_id": job_id, "metadata": mark})
            jobs.stop(job_id)
        has_arrived = mark_of(jobs.get(job_id) or {}, rules.ATTEMPT_KEY) == rules.attempt_mark(self.attempt)
        return Wait() if has_arrived else None


class Resize(ResizeCluster):
    def apply(self, kind: OwnerKind[JobRecord]) -> Wait | None:
        try:
            return super().apply(kind)
        except DrainTimedOut as error:
            raise RayOpsError(
                f"RayJob {kind.record.name} goes on, but RayCluster {self.name} has not shrunk. {error} Those are "
                "options of ray_worker_group."
            ) from error


@dataclass(frozen=True)
class StoreCode(Step):
    """Stores the task's code for the keeper if `is_new`, and moves what an earlier release has stored."""

    is_new: bool

    def describe(self, kind: JobKind, preview: Preview) -> None:
        KeepCode(kind.code() if self.is_new else None).describe(kind, preview)

    def apply(self, kind: JobKind) -> Wait | None:
        if kind.has_kept_code and not self.is_new:
            return None
        wait = KeepCode(kind.code() if self.is_new else None).apply(kind)
        kind.has_kept_code = True
        return wait


@dataclass(frozen=True)
class HandOver(Step):
    """Gives the task what an attempt has left, before any of it is cleaned up."""

    job: JobRecord
    cluster: ClusterRecord | None

    def describe(self, kind: JobKind, preview: Preview) -> None:
        kind.say_if_nothing_ran(self.job)

    def apply(self, kind: JobKind) -> None:
        kind.say_if_nothing_ran(self.job)
        kind.hand_over(self.job, self.cluster)


@dataclass(frozen=True)
class FetchArtifacts(Step):
    cluster: ClusterRecord | None

    def describe(self, kind: JobKind, preview: Preview) -> None:
        kind.describe_fetch(self.cluster)

    def apply(self, kind: JobKind) -> Wait | None:
        receipt = kind.fetch_artifacts(self.cluster) or kind.record.state.receipt
        return Wait() if kind.store(kind.record.with_state(fetched=True, receipt=receipt)) else None

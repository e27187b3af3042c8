"""The step that submits an attempt, at most once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..._common.clock import timestamp
from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._engine.actions import MISSING
from ..._engine.context import Wait, no_such
from ..._engine.step import Preview, Step
from ..._kube.errors import Conflict
from ..._ray.jobs import ENDED, Jobs, LocalCode, SubmissionRefused, mark_of
from ..._ray.nodes import RayUnreachable
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from ..._store.records import write_record
from . import rules
from .observe import read_job_cluster
from .old_folders import remove_folder_of, remove_old_folders
from .submission import FOLDER_KEY, refuse_rivals, submission

if TYPE_CHECKING:
    from .kind import JobKind

#: Ray's monitor of a job looks once a second, and would blame its supervisor's exit on a new job with the same id.
_MONITOR_SECONDS = 5.0


@dataclass(frozen=True)
class Submit(Step):
    job: JobRecord

    def describe(self, kind: JobKind, preview: Preview) -> None:
        if not rules.has_own_cluster(self.job):
            self._cluster(kind)
        # An id that is drawn will be another one in the real run.
        kind.context.log.add("submit", "RayJob", MISSING, self.job.spec.get("jobId", ""))

    def apply(self, kind: JobKind) -> Wait | None:
        kind.lock()
        job, cluster = self.job, self._cluster(kind)
        wait = Wait() if cluster.state.idle_suspension else self._free_the_id(kind, cluster)
        if wait:
            return wait
        jobs = kind.observer.jobs(cluster)
        code = LocalCode.unpack(kind.code()) if job.state.package else LocalCode("", {}, {})
        body, uploads = submission(job, code, kind.earlier_log)
        refuse_rivals(job, jobs, body)
        for upload in uploads.items():
            kind.rest()
            jobs.upload(*upload)
        self._store_as_begun(kind, cluster)
        kind.lock()
        try:
            jobs.submit(body)
        except SubmissionRefused as error:
            message = kind.observer.hidden(job, f"Ray refused the job: {error}")
            kind.store(rules.ended(kind.record, kind.client.now(), reason="SubmissionFailed", message=message))
            return Wait()
        self._confirm(kind, cluster, jobs, body)
        return None

    def _cluster(self, kind: JobKind) -> ClusterRecord:
        name, cluster = self.job.status["rayClusterName"], read_job_cluster(kind.context, self.job)
        if not cluster or cluster.deleting:
            raise no_such(ClusterRecord.KIND, kind.client, name)
        if cluster.spec.suspended and not cluster.state.idle_suspension:
            raise RayOpsError(f"RayCluster {name} is suspended. Resume it, then run the job.")
        return cluster

    def _store_as_begun(self, kind: JobKind, cluster: ClusterRecord) -> None:
        """Each write fails if, during the upload, the job was stopped or changed, or its cluster suspended."""
        before = kind.record
        kind.record = write_record(kind.lock(), before.with_state(submitted_to=kind.observer.memory_of(cluster)))
        if not cluster.idle_seconds:
            return
        try:
            last_job = f"{rules.attempt_mark(before)} {timestamp(kind.client.now())}"
            write_record(kind.lock(), cluster.with_state(last_job=last_job))
        except Conflict:
            kind.store(before)
            raise

    def _confirm(self, kind: JobKind, cluster: ClusterRecord, jobs: Jobs, body: Json) -> None:
        job, job_id = self.job, self.job.status["jobId"]
        if not kind.observer.report(job, cluster):
            raise RayUnreachable("Ray took the job but does not list it")
        kind.earlier_log = ""
        kind.context.log.add("submit", "RayJob", MISSING, job_id)
        kind.context.say(f"{job.name}: submitted to RayCluster {cluster.name} as {job_id}")
        if FOLDER_KEY in body["metadata"] and not rules.has_own_cluster(job):
            remove_old_folders(kind.client, jobs)

    def _free_the_id(self, kind: JobKind, cluster: ClusterRecord) -> Wait | None:
        job, jobs, job_id = self.job, kind.observer.jobs(cluster), self.job.status["jobId"]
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
        if kind.lasted(f"reuse {mark}") < _MONITOR_SECONDS:
            return Wait(1.0)
        file = kind.observer.log_file(cluster, earlier)
        piece = file.since(0, 1, has_ended=True) if file else None
        kind.earlier_log = f"{earlier['driver_node_id']}:{piece.size}" if piece else ""
        remove_folder_of(earlier, jobs)
        jobs.forget(job_id)
        return None

"""How an edit changes what happens to an idle cluster, and how the keeper ends one."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable
from typing import cast

from ...._common.errors import RayOpsError
from ...._common.objects import Json, Ref
from ...._engine.context import Context
from ...._engine.objects.live import read_objects
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.resources import JOB
from ...._manifest.raycluster.model import ORIGIN_KIND_LABEL, ClusterSpec
from ...._ray.dashboard import Dashboard
from ...._ray.jobs import Jobs
from ...._ray.state import ask_ray
from ...._render.objects.redis_cleanup import render_redis_cleanup
from ...._render.objects.tls import tls_secret_names
from ...._render.ports import dashboard_port
from ...._store.raycluster import ClusterRecord
from ...._store.records import write_record
from ..edit.operation import unfinished
from ..kind import ClusterKind
from ..observe.snapshot import Snapshot


def with_idle_rules(record: ClusterRecord, option: int | None, written: Json | None) -> ClusterRecord:
    """None keeps what is stored."""
    state, owner = record.state, record.document["metadata"].get("labels", {}).get(ORIGIN_KIND_LABEL)
    if option and record.metadata.get("ownerReferences") and owner:
        raise RayOpsError(f"RayCluster {record.name} ends with its {owner}. Leave suspend_when_idle out.")
    record = record.with_state(
        suspend_when_idle=state.suspend_when_idle if option is None else option,
        idle_termination=state.idle_termination if written is None else written,
        idle_suspension=state.idle_suspension if record.document["spec"].get("suspend") else "",
    )
    if record.idle_seconds and not record.has_keeper:
        raise RayOpsError(
            "Only the keeper can tell that a cluster is idle, and keeper is false. Turn it on, or set "
            "suspend_when_idle to 0 and remove spec.idleTerminationOptions."
        )
    return record


def resumed(record: ClusterRecord) -> ClusterRecord:
    spec = {key: value for key, value in record.document["spec"].items() if key != "suspend"}
    return record.with_document({**record.document, "spec": spec}).with_state(idle_suspension="")


#: Stores the outcomes of the RayJobs that have these ids in the cluster's Ray, and says which one still needs it.
Needed = Callable[[ClusterRecord, Collection[str]], str]


class IdleWatch:
    """Its clock starts anew with the keeper, which can only make a cluster last longer."""

    def __init__(self, context: Context, is_needed_by: Needed) -> None:
        self._context = context
        self._is_needed_by = is_needed_by
        self._dashboard: Dashboard | None = None
        #: What had happened when the cluster was first seen idle, and when that was.
        self._idle: tuple[object, float] | None = None

    def run_pass(self, kind: ClusterKind, snapshot: Snapshot) -> float:
        """Returns the seconds until the next look."""
        record, pause = snapshot.record, min(max(snapshot.record.idle_seconds / 10, 1.0), 30.0)
        before, self._idle = self._idle, None
        jobs = self._jobs_if_idle(snapshot)
        if jobs is None:
            return pause
        # A job that came and went between two looks shows here, and so do a run and a job that is about to come.
        history = (snapshot.pods.head and snapshot.pods.head.uid, jobs, record.state.operations, record.state.last_job)
        idle = before if before and before[0] == history else (history, time.monotonic())
        changing = max((operation.timeout or 0 for operation in unfinished(record).values()), default=0)
        left = idle[1] + record.idle_seconds + changing - time.monotonic()
        if left > 0:
            self._idle = idle
            return min(left, pause)
        if need := self._is_needed_by(record, [job_id for job_id, _ in jobs]):
            self._idle = idle
            raise RayOpsError(f"RayCluster {record.name} is idle, and stays up for {need}")
        writer = kind.lock()
        # Whoever submits to Ray directly leaves no other sign, so Ray has the last word.
        if self._jobs_if_idle(snapshot) == jobs == _ids(Jobs(cast(Dashboard, self._dashboard)).listed()):
            self._end(writer, record)
        return pause

    def _jobs_if_idle(self, snapshot: Snapshot) -> set[tuple[str, object]] | None:
        record, head = snapshot.record, snapshot.pods.head
        if not head or not head.ray_ready or record.spec.suspended:
            return None
        if not self._dashboard or self._dashboard.head.uid != head.uid:
            self._dashboard = Dashboard(self._context.client, head, dashboard_port(record.spec))
        ray = ask_ray(self._dashboard)
        if ray.activity is None:
            raise RayOpsError(f"Cannot tell whether RayCluster {record.name} is idle, so it stays: {ray.failure}")
        return None if ray.activity.busy_with else _ids(ray.activity.jobs)

    def _end(self, client: Client, record: ClusterRecord) -> None:
        """Each write holds only for the record as it was before Ray was asked."""
        document = record.document
        why = f"idle for {record.idle_seconds} s, with no job, task, actor, placement group or Serve application"
        refusal = refusal_of_a_teardown(client, record) if record.is_deleted_when_idle else ""
        is_deleted = record.is_deleted_when_idle and not refusal
        if is_deleted:
            write_record(client, record.with_state(deleting=True, idle_deletion=why))
        else:
            suspended = record.with_document({**document, "spec": {**document["spec"], "suspend": True}})
            write_record(client, suspended.with_state(idle_suspension=why))
        self._context.log.add("delete" if is_deleted else "suspend", record.KIND, why, record.name)
        if refusal:
            raise RayOpsError(
                f"RayCluster {record.name} was suspended and not deleted, since the keeper may not clean up after it. "
                f"Tear it down, or resume it with the namespace's admin role. {refusal}"
            )


def _ids(jobs: Iterable[Json]) -> set[tuple[str, object]]:
    return {(job.get("submission_id") or "", job.get("start_time")) for job in jobs}


def leaves_more_than_objects(spec: ClusterSpec) -> bool:
    """The garbage collector knows nothing of Redis, or of cert-manager's Secrets."""
    return bool(render_redis_cleanup(spec) or tls_secret_names(spec))


def refusal_of_a_teardown(client: Client, record: ClusterRecord) -> str:
    """A Role that an earlier release or an administrator has made may lack these rights."""
    job = render_redis_cleanup(record.spec)
    try:
        read_objects(client, [Ref("v1", "Secret", name) for name in tls_secret_names(record.spec)])
        if job:
            client.dry_run().create(JOB, job)
    except ApiError as error:
        return str(error) if error.is_permission else ""
    return ""

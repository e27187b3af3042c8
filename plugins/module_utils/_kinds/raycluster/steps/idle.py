"""How an edit changes what happens to an idle cluster, and how the keeper ends one."""

from __future__ import annotations

import time

from ...._common.errors import RayOpsError
from ...._common.objects import Json, Ref
from ...._engine.context import Context
from ...._engine.objects.live import read_objects
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.resources import JOB
from ...._manifest.raycluster.model import ORIGIN_KIND_LABEL, ClusterSpec
from ...._ray.dashboard import Dashboard
from ...._ray.state import ask_ray
from ...._render.objects.redis_cleanup import render_redis_cleanup
from ...._render.objects.tls import tls_secret_names
from ...._render.ports import dashboard_port
from ...._store.raycluster import ClusterRecord
from ...._store.records import delete_record, write_record
from ..kueue.finalizers import release_before_collection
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


class IdleWatch:
    """Its clock starts anew with the keeper, which can only make a cluster last longer."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._dashboard: Dashboard | None = None
        #: What had run when the cluster was first seen idle, and when that was.
        self._idle: tuple[object, float] | None = None

    def run_pass(self, snapshot: Snapshot) -> float:
        """Returns the seconds until the next look."""
        record, head = snapshot.record, snapshot.pods.head
        seconds, pause = record.idle_seconds, min(max(record.idle_seconds / 10, 1.0), 30.0)
        before, self._idle = self._idle, None
        if not head or not head.ray_ready or record.spec.suspended:
            return pause
        if not self._dashboard or self._dashboard.head.uid != head.uid:
            self._dashboard = Dashboard(self._context.client, head, dashboard_port(record.spec))
        ray = ask_ray(self._dashboard)
        if ray.activity is None:
            raise RayOpsError(f"Cannot tell whether RayCluster {record.name} is idle, so it stays: {ray.failure}")
        if ray.activity.busy_with:
            return pause
        # A job that came and went between two looks shows in the history.
        history = (head.uid, {(job.get("submission_id"), job.get("start_time")) for job in ray.activity.jobs})
        self._idle = before if before and before[0] == history else (history, time.monotonic())
        left = self._idle[1] + seconds - time.monotonic()
        if left > 0:
            return min(left, pause)
        self._end(record, f"idle for {seconds} s, with no job, task, actor, placement group or Serve application")
        self._idle = None
        return pause

    def _end(self, record: ClusterRecord, why: str) -> None:
        client, document = self._context.client, record.document
        refusal = _refusal_of_a_teardown(client, record) if record.is_deleted_when_idle else ""
        is_deleted = record.is_deleted_when_idle and not refusal
        if is_deleted and leaves_more_than_objects(record.spec):
            write_record(client, record.with_state(deleting=True, idle_deletion=why))
        elif is_deleted:
            release_before_collection(client, self._context.pods(record.name))
            delete_record(client, record)
        else:
            suspended = record.with_document({**document, "spec": {**document["spec"], "suspend": True}})
            write_record(client, suspended.with_state(idle_suspension=why))
        self._context.log.add("delete" if is_deleted else "suspend", record.KIND, why, record.name)
        if refusal:
            raise RayOpsError(
                f"RayCluster {record.name} was suspended and not deleted, since the keeper may not clean up after it. "
                f"Tear it down, or resume it with the namespace's admin role. {refusal}"
            )


def leaves_more_than_objects(spec: ClusterSpec) -> bool:
    """The garbage collector knows nothing of Redis, or of cert-manager's Secrets."""
    return bool(render_redis_cleanup(spec) or tls_secret_names(spec))


def _refusal_of_a_teardown(client: Client, record: ClusterRecord) -> str:
    """A Role that an earlier release or an administrator has made may lack these rights."""
    job = render_redis_cleanup(record.spec)
    try:
        read_objects(client, [Ref("v1", "Secret", name) for name in tls_secret_names(record.spec)])
        if job:
            client.dry_run().create(JOB, job)
    except ApiError as error:
        return str(error) if error.is_permission else ""
    return ""

"""The keeper's passes over a record that owns clusters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._common.objects import Json, owner_in
from .._engine.context import Duty, Superseded
from .._engine.objects.plan import ObjectChange
from .._kinds.owner.reconcile import OwnerReconciler
from .._kinds.raycronjob.reconcile import CronReconciler
from .._kinds.rayjob.plan import JobPolicy
from .._kinds.rayjob.reconcile import JobReconciler
from .._kinds.rayservice.plan import ServicePolicy
from .._kinds.rayservice.reconcile import ServiceReconciler
from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.resources import POD
from .._store.assignment import Assignment
from .._store.raycronjob import CronRecord
from .._store.rayjob import JobRecord
from .._store.rayservice import ServiceRecord
from .._store.record import Record
from .._store.records import read_record
from .cache import RayPods
from .metrics import Metrics
from .upkeep import Upkeep

#: These records are not watched, since a job's holds the end of its log.
_IDLE_SECONDS = 10.0
_KINDS: dict[str, tuple[type[Record], Any, Any]] = {
    JobRecord.KIND: (JobRecord, JobReconciler, JobPolicy),
    ServiceRecord.KIND: (ServiceRecord, ServiceReconciler, ServicePolicy),
    CronRecord.KIND: (CronRecord, CronReconciler, JobPolicy),
}


class OwnerUpkeep(Upkeep):
    #: A RayService's active cluster may need its config while the pending one keeps failing.
    LONGEST_BACKOFF = 5.0

    def __init__(self, client: Client, pods: RayPods, metrics: Metrics, kind: str, name: str, uid: str) -> None:
        super().__init__(client, pods, metrics)
        #: The informer keeps it current. A job that has none is followed as far as its cluster's Role allows.
        self.assignment: Assignment | None = None
        self.context.plan_assignment = self._plan_assignment
        self._kind, self._name, self._uid = kind, name, uid
        self._reconciler: OwnerReconciler[Any] | None = None
        self._assignment_read: Assignment | None = None
        self._made_for: object = None
        self._builds = False

    def run_pass(self) -> float:
        # Before the record, so that a deletion fails if a task has edited the record since.
        assignment = self._assignment_read = self.assignment
        self._builds = bool(assignment) and (self._builds or self._may_build())
        record = self._read() if self._kind in _KINDS and (self._builds or self._kind == JobRecord.KIND) else None
        if not record or record.uid != self._uid or record.deleting:
            return 2.0 if assignment and not self._builds else _IDLE_SECONDS
        before, self.record = self.record, record
        if not self._reconciler or self._made_for != (record.intent(), self._builds):
            _, reconciler, policy = _KINDS[self._kind]
            given = {"record": assignment.record, "timeout": assignment.timeout} if assignment else {}
            policy = policy(attended=False, gives_way=True, builds=self._builds, **given)
            self._reconciler, self._made_for = reconciler(self.context, record, policy), (record.intent(), self._builds)
        reconciler = self._reconciler
        try:
            wait = reconciler.reconcile(record)
        except Superseded:
            # A cluster that it was waiting for has been edited or removed, so it starts from what there is now.
            self._reconciler = None
            raise
        finally:
            self.record = reconciler.record
            self._report_status((before or record).status, self.record.status)
        return min(wait.seconds, _IDLE_SECONDS) if wait else _IDLE_SECONDS

    def _read(self) -> Record | None:
        try:
            return read_record(self.context.client, _KINDS[self._kind][0], self._name)
        except ApiError as error:
            # Without an assignment's Role, the right comes and goes with the job's cluster.
            if self._builds or not error.is_permission:
                raise
            return None

    def _may_build(self) -> bool:
        """An account that was made beforehand may have only the rights to heal."""
        return self.context.client.may("update", POD, "proxy")

    def _plan_assignment(self, _client: Client, record: Record, duty: Duty | None) -> Sequence[ObjectChange]:
        """The garbage collector removes what the assignment owns."""
        one = self._assignment_read
        if duty or not one or not self._builds or owner_in(one.metadata) != record.uid:
            return ()
        return [ObjectChange("delete", one.ref, {}, {"metadata": one.metadata})]

    def _report_status(self, before: Json, after: Json) -> None:
        was, now = _headline(before), _headline(after)
        if was and now and was[0] != now[0]:
            is_bad = now[0] in ("NotReady", "Retrying", "Failed")
            self.record_event(
                "Warning" if is_bad else "Normal", now[0], now[1] or f"{self._kind} {self._name} is {now[0]}"
            )


def _headline(status: Json) -> tuple[str, str] | None:
    ready = next((item for item in status.get("conditions", ()) if item["type"] == "Ready"), None)
    if ready:
        return "Ready" if ready["status"] == "True" else "NotReady", ready.get("message", "")
    phase = status.get("jobDeploymentStatus")
    return (phase, status.get("message", "")) if phase else None

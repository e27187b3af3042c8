"""The keeper's passes over a record that owns clusters."""

from __future__ import annotations

from .._kinds.rayjob.plan import JobPolicy
from .._kinds.rayjob.reconcile import JobReconciler
from .._kube.client import Client
from .._store.rayjob import JobRecord
from .._store.records import read_record
from .cache import RayPods
from .metrics import Metrics
from .upkeep import Upkeep

#: These records are not watched, since a job's holds the end of its log.
_IDLE_SECONDS = 10.0


class OwnerUpkeep(Upkeep):
    def __init__(self, client: Client, pods: RayPods, metrics: Metrics, name: str, uid: str) -> None:
        super().__init__(client, pods, metrics)
        self._name = name
        self._uid = uid
        self._reconciler: JobReconciler | None = None

    def run_pass(self) -> float:
        record = read_record(self.context.client, JobRecord, self._name)
        if not record or record.uid != self._uid or record.deleting:
            return _IDLE_SECONDS
        self.record = record
        if not self._reconciler or self._reconciler.record.intent() != record.intent():
            self._reconciler = JobReconciler(self.context, record, JobPolicy(attended=False, builds=False))
        wait = self._reconciler.reconcile(record)
        return min(wait.seconds, _IDLE_SECONDS) if wait else _IDLE_SECONDS

"""The keeper's passes over one cluster."""

from __future__ import annotations

import dataclasses
import time

from .._common.errors import RayOpsError
from .._engine.context import Superseded
from .._kinds.raycluster.observe.snapshot import Snapshot
from .._kinds.raycluster.plan.head import ended_sidecar_advice
from .._kinds.raycluster.plan.model import HEAL, UPKEEP
from .._kinds.raycluster.steps.idle import IdleWatch
from .._kinds.raycluster.steps.one_pass import Reconciler
from .._kinds.raycluster.steps.teardown import Teardown
from .._kube.client import Client
from .._manifest.raycluster.validate import validate_cluster
from .._store.raycluster import ClusterRecord
from .._store.records import read_record
from .._store.withheld import require_whole
from .backoff import RepairBackoff
from .cache import RayPods
from .metrics import Metrics
from .upkeep import Upkeep

_IDLE_SECONDS, _WATCHFUL_SECONDS = 60.0, 3.0
#: How long an Unhealthy event keeps its Pod under suspicion.
_SUSPECT_SECONDS = 45.0
#: After the API server has refused a group's Pod, how long until the next try.
_REST_SECONDS = 10.0
_TEARDOWN_SECONDS = 600.0


class ClusterUpkeep(Upkeep):
    #: The informer keeps it current.
    record: ClusterRecord

    def __init__(self, client: Client, pods: RayPods, metrics: Metrics, record: ClusterRecord) -> None:
        super().__init__(client, pods, metrics)
        self.record = record
        self._reconciler = Reconciler(self.context, record.name, self._read)
        self._backoff = RepairBackoff()
        self._idle_watch = IdleWatch(self.context)
        self._suspects: dict[str, float] = {}
        self._validated: object = None
        self._rests_until: dict[str, float] = {}
        self._teardown: Teardown | None = None

    def suspect(self, uid: str) -> None:
        self._suspects[uid] = time.monotonic()

    def run_pass(self) -> float:
        record, client = self.whole(self.record), self.context.client
        if record.state.idle_deletion:
            return self._tear_down(record)
        if self._validated != (record.generation, record.state.settings):
            validate_cluster(record.spec)
            self._validated = (record.generation, record.state.settings)
        policy = dataclasses.replace(HEAL, scope=UPKEEP)
        snapshot = self._reconciler.observe(record, policy)
        for uid, since in list(self._suspects.items()):
            if time.monotonic() - since > _SUSPECT_SECONDS or uid not in snapshot.pods.by_uid:
                del self._suspects[uid]
        hands_off = self._backoff.hands_off(snapshot.pods, client.now())
        resting = frozenset(part for part, until in self._rests_until.items() if time.monotonic() < until)
        policy = dataclasses.replace(
            policy, suspects=frozenset(list(self._suspects)), hands_off=hands_off, resting=resting
        )
        done = self._reconciler.run_pass(snapshot, policy)
        self._backoff.note(done.plan, client.now())
        self._note_trouble(done.snapshot, resting)
        seconds = _IDLE_SECONDS if all(pod.ready for pod in done.snapshot.pods) else _IDLE_SECONDS / 4
        if self._suspects or hands_off or self._rests_until or done.plan.deferred or done.plan.has_work:
            seconds = _WATCHFUL_SECONDS
        return min(seconds, self._look_for_idleness(done.snapshot)) if record.idle_seconds else seconds

    def _note_trouble(self, snapshot: Snapshot, resting: frozenset[str]) -> None:
        """It is reported without the backoff of a failed pass, which would hold up the other groups."""
        refused, rest_until = self._reconciler.refused, time.monotonic() + _REST_SECONDS
        self._rests_until = {part: self._rests_until[part] if part in resting else rest_until for part in refused}
        troubles = [*(str(refusal.error) for refusal in refused.values()), ended_sidecar_advice(snapshot)]
        if any(troubles):
            self.report_error(RayOpsError(" ".join(filter(None, troubles))))

    def _tear_down(self, record: ClusterRecord) -> float:
        require_whole(record)
        self._teardown = self._teardown or Teardown(self.context, record, _TEARDOWN_SECONDS, only_unowned=True)
        wait = self._teardown.run_pass()
        for warning in self.context.warnings:
            self.report_error(RayOpsError(warning))
        return wait.seconds if wait else _IDLE_SECONDS

    def _look_for_idleness(self, snapshot: Snapshot) -> float:
        try:
            return self._idle_watch.run_pass(snapshot)
        except RayOpsError as error:
            if error.patience:
                raise
            # Without the backoff of a failed pass, which would hold up repairs.
            self.report_error(error)
            return _IDLE_SECONDS / 4

    def _read(self) -> ClusterRecord:
        record = read_record(self.context.client, ClusterRecord, self.record.name, self.record.holder)
        if not record or record.uid != self.record.uid or record.deleting or not record.has_keeper:
            raise Superseded
        return record

"""The keeper's passes over one cluster."""

from __future__ import annotations

import dataclasses
import time
from functools import partial

from .._common.errors import RayOpsError
from .._engine.context import Wait
from .._engine.driver import run_pass
from .._engine.step import Step
from .._kinds.raycluster.kind import ClusterKind, DepartingCluster
from .._kinds.raycluster.observe.snapshot import Snapshot
from .._kinds.raycluster.plan.head import ended_sidecar_advice
from .._kinds.raycluster.plan.model import HEAL, UPKEEP
from .._kinds.raycluster.steps.idle import IdleWatch, refusal_of_a_teardown
from .._kinds.raycluster.steps.reconcile import Reconciler
from .._kinds.raycluster.steps.teardown import TearDown
from .._kinds.rayjob.idle import need_of_jobs
from .._kube.client import Client
from .._manifest.raycluster.validate import validate_cluster
from .._store.raycluster import ClusterRecord
from .._store.withheld import require_whole
from .backoff import RepairBackoff
from .cache import RayPods
from .metrics import Metrics
from .records import RecordCache
from .upkeep import Upkeep

_IDLE_SECONDS, _WATCHFUL_SECONDS = 60.0, 3.0
#: How long an Unhealthy event keeps its Pod under suspicion.
_SUSPECT_SECONDS = 45.0
#: After the API server has refused a group's Pod, how long until the next try.
_REST_SECONDS = 10.0
_TEARDOWN_SECONDS = 600.0


class ClusterUpkeep(Upkeep):
    record: ClusterRecord

    def __init__(
        self, client: Client, pods: RayPods, records: RecordCache, metrics: Metrics, record: ClusterRecord
    ) -> None:
        super().__init__(client, pods, records, metrics)
        self.record = record
        self.keep = Keep(self)
        self._kind = ClusterKind(self.context, record, [self.keep])

    def run_pass(self) -> float:
        try:
            wait = run_pass(self._kind)
        finally:
            self.record = self._kind.record
        if self.record.deleting and not isinstance(self._kind, DepartingCluster):
            return self._begin_teardown()
        for warning in self.context.warnings:
            self.report_error(RayOpsError(warning))
        return wait.seconds if wait else _IDLE_SECONDS

    def _begin_teardown(self) -> float:
        """Of an idle cluster, or after a run that has died."""
        context, record = self.context, self.record
        require_whole(record)
        if refusal := refusal_of_a_teardown(context.client, record):
            raise RayOpsError(f"The keeper cannot finish the teardown of RayCluster {record.name}. Run it. {refusal}")
        self._kind = DepartingCluster(
            context, record, [TearDown(context, record, _TEARDOWN_SECONDS, only_unowned=True)]
        )
        return 0.0


class Keep(Step):
    """Heals the cluster, and ends it once it is idle."""

    def __init__(self, upkeep: ClusterUpkeep) -> None:
        self.context = upkeep.context
        self.report_error = upkeep.report_error
        self._reconciler = Reconciler(self.context, upkeep.record.name)
        self._backoff = RepairBackoff()
        self._idle_watch = IdleWatch(self.context, partial(need_of_jobs, self.context))
        self._suspects: dict[str, float] = {}
        self._validated: object = None
        self._rests_until: dict[str, float] = {}

    def suspect(self, uid: str) -> None:
        self._suspects[uid] = time.monotonic()

    def apply(self, kind: ClusterKind) -> Wait | None:
        record, client = kind.record, self.context.client
        if record.deleting:
            return None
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
        done = self._reconciler.run_pass(kind, snapshot, policy)
        self._backoff.note(done.plan, client.now())
        self._note_trouble(done.snapshot, resting)
        seconds = _IDLE_SECONDS if all(pod.ready for pod in done.snapshot.pods) else _IDLE_SECONDS / 4
        if self._suspects or hands_off or self._rests_until or done.plan.deferred or done.plan.has_work:
            seconds = _WATCHFUL_SECONDS
        return Wait(min(seconds, self._look_for_idleness(kind, done.snapshot)) if record.idle_seconds else seconds)

    def _note_trouble(self, snapshot: Snapshot, resting: frozenset[str]) -> None:
        """It is reported without the backoff of a failed pass, which would hold up the other groups."""
        refused, rest_until = self._reconciler.refused, time.monotonic() + _REST_SECONDS
        self._rests_until = {part: self._rests_until[part] if part in resting else rest_until for part in refused}
        troubles = [*(str(refusal.error) for refusal in refused.values()), ended_sidecar_advice(snapshot)]
        if any(troubles):
            self.report_error(RayOpsError(" ".join(filter(None, troubles))))

    def _look_for_idleness(self, kind: ClusterKind, snapshot: Snapshot) -> float:
        try:
            return self._idle_watch.run_pass(kind, snapshot)
        except RayOpsError as error:
            if error.patience:
                raise
            # Without the backoff of a failed pass, which would hold up repairs.
            self.report_error(error)
            return _IDLE_SECONDS / 4

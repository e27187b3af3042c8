"""One pass over one cluster: observe, plan, and if there is work, do it again under the Lease."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import re
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ...._common.errors import RayOpsError
from ...._common.objects import Json, Ref
from ...._common.words import start_of
from ...._diagnose.queue_reasons import QueueReasons
from ...._engine.context import Context
from ...._engine.objects.live import read_objects
from ...._engine.operation import storable
from ...._kube.client import Client
from ...._kube.errors import ApiError, Conflict
from ...._manifest.raycluster.model import ClusterSpec
from ...._ray.dashboard import Dashboard
from ...._ray.node_memory import NodeMemory
from ...._ray.nodes import RayView
from ...._ray.state import ask_ray
from ...._render.names import head_service_name
from ...._render.objects.keeper_rights import KEPT_UP
from ...._render.ports import dashboard_port
from ...._store.held import metered
from ...._store.raycluster import ClusterRecord, ClusterState
from ...._store.records import write_status
from ...._store.withheld import require_whole
from ..edit.carry_over import without_superseded
from ..incidents.roll_call import with_newcomers, with_nodes
from ..incidents.witness import Witness
from ..kind import ClusterKind
from ..kuberay.takeover import as_taken
from ..observe.snapshot import Snapshot
from ..plan.cluster import make_plan
from ..plan.desired import desired_objects
from ..plan.head import with_lost_head
from ..plan.model import RAY_NODE_DEAD, UPKEEP, Plan, Policy
from ..status.compute import Condition, compute_status
from ..status.outcome import with_outcomes
from .apply import Applier, Refusal, with_head_seen

_OBJECTS_SECONDS = 30.0
_POD_SUFFIX = re.compile(r"(?<=-worker)-[a-z0-9]{5}\b")


class Pass(NamedTuple):
    spec: ClusterSpec
    #: As the pass left the cluster; its record has the fresh status.
    snapshot: Snapshot
    plan: Plan
    ray: RayView


class Reconciler:
    def __init__(self, context: Context, name: str) -> None:
        self.context = context
        self.objects: dict[Ref, Json] = {}
        self.refusals: dict[str, str] = {}
        #: What the API server would not take when it was last tried, by group or by kind of object.
        self.refused: dict[str, Refusal] = {}
        #: Generated objects that the caller has no right to, and which are therefore left as they are.
        self.forbidden: set[Ref] = set()
        #: Sees each plan before it is carried out, and may raise.
        self.veto: Callable[[Plan], None] = lambda _plan: None
        self.witness = Witness(context)
        self._client = context.client
        self._name = name
        self._reasons = QueueReasons(context.client)
        self._dashboard: Dashboard | None = None
        self._nodes = NodeMemory()
        self._objects_version, self._objects_read = "", -math.inf

    def observe(self, record: ClusterRecord, policy: Policy, *, afresh: bool = False) -> Snapshot:
        """Unless `afresh`, enough to see that there is work, not to do it."""
        if record.state.handback:
            raise half_handed_back(record)
        require_whole(record)
        # Objects are not watched; a run that changes one writes the record too.
        is_old = time.monotonic() - self._objects_read > _OBJECTS_SECONDS
        if afresh or is_old or record.metadata.get("resourceVersion") != self._objects_version:
            self.objects, self._objects_read = self._read_objects(record, policy), time.monotonic()
            self.note_write(record)
        return self.snapshot(record)

    def note_write(self, record: ClusterRecord) -> None:
        """Our own write of the record is no reason to read the objects again."""
        self._objects_version = record.metadata.get("resourceVersion", "")

    def snapshot(self, record: ClusterRecord) -> Snapshot:
        pods = with_lost_head(self._client, record, self.context.pods(self._name).pods.values())
        return Snapshot.of(record, as_taken(record, self._reasons.added_to(pods)), self.objects, self._client.now())

    def desired(self, snapshot: Snapshot) -> list[Json]:
        return [
            obj
            for obj in desired_objects(snapshot.record, list(snapshot.pods), snapshot.now)
            if Ref.of(obj) not in self.forbidden
        ]

    def look(self, snapshot: Snapshot, policy: Policy) -> Pass:
        spec, head = snapshot.record.spec, snapshot.pods.head
        if head and (not self._dashboard or self._dashboard.head.uid != head.uid):
            self._dashboard = Dashboard(self._client, head, dashboard_port(spec))
        # A suspect is Ready, so only the whole list can show that it has left.
        memory = None if policy.suspects else partial(self._nodes.recall, snapshot.pods)
        ray = ask_ray(self._dashboard if head else None, memory)
        plan = make_plan(spec, self.desired(snapshot), snapshot, policy, ray)
        self.veto(plan)
        return Pass(spec, snapshot, plan, ray)

    def run_pass(self, kind: ClusterKind, snapshot: Snapshot, policy: Policy) -> Pass:
        """Raises Conflict when someone else wrote the record meanwhile, and LeaseBusy while someone else acts."""
        has_news = self.witness.has_news(snapshot)
        seen = self.look(snapshot, policy)
        done = self._act(kind, policy) if seen.plan.has_work or has_news else self._only_report(seen, policy)
        kind.record = done.snapshot.record
        return done

    def _only_report(self, seen: Pass, policy: Policy) -> Pass:
        snapshot, self.refused = seen.snapshot, self._still_refused(policy)
        status = compute_status(seen.spec, snapshot, acted=policy.acts, failure=self._failure(snapshot.record))
        state = without_superseded(
            with_head_seen(snapshot.record, (*snapshot.pods, *snapshot.strangers)), snapshot.pods
        )
        return self._with_status(self._client, seen, status, state)

    def _read_objects(self, record: ClusterRecord, policy: Policy) -> dict[Ref, Json]:
        wanted, self.forbidden = list(map(Ref.of, desired_objects(record))), set()
        if policy.scope != UPKEEP:
            return read_objects(self._client, wanted, record.state.objects, self.forbidden)
        service = Ref("v1", "Service", head_service_name(record.spec))
        return read_objects(
            self._client, [service, *(ref for ref in wanted if ref.kind in KEPT_UP)], (), self.forbidden
        )

    def _act(self, kind: ClusterKind, policy: Policy) -> Pass:
        writer = kind.lock()
        record, cache = kind.read_afresh(), self.context.pods(self._name)
        if any(record.state.operations.get(key) != stored for key, stored in policy.operations.items()):
            raise Conflict(f"go on with RayCluster {self._name}", 409, "Conflict", "another run has ended the change")
        cache.make_current(writer)
        snapshot = self.observe(record, policy, afresh=True)
        kind.record = self.witness.note(writer, snapshot)
        seen = self.look(dataclasses.replace(snapshot, record=kind.record), policy)
        if left_ray := [pod for pod, reason in seen.plan.delete if reason == RAY_NODE_DEAD]:
            kind.record = self.witness.note(writer, seen.snapshot, left_ray)
            seen = seen._replace(snapshot=dataclasses.replace(snapshot, record=kind.record))
        applier = Applier(writer, seen.snapshot, cache.pods, self.context.log)
        try:
            applier.apply(seen.spec, seen.plan, force=policy.force)
        except RayOpsError as error:
            if isinstance(error, ApiError) and not isinstance(error, Conflict):
                applier.refused[""] = Refusal(error, applier.failure_reason)
            with contextlib.suppress(RayOpsError):
                self._finish(writer, seen, applier, policy)
            raise
        return self._finish(writer, seen, applier, policy)

    def _still_refused(self, policy: Policy) -> dict[str, Refusal]:
        return {part: refusal for part, refusal in self.refused.items() if part in policy.resting}

    def _failure(self, record: ClusterRecord) -> Condition | None:
        error, reason = next((one for one in self.refused.values() if one.reason), (None, ""))
        return Condition("ReplicaFailure", True, reason, _storable(error, record)) if error else None

    def _finish(self, writer: Client, seen: Pass, applier: Applier, policy: Policy) -> Pass:
        self.objects, self.refusals = applier.objects, applier.refusals
        self.refused = {**self._still_refused(policy), **applier.refused}
        snapshot = self.snapshot(applier.record)
        status = compute_status(seen.spec, snapshot, acted=policy.acts, failure=self._failure(snapshot.record))
        # What could not be looked for stays in the record's list of objects.
        unread = snapshot.record.state.objects if policy.scope == UPKEEP else self.forbidden
        state = applier.state_after({*map(Ref.of, self.desired(snapshot)), *unread})
        state = with_newcomers(dataclasses.replace(snapshot.record, state=state), snapshot.pods).state
        return self._with_status(writer, seen._replace(snapshot=snapshot), status, state)

    def _with_status(self, client: Client, seen: Pass, status: Json, state: ClusterState) -> Pass:
        snapshot, stored = seen.snapshot, seen.snapshot.record
        record = with_outcomes(dataclasses.replace(stored, state=state), snapshot)
        if (status, record.state) != (stored.status, stored.state):
            # Neither is worth a write of its own.
            meter = metered(state.meter, snapshot.pods, snapshot.now)
            record = with_nodes(record, snapshot.pods).with_state(meter=meter)
        record = write_status(client, stored, status, record.state)
        self.note_write(record)
        return seen._replace(snapshot=dataclasses.replace(seen.snapshot, record=record))


def half_handed_back(record: ClusterRecord) -> RayOpsError:
    return RayOpsError(
        f"RayCluster {record.name} is being handed back to KubeRay. Finish that with state: released. After that, "
        "or if that is refused, adopt: true takes it over again."
    )


def _storable(error: RayOpsError, record: ClusterRecord) -> str:
    # Each try draws another name for the Pod, which would be a new status to write.
    return start_of(storable(_POD_SUFFIX.sub("", str(error)), record), 500)

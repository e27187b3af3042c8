"""One pass over one cluster: observe, plan, and if there is work, do it again under the Lease."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from ..._common.errors import RayOpsError
from ..._common.objects import Json, Ref
from ..._common.redact import Scrubber, secrets_in
from ..._kube.client import Client
from ..._kube.errors import ApiError, Conflict
from ..._kube.lease import locked
from ..._manifest.raycluster.model import ClusterSpec
from ..._ray.dashboard import Dashboard
from ..._ray.nodes import RayView
from ..._ray.state import ask_ray
from ..._reconcile.actions import ActionLog
from ..._render.ports import dashboard_port
from ..._store.encoding import record_name
from ..._store.raycluster import Record
from ..._store.records import owner_reference, read_record, write_status
from .apply import Applier, with_head_seen
from .carry_over import without_superseded
from .desired import desired_objects
from .model import Plan, Policy
from .observe import PodCache, read_objects, snapshot_of
from .plan import Planner, make_plan
from .snapshot import Snapshot
from .status import Condition, compute_status


class Pass(NamedTuple):
    spec: ClusterSpec
    #: As the pass left the cluster; its record has the fresh status.
    snapshot: Snapshot
    plan: Plan
    ray: RayView


class Reconciler:
    def __init__(
        self,
        client: Client,
        name: str,
        log: ActionLog,
        accept: Callable[[Record | None], Record],
        planner: Planner = make_plan,
    ) -> None:
        """`accept` sees the record on every read, and raises if it is not the one to act on."""
        self.client = client
        self.name = name
        self.cache = PodCache(client, name)
        self.objects: dict[Ref, Json] = {}
        self.refusals: dict[str, str] = {}
        #: Generated objects that the caller has no right to, and which are therefore left as they are.
        self.forbidden: set[Ref] = set()
        self._kind = ""
        self._log = log
        self._accept = accept
        self._planner = planner
        self._dashboard: Dashboard | None = None

    def observe(self) -> Snapshot:
        record = self._accept(read_record(self.client, self.name, self._kind))
        self.cache.refresh()
        return self.observe_objects(record)

    def observe_objects(self, record: Record) -> Snapshot:
        self._kind = record.kind
        self.objects = self.read_objects(record)
        return self.snapshot(record)

    def read_objects(self, record: Record) -> dict[Ref, Json]:
        return read_objects(self.client, map(Ref.of, desired_objects(record)), record.state.objects, self.forbidden)

    def desired(self, snapshot: Snapshot) -> list[Json]:
        return [obj for obj in desired_objects(snapshot.record, snapshot.pods) if Ref.of(obj) not in self.forbidden]

    def watched(self) -> Snapshot:
        """The record afresh, the Pods from the watch. Enough to see that there is work, not to do it."""
        return self.snapshot(self._accept(read_record(self.client, self.name, self._kind)))

    def snapshot(self, record: Record) -> Snapshot:
        return snapshot_of(record, self.cache.pods.values(), self.objects)

    def still_listed(self, snapshot: Snapshot) -> set[Ref]:
        """What stays in the record's list of objects even if it was not found."""
        return {*map(Ref.of, self.desired(snapshot)), *self.forbidden}

    def look(self, snapshot: Snapshot, policy: Policy) -> Pass:
        spec, head = snapshot.record.spec(), snapshot.pods.head
        if head and (not self._dashboard or self._dashboard.head.uid != head.uid):
            self._dashboard = Dashboard(self.client, head, dashboard_port(spec))
        ray = ask_ray(self._dashboard if head else None)
        return Pass(spec, snapshot, self._planner(spec, self.desired(snapshot), snapshot, policy, ray), ray)

    def run_pass(self, snapshot: Snapshot, policy: Policy, lock_patience: float, *, acts: bool = True) -> Pass:
        """Raises Conflict when someone else wrote the record meanwhile; the caller then observes again."""
        seen = self.look(snapshot, policy)
        if seen.plan.has_work:
            return self.act(snapshot.record, policy, lock_patience, acts=acts)
        status = compute_status(seen.spec, snapshot, acted=acts)
        state = without_superseded(with_head_seen(snapshot.record, self.cache.pods.values()), snapshot.pods)
        record = write_status(self.client, snapshot.record, status, state)
        return seen._replace(snapshot=dataclasses.replace(snapshot, record=record))

    def act(self, record: Record, policy: Policy, lock_patience: float, *, acts: bool = True) -> Pass:
        with locked(self.client, record_name(self.name), owner_reference(record), lock_patience) as writer:
            seen = self.look(self.observe(), policy)
            applier = Applier(writer, seen.snapshot, self.cache.pods, self._log)
            try:
                applier.apply(seen.spec, seen.plan, force=policy.force)
            except RayOpsError as error:
                failed = isinstance(error, ApiError) and not isinstance(error, Conflict) and applier.failure_reason
                failure = (
                    Condition("ReplicaFailure", True, applier.failure_reason, _storable(error, record))
                    if failed
                    else None
                )
                with contextlib.suppress(RayOpsError):
                    self._finish(writer, seen, applier, failure, acts=acts)
                raise
            return self._finish(writer, seen, applier, None, acts=acts)

    def _finish(self, writer: Client, seen: Pass, applier: Applier, failure: Condition | None, *, acts: bool) -> Pass:
        self.objects, self.refusals = applier.objects, applier.refusals
        snapshot = self.snapshot(applier.record)
        status = compute_status(seen.spec, snapshot, acted=acts, failure=failure)
        state = applier.state_after(self.still_listed(snapshot))
        record = write_status(writer, applier.record, status, state)
        return seen._replace(snapshot=dataclasses.replace(snapshot, record=record))


def _storable(error: RayOpsError, record: Record) -> str:
    """The server may quote a credential, and the condition outlives the spec by which it could be recognised."""
    return str(Scrubber(secrets_in(record.document)).scrub(str(error)))[:500]

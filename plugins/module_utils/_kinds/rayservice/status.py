"""A RayService's status, with KubeRay's fields."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..._common.clock import timestamp
from ..._common.objects import Json
from ..._ray.serve_state import RUNNING, ServeState, ready_workers
from ..._store.rayservice import ServiceRecord, ServiceState
from ..raycluster.observe.snapshot import Snapshot
from ..raycluster.status.compute import Condition, condition_json


class ClusterView(NamedTuple):
    snapshot: Snapshot
    #: None if Serve could not be asked.
    serve: ServeState | None = None
    #: Why Serve could not be asked.
    silence: str = ""
    #: Whether asking again would get the same answer.
    is_refused: bool = False


def service_status(service: ServiceRecord, views: Mapping[str, ClusterView], now: float, *, acted: bool) -> Json:
    """The stored status itself if nothing differs."""
    previous, state = service.status, service.state
    observed = service.generation if acted else previous.get("observedGeneration", 0)
    active, pending = (_of_cluster(name, views.get(name), previous) for name in (state.active, state.pending))
    endpoints = _endpoints(views.get(state.active))
    suspended = bool(service.spec.get("suspend"))
    if suspended:
        reason = "SuspendInProgress" if state.names else "SuspendComplete"
        ready, upgrade = Condition("Ready", False, reason), Condition("UpgradeInProgress", False, reason)
    else:
        reason = "NotSuspended"
        ready, upgrade = _ready(active, endpoints, views.get(state.active)), _upgrade(state)
    conditions = [
        ready,
        upgrade,
        Condition("Suspending", suspended and bool(state.names), reason),
        Condition("Suspended", suspended and not state.names, reason),
    ]
    status = {
        "observedGeneration": observed,
        "conditions": [condition_json(condition, previous, observed, timestamp(now)) for condition in conditions],
        "activeServiceStatus": active,
        "pendingServiceStatus": pending,
        "numServeEndpoints": endpoints,
        **({"serviceStatus": "Running"} if ready.holds else {}),
    }
    if status == {key: value for key, value in previous.items() if key != "lastUpdateTime"}:
        return previous
    return {**status, "lastUpdateTime": timestamp(now)}


def _of_cluster(name: str, view: ClusterView | None, previous: Json) -> Json:
    if not view:
        return {"rayClusterName": name} if name else {}
    cluster = {key: value for key, value in view.snapshot.record.status.items() if key != "lastUpdateTime"}
    if view.serve:
        applications = view.serve.applications
    else:
        # Replicas may outlive their head, and a viewer may not ask Serve: the last word stands.
        earlier = (previous.get(key, {}) for key in ("activeServiceStatus", "pendingServiceStatus"))
        applications = next((e.get("applicationStatuses", {}) for e in earlier if e.get("rayClusterName") == name), {})
    return {"rayClusterName": name, "rayClusterStatus": cluster, "applicationStatuses": applications}


def _endpoints(view: ClusterView | None) -> int:
    if not view:
        return 0
    head = view.snapshot.pods.head
    return sum(pod.serves for pod in ready_workers(view.snapshot.pods)) + bool(head and head.ready and head.serves)


def _ready(active: Json, endpoints: int, view: ClusterView | None) -> Condition:
    if not active:
        return Condition("Ready", False, "Initializing", "No cluster has taken traffic yet")
    if not endpoints:
        return Condition("Ready", False, "ZeroServeEndpoints", "No Pod behind the serve Service is Ready")
    head = view.snapshot.pods.head if view else None
    if not (head and head.ready):
        return Condition("Ready", False, "HeadNotReady", "The head is not Ready. Replicas on workers may still answer")
    applications = active["applicationStatuses"]
    behind = [f"{name} is {item['status']}" for name, item in sorted(applications.items()) if item["status"] != RUNNING]
    if behind or not applications:
        return Condition("Ready", False, "ApplicationsNotRunning", ", ".join(behind) or "Serve lists no application")
    return Condition("Ready", True, "NonZeroServeEndpoints")


def _upgrade(state: ServiceState) -> Condition:
    if state.active and state.pending:
        return Condition("UpgradeInProgress", True, "BothActivePendingClustersExist")
    return Condition("UpgradeInProgress", False, "NoPendingCluster" if state.active else "Initializing")

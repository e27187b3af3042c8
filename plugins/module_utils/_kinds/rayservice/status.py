"""A RayService's status, with KubeRay's fields."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..._common.clock import timestamp
from ..._common.objects import Json
from ..._manifest.rayservice.spec import incremental_options
from ..._ray.serve_state import RUNNING, ServeState, ready_workers
from ..._store.rayservice import ServiceRecord, ServiceState
from ..raycluster.observe.snapshot import Snapshot
from ..raycluster.status.compute import Condition, condition_json
from .outcome import is_going_back, is_paused


class ClusterView(NamedTuple):
    snapshot: Snapshot
    #: None if Serve could not be asked.
    serve: ServeState | None = None
    #: Why Serve could not be asked.
    silence: str = ""
    #: Whether asking again would get the same answer.
    is_refused: bool = False

    @property
    def answers(self) -> bool:
        """Whether it can take requests, as far as is known. With GCS fault tolerance its workers outlive the head."""
        if self.serve:
            return self.serve.answers
        pods = self.snapshot.pods
        return bool(
            (pods.head and pods.head.ray_ready) or (self.snapshot.record.spec.fault_tolerant and ready_workers(pods))
        )


def service_status(service: ServiceRecord, views: Mapping[str, ClusterView], now: float, *, acted: bool) -> Json:
    """The stored status itself if nothing differs."""
    previous, state = service.status, service.state
    observed = service.generation if acted else previous.get("observedGeneration", 0)
    trial = service.trial if service.trial and service.trial.ladder else None
    other = trial.cluster if trial else state.pending
    active, pending = (_of_cluster(name, views.get(name), previous) for name in (state.active, other))
    share = trial.rung.traffic if trial else 0
    sides = [(active, views.get(state.active))] * (share < 100) + [(pending, views.get(other))] * (share > 0)
    endpoints = sum(_endpoints(view, is_split=len(sides) > 1) for _, view in sides)
    suspended = bool(service.spec.get("suspend"))
    if suspended:
        reason = "SuspendInProgress" if state.names else "SuspendComplete"
        ready, upgrade = Condition("Ready", False, reason), Condition("UpgradeInProgress", False, reason)
    else:
        reason = "NotSuspended"
        ready = max((_ready(status, endpoints, view) for status, view in sides), key=lambda condition: condition.holds)
        upgrade = _upgrade(state)
    conditions = [
        ready,
        upgrade,
        Condition("Suspending", suspended and bool(state.names), reason),
        Condition("Suspended", suspended and not state.names, reason),
    ]
    if active and (incremental_options(service.spec) or service.release.in_steps or trial):
        active, pending = _with_traffic(service, active, pending)
        conditions += _of_steps(service)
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


def _with_traffic(service: ServiceRecord, active: Json, pending: Json) -> tuple[Json, Json]:
    trial, steps = service.trial, service.state.findings.get("steps", ())
    if not (trial and trial.ladder):
        return {**active, "targetCapacity": 100, "trafficRoutedPercent": 100}, pending
    old, new, share = map(round, trial.rung)
    moved = {"lastTrafficMigratedTime": timestamp(trial.moved)} if trial.moved else {}
    measured = [step["measured"] for step in steps if step["traffic"] == share and step["measured"] is not None]
    seen = {"trafficMeasuredPercent": measured[0]} if measured else {}
    return (
        {**active, "targetCapacity": old, "trafficRoutedPercent": 100 - share, **moved},
        {**pending, "targetCapacity": new, "trafficRoutedPercent": share, **moved, **seen},
    )


def _of_steps(service: ServiceRecord) -> list[Condition]:
    goes_back, pauses = bool(service.trial) and is_going_back(service), is_paused(service)
    return [
        Condition("RollbackInProgress", goes_back, "VersionWithdrawn" if goes_back else "NoRollback"),
        Condition("UpgradePaused", pauses, "AwaitingPromotion" if pauses else "NotPaused"),
    ]


def _endpoints(view: ClusterView | None, *, is_split: bool) -> int:
    return (
        sum(pod.ready and pod.serves and bool(pod.split or not is_split) for pod in view.snapshot.pods) if view else 0
    )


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

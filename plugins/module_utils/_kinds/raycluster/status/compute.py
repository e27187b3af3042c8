"""A cluster's status, computed afresh from its Pods."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from ...._common.clock import timestamp
from ...._common.objects import Json, Ref
from ...._common.quantity import format_quantity, parse_quantity
from ...._common.words import listed
from ...._kube.usage import is_gpu
from ...._manifest.raycluster.model import ClusterSpec, GroupSpec
from ...._ray.pods import Pod
from ...._render.names import head_service_name
from ...._store.pod_revisions import current_revisions
from ..kueue.waiting import describe_queue
from ..observe.config import stale_sources
from ..observe.replicas import replicas_of
from ..observe.snapshot import Snapshot

_MAX_INT32 = 2**31 - 1
QUEUED = "Queued"
AWAITABLE = (
    "Ready",
    "UpToDate",
    "HeadPodReady",
    "RayClusterProvisioned",
    "RayClusterSuspending",
    "RayClusterSuspended",
)


class Condition(NamedTuple):
    type: str
    holds: bool
    reason: str
    message: str = ""


def holds(status: Json, condition: str) -> bool:
    return any(item["type"] == condition and item["status"] == "True" for item in status.get("conditions", ()))


def ready_replicas(group: GroupSpec, snapshot: Snapshot) -> int:
    return sum(
        replica.ready and not replica.is_incomplete() and not replica.drain_reason
        for replica in replicas_of(snapshot.pods.workers_by_group.get(group.name, ()))
    )


def compute_status(spec: ClusterSpec, snapshot: Snapshot, *, acted: bool, failure: Condition | None = None) -> Json:
    """The stored status itself if nothing differs. `acted` says that this pass acted on the current generation."""
    previous, now = snapshot.record.status, timestamp(snapshot.now)
    observed = snapshot.record.generation if acted else previous.get("observedGeneration", 0)
    workers = [pod for pod in snapshot.pods if not pod.is_head and not pod.terminating]
    groups = [group for group in spec.groups if not group.suspended]
    current = current_revisions(snapshot.record, spec)
    outdated = sum(pod.revision != current.get(pod.group) for pod in snapshot.pods if not pod.terminating)
    stale = sum(bool(stale_sources(snapshot.record, pod)) for pod in snapshot.pods)
    undraining = sum(pod.removal_grace is None for pod in workers)
    ready = _ready(spec, snapshot)
    suspended = spec.suspended and not snapshot.pods
    idle = snapshot.record.state.idle_suspension
    conditions = [
        ready,
        _up_to_date(outdated, stale),
        _head_ready(snapshot.pods.head),
        _provisioned(previous, ready.holds, suspended),
        Condition("RayClusterSuspending", spec.suspended and not suspended, "RayClusterSuspending"),
        Condition("RayClusterSuspended", suspended, "RayClusterSuspended", ready.message if suspended and idle else ""),
        *filter(None, [_queued(spec, snapshot, previous)]),
        *filter(None, [failure if acted or ready.holds else _stored_failure(previous)]),
    ]
    state = "suspended" if suspended else "ready" if ready.holds else ""
    entered = dict(previous.get("stateTransitionTimes", {}))
    if state and state != previous.get("state"):
        entered[state] = now
    status = {
        **({"state": state} if state else {}),
        **({"reason": ready.message} if not state and ready.message else {}),
        **({"stateTransitionTimes": entered} if entered else {}),
        "observedGeneration": observed,
        "conditions": [condition_json(condition, previous, observed, now) for condition in conditions],
        "readyWorkerReplicas": sum(pod.ready and not pod.drain for pod in workers),
        "availableWorkerReplicas": sum(pod.phase == "Running" and not pod.dead for pod in workers),
        "desiredWorkerReplicas": sum(group.desired_replicas * group.hosts for group in groups),
        "minWorkerReplicas": sum(group.min_replicas * group.hosts for group in groups),
        "maxWorkerReplicas": min(sum(group.max_replicas * group.hosts for group in groups), _MAX_INT32),
        "outdatedPods": outdated,
        **({"stalePods": stale} if stale else {}),
        **({"workersWithoutSelfDrain": undraining} if undraining else {}),
        **({"expiresAt": ends} if (ends := snapshot.record.state.lifetime.get("ends")) else {}),
        **_desired_resources(spec),
        **_addresses(spec, snapshot),
    }
    if status == {key: value for key, value in previous.items() if key != "lastUpdateTime"}:
        return previous
    return {**status, "lastUpdateTime": now}


def condition_json(condition: Condition, previous: Json, observed: int, now: str) -> Json:
    status = "True" if condition.holds else "False"
    unchanged = (
        item for item in previous.get("conditions", ()) if (item["type"], item["status"]) == (condition.type, status)
    )
    return {
        "type": condition.type,
        "status": status,
        "reason": condition.reason,
        "message": condition.message,
        "observedGeneration": observed,
        "lastTransitionTime": next((item["lastTransitionTime"] for item in unchanged), now),
    }


def _up_to_date(outdated: int, stale: int) -> Condition:
    if outdated:
        return Condition("UpToDate", False, "PodsOutdated", f"Pods that run an earlier spec: {outdated}")
    if stale:
        return Condition("UpToDate", False, "ConfigChanged", f"Pods with an older Secret or ConfigMap: {stale}")
    return Condition("UpToDate", True, "AllPodsUpToDate")


def _ready(spec: ClusterSpec, snapshot: Snapshot) -> Condition:
    if snapshot.record.deleting:
        return Condition("Ready", False, "Deleting", "The cluster is being torn down")
    if spec.suspended:
        idle = snapshot.record.state.idle_suspension
        return Condition(
            "Ready", False, "Suspended", f"The cluster is suspended{f', as it was {idle}' if idle else ''}"
        )
    head = snapshot.pods.head
    if head and head.is_gated:
        return Condition("Ready", False, QUEUED, describe_queue(snapshot.pods))
    if not head or not head.ready:
        return Condition("Ready", False, "HeadNotReady", "The head is not Ready" if head else "There is no head Pod")
    counts = ((group, ready_replicas(group, snapshot)) for group in spec.groups)
    short = [
        f"{group.name} {ready}/{group.desired_replicas}" for group, ready in counts if ready < group.desired_replicas
    ]
    leaving = describe_leaving(spec, snapshot)
    if short:
        parts = [f"Ready replicas: {', '.join(short)}", *leaving, describe_queue(snapshot.pods)]
        return Condition("Ready", False, "WorkersNotReady", "; ".join(filter(None, parts)))
    return Condition("Ready", True, "WorkersLeaving" if leaving else "AllPodsReady", ", ".join(leaving))


def _queued(spec: ClusterSpec, snapshot: Snapshot, previous: Json) -> Condition | None:
    """Also with no label: a namespace's default queue takes each Pod by itself."""
    head, why = snapshot.pods.head, describe_queue(snapshot.pods)
    if why:
        return Condition(QUEUED, True, "ClusterQueued" if head and head.is_gated else "WorkersQueued", why)
    was_there = any(item["type"] == QUEUED for item in previous.get("conditions", ()))
    return Condition(QUEUED, False, "NoPodQueued") if spec.settings.kueue or was_there else None


def describe_leaving(spec: ClusterSpec, snapshot: Snapshot) -> list[str]:
    wanted = {group.name: group.desired_replicas * group.hosts for group in spec.groups}
    draining = surplus = 0
    for name, pods in snapshot.pods.workers_by_group.items():
        marked = [bool(pod.drain) for pod in pods if not pod.terminating and not pod.dead]
        draining += sum(marked)
        surplus += max(marked.count(False) - wanted.get(name, 0), 0)
    return [f"{count} {what}" for what, count in (("draining", draining), ("yet to be removed", surplus)) if count]


def _head_ready(head: Pod | None) -> Condition:
    if not head:
        return Condition("HeadPodReady", False, "HeadPodNotFound", "There is no head Pod")
    if head.ready:
        return Condition("HeadPodReady", True, "HeadPodRunningAndReady")
    if head.ended_sidecars:
        return Condition("HeadPodReady", False, "SidecarEnded", f"Ray runs on without {listed(head.ended_sidecars)}")
    stopped = (item.reason for item in head.containers if not item.is_init and item.state != "running" and item.reason)
    reason = QUEUED if head.is_gated else head.reason or next(stopped, "") or head.ready_reason or "Unknown"
    return Condition("HeadPodReady", False, reason, head.message or head.unschedulable or head.ready_message)


def _provisioned(previous: Json, ready: bool, suspended: bool) -> Condition:
    if ready or (holds(previous, "RayClusterProvisioned") and not suspended):
        return Condition("RayClusterProvisioned", True, "AllPodRunningAndReadyFirstTime")
    return Condition("RayClusterProvisioned", False, "RayClusterPodsProvisioning")


def _stored_failure(previous: Json) -> Condition | None:
    stored = (item for item in previous.get("conditions", ()) if item["type"] == "ReplicaFailure")
    return next((Condition(item["type"], True, item["reason"], item["message"]) for item in stored), None)


def _desired_resources(spec: ClusterSpec) -> Json:
    totals = dict.fromkeys(("CPU", "Memory", "GPU", "TPU"), Fraction(0))
    for group in (spec.head, *spec.groups):
        for container in group.template["spec"]["containers"]:
            resources = container.get("resources", {})
            for name, amount in {**resources.get("limits", {}), **resources.get("requests", {})}.items():
                total = "GPU" if is_gpu(name) else {"cpu": "CPU", "memory": "Memory", "google.com/tpu": "TPU"}.get(name)
                if total:
                    totals[total] += parse_quantity(amount) * group.desired_replicas * group.hosts
    return {f"desired{name}": format_quantity(total, binary=name == "Memory") for name, total in totals.items()}


def _addresses(spec: ClusterSpec, snapshot: Snapshot) -> Json:
    name, pod = head_service_name(spec), snapshot.pods.head
    service = snapshot.objects.get(Ref("v1", "Service", name), {}).get("spec", {})
    pod_ip = pod.ip if pod else ""
    head = {
        "podName": pod.name if pod else "",
        "podIP": pod_ip,
        "serviceName": name if service else "",
        "serviceIP": pod_ip if service.get("clusterIP") == "None" else service.get("clusterIP", ""),
    }
    return {
        "head": {key: value for key, value in head.items() if value},
        "endpoints": {
            port.get("name", ""): str(port.get("nodePort") or port.get("targetPort") or port["port"])
            for port in service.get("ports", ())
        },
    }

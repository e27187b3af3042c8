"""Keeps the disruption budgets in step with the Pods: how many serve, and which have work."""

from __future__ import annotations

from collections.abc import Collection

from ...._engine.objects.plan import ObjectChange
from ...._manifest.raycluster.model import ClusterSpec
from ...._ray.nodes import RayView
from ...._ray.pods import Pod
from ...._render.labels import IDLE
from ...._render.objects.disruption_budget import Census
from ..observe.snapshot import Snapshot
from .model import Relabel


def census_of(pods: Collection[Pod], now: float) -> Census:
    """An evicted worker counts through its grace period, so the next eviction waits until its replicas have moved."""
    workers = [pod for pod in pods if not pod.is_head]
    serving = sum(
        pod.ready or (now < (pod.deletion_due or 0) and pod.ray_running and pod.has_been_ready) for pod in workers
    )
    return Census(serving, sum(pod.ready and not pod.is_marked_idle for pod in workers))


def is_recount(spec: ClusterSpec, change: ObjectChange) -> bool:
    follows_pods = change.ref.kind == "PodDisruptionBudget" and (spec.serves or spec.settings.protect_from_drain)
    return follows_pods and change.verb == "update" and list(change.body.get("spec", ())) == ["minAvailable"]


def plan_idle_marks(spec: ClusterSpec, snapshot: Snapshot, ray: RayView) -> list[Relabel]:
    """A Pod without the mark is held, so one that nobody has looked at yet is safe."""
    head = snapshot.pods.head
    if not (spec.settings.protect_from_drain and head and head.ray_ready):
        return []
    nodes, work, activity = ray.nodes, ray.work, ray.activity
    if nodes is None or work is None or activity is None:
        return []

    def is_idle(pod: Pod) -> bool:
        if pod.is_head:
            return not activity.busy_with
        # Serve moves its replicas, so they are no reason to hold a worker.
        load = work.on(nodes.by_pod[pod.name]) if pod.name in nodes.by_pod else None
        return load is not None and not (load.tasks or load.holders or work.may_hide_tasks or work.may_hide_holders)

    return [
        Relabel(pod, {"labels": {IDLE: None if pod.is_marked_idle else "true"}})
        for pod in snapshot.pods
        if not pod.terminating and is_idle(pod) != pod.is_marked_idle
    ]

"""A cluster's PodDisruptionBudgets. None selects a Pod of another, since Kubernetes evicts no Pod that has two."""

from __future__ import annotations

from typing import NamedTuple

from ..._common.objects import Json
from ..._manifest.raycluster.disruption import min_available
from ..._manifest.raycluster.model import MAX_REPLICAS, ClusterSpec
from ..labels import IDLE, IS_RAY_NODE, cluster_labels, node_selector, object_metadata


class Census(NamedTuple):
    """Of the live workers."""

    #: Only Ready Pods count in a budget, and a RayService's worker is unready without a Serve replica.
    serving: int
    #: Those that protect_from_drain holds.
    held: int


def render_disruption_budgets(spec: ClusterSpec, census: Census | None = None) -> list[Json]:
    protects, budgets = spec.settings.protect_from_drain, []
    available = min_available(spec, census.serving if census and spec.serves else spec.worker_pods)
    if available is not None:
        selector = {"matchLabels": {**node_selector(spec, "worker"), **({IDLE: "true"} if protects else {})}}
        held = census.held if census and protects else 0
        budgets.append(_budget(spec, "workers", selector, max(available - held, 0)))
    if protects:
        busy = [{"key": IDLE, "operator": "DoesNotExist"}]
        selector = {"matchLabels": {**cluster_labels(spec), IS_RAY_NODE: "yes"}}
        budgets.append(_budget(spec, "busy", {**selector, "matchExpressions": busy}, MAX_REPLICAS))
    return budgets


def _budget(spec: ClusterSpec, suffix: str, selector: Json, available: int) -> Json:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": object_metadata(spec, f"{spec.name}-{suffix}"),
        "spec": {
            "selector": selector,
            # Kubernetes can evaluate the other forms only for Pods whose owner has a scale subresource.
            "minAvailable": available,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    }

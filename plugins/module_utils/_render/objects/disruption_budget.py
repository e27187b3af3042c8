"""The PodDisruptionBudget over a cluster's workers."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.disruption import min_available
from ..._manifest.raycluster.model import ClusterSpec
from ..labels import node_selector, object_metadata


def render_disruption_budget(spec: ClusterSpec) -> Json | None:
    available = min_available(spec)
    if available is None:
        return None
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": object_metadata(spec, f"{spec.name}-workers"),
        "spec": {
            "selector": {"matchLabels": node_selector(spec, "worker")},
            # Kubernetes can evaluate the other forms only for Pods whose owner has a scale subresource.
            "minAvailable": available,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    }

"""Keeps new Pods off evacuated nodes. It is no part of a revision, since Pods elsewhere can stay."""

from __future__ import annotations

from .._common.objects import Json
from .._manifest.raycluster.model import ClusterSpec


def avoid_nodes(pod_spec: Json, spec: ClusterSpec) -> None:
    if not spec.settings.avoided_nodes:
        return
    affinity = pod_spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    required["nodeSelectorTerms"] = required.get("nodeSelectorTerms") or [{}]
    # A node has to match one term, and all that is in it. A requirement on a field takes a single value.
    for term in required["nodeSelectorTerms"]:
        avoided = [
            {"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in spec.settings.avoided_nodes
        ]
        term["matchFields"] = [*term.get("matchFields", ()), *avoided]

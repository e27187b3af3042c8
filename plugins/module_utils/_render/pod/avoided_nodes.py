"""Keeps new Pods off evacuated nodes. It is no part of a revision, since Pods elsewhere can stay."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.syntax import is_label_value


def avoid_nodes(pod_spec: Json, spec: ClusterSpec) -> None:
    # A node's host name is its name, or the first part of that.
    names = {name for node in spec.settings.avoided_nodes for name in (node, node.partition(".")[0])}
    avoided = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": sorted(filter(is_label_value, names))}
    # Karpenter makes no node for a Pod that requires a name or a host name, or in some releases even prefers one.
    if not avoided["values"] or spec.settings.karpenter:
        return
    affinity = pod_spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    required["nodeSelectorTerms"] = required.get("nodeSelectorTerms") or [{}]
    # A node has to match one term, and all that is in it.
    for term in required["nodeSelectorTerms"]:
        term["matchExpressions"] = [*term.get("matchExpressions", ()), avoided]

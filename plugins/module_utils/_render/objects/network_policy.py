"""One NetworkPolicy for the head, and one for each worker group."""

from __future__ import annotations

import copy
from typing import Any

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.network_policy import policy_types, written_rules
from ..autoscaler_link import egress_rule
from ..labels import CLUSTER, GROUP, cluster_labels, object_metadata


def render_network_policies(spec: ClusterSpec) -> list[Json]:
    return [_policy(spec, group) for group in (spec.head, *spec.groups)] if policy_types(spec) else []


def _policy(spec: ClusterSpec, group: GroupSpec) -> Json:
    types, written = policy_types(spec), written_rules(spec, group)
    # By group, so that the head's rules also let the cleanup Job reach Redis.
    body: Json = {"podSelector": {"matchLabels": {**cluster_labels(spec), GROUP: group.name}}, "policyTypes": types}
    peers = [{"podSelector": {"matchLabels": {CLUSTER: spec.name}}}]
    if "Ingress" in types:
        body["ingress"] = [{"from": peers}, *map(_as_stored, written.get("ingressRules", ()))]
    if "Egress" in types:
        own = [_as_stored(rule) for rule in written.get("egressRules", ())]
        has_dns = any(port.get("port") in (53, 5353) for rule in own for port in rule.get("ports", ()))
        body["egress"] = [{"to": copy.deepcopy(peers)}, *([] if has_dns else [_dns_rule(spec)]), *own]
        body["egress"] += [egress_rule()] if group.is_head and spec.settings.autoscaler_via_keeper else []
    name = f"{spec.name}-head" if group.is_head else f"{spec.name}-workers-{group.name}"
    metadata = object_metadata(spec, name, {GROUP: group.name})
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": body}


def _dns_rule(spec: ClusterSpec) -> Json:
    """Workers find the head by name."""
    namespace, port = ("openshift-dns", 5353) if spec.settings.openshift else ("kube-system", 53)
    return {
        "to": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}],
        "ports": [{"port": port, "protocol": protocol} for protocol in ("UDP", "TCP")],
    }


def _as_stored(rule: Json) -> Json:
    """The rule as the API server returns it, so that it does not look changed on every run."""
    stored: Json = _without_empty(rule)
    for port in stored.get("ports", ()):
        port.setdefault("protocol", "TCP")
    return stored


def _without_empty(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_empty(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_empty(item) for key, item in value.items() if item != [] and (key, item) != ("matchLabels", {})
    }

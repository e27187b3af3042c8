"""What a manifest says about NetworkPolicies, and the rules for it."""

from __future__ import annotations

from ..._common.objects import Json
from ..findings import Findings
from ..syntax import is_dns_label
from .exposure import has_ingress, has_serve_service
from .fault_tolerance import uses_redis
from .model import ClusterSpec, GroupSpec

_PATH = "spec.networkPolicy"
_TYPES = {"DenyAll": ["Ingress", "Egress"], "DenyAllIngress": ["Ingress"], "DenyAllEgress": ["Egress"]}


def policy_types(spec: ClusterSpec) -> list[str]:
    """The directions that are closed; none without `networkPolicy`."""
    return list(_TYPES[spec.raw["networkPolicy"].get("mode", "DenyAll")]) if "networkPolicy" in spec.raw else []


def written_rules(spec: ClusterSpec, group: GroupSpec) -> Json:
    """The block with this group's `ingressRules` and `egressRules`."""
    policy = spec.raw["networkPolicy"]
    by_name = {entry["groupName"]: entry for entry in policy.get("workerGroups", ())}
    rules: Json = policy.get("head", {}) if group.is_head else by_name.get(group.name, policy.get("worker", {}))
    return rules


def check_network_policy(spec: ClusterSpec, findings: Findings) -> None:
    if "networkPolicy" not in spec.raw:
        return
    policy = spec.raw["networkPolicy"]
    blocks = {f"{_PATH}.{field}": policy.get(field, {}) for field in ("head", "worker")}
    unclaimed = {group.name for group in spec.groups}
    for index, entry in enumerate(policy.get("workerGroups", ())):
        path = f"{_PATH}.workerGroups[{index}]"
        blocks[path] = entry
        if entry["groupName"] not in unclaimed:
            findings.refuse(f"{path}.groupName", "names no worker group, or one that is listed already. Correct it.")
        unclaimed.discard(entry["groupName"])
    for path, block in blocks.items():
        for direction, field in (("Ingress", "ingressRules"), ("Egress", "egressRules")):
            if block.get(field) and direction not in policy_types(spec):
                findings.refuse(
                    f"{path}.{field}", "is for a direction that mode leaves open. Use DenyAll, or remove it."
                )
    for index, group in enumerate(spec.groups):
        if not is_dns_label(group.name):
            findings.refuse(
                f"spec.workerGroupSpecs[{index}].groupName",
                "cannot be part of a NetworkPolicy's name. Use lower-case letters, digits and dashes.",
            )
    _warn_of_blocked_features(spec, findings)


def _warn_of_blocked_features(spec: ClusterSpec, findings: Findings) -> None:
    needs = (
        ("Egress", spec.autoscaling, "the autoscaler cannot reach the API server"),
        ("Egress", uses_redis(spec), "the head cannot reach Redis"),
        ("Egress", "historyServerOptions" in spec.raw, "the history collector cannot reach its storage"),
        ("Ingress", has_ingress(spec), "the ingress controller cannot reach the dashboard"),
        ("Ingress", has_serve_service(spec), "clients cannot reach Serve"),
    )
    for direction, is_used, consequence in needs:
        field = f"{direction.lower()}Rules"
        if is_used and direction in policy_types(spec) and not written_rules(spec, spec.head).get(field):
            findings.warn(f"{_PATH}.head.{field}", f"is empty, so {consequence}. Add a rule for it.")

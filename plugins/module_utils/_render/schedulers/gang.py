"""The size of a cluster as a gang scheduler sees it."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction

from ..._common.objects import Json
from ..._common.quantity import format_quantity, parse_quantity
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..pod.spec import render_pod_spec

Amounts = dict[str, Fraction]


def gang_size(spec: ClusterSpec) -> Json:
    """`minMember` and `minResources` of a PodGroup."""
    members = 0
    total: Amounts = {}
    for group in (spec.head, *spec.groups):
        pods = gang_pods(spec, group)
        members += pods
        if pods:
            total = _sum(total, {name: each * pods for name, each in pod_requests(spec, group).items()})
    return {"minMember": members, "minResources": formatted(total)}


def gang_pods(spec: ClusterSpec, group: GroupSpec) -> int:
    """How many of a group's Pods have to start together. What the autoscaler adds is no part of the gang."""
    if group.suspended:
        return 0
    return (group.min_replicas if spec.autoscaling else group.desired_replicas) * group.hosts


def pod_requests(spec: ClusterSpec, group: GroupSpec) -> Amounts:
    """What Kubernetes reserves for one Pod, with the containers that are added to the template."""
    pod_spec = render_pod_spec(spec, group)
    running: Amounts = {}
    peaks = []
    for container in pod_spec.get("initContainers", ()):
        peaks.append(_sum(running, container_requests(container)))
        if container.get("restartPolicy") == "Always":
            running = peaks[-1]
    for container in pod_spec["containers"]:
        running = _sum(running, container_requests(container))
    highest = {name: max(peak.get(name, Fraction(0)) for peak in (running, *peaks)) for name in _sum(running, *peaks)}
    for_whole_pod = _parsed(pod_spec.get("resources", {}).get("requests", {}))
    return _sum({**highest, **for_whole_pod}, _parsed(pod_spec.get("overhead", {})))


def formatted(amounts: Amounts) -> dict[str, str]:
    return {
        name: min(format_quantity(amount), format_quantity(amount, binary=name != "cpu"), key=len)
        for name, amount in sorted(amounts.items())
        if amount
    }


def container_requests(container: Json) -> Amounts:
    resources = container.get("resources", {})
    return _parsed({**resources.get("limits", {}), **resources.get("requests", {})})


def _parsed(written: Mapping[str, str]) -> Amounts:
    return {name: parse_quantity(amount) for name, amount in written.items()}


def _sum(*parts: Amounts) -> Amounts:
    total: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, Fraction(0)) + amount
    return total

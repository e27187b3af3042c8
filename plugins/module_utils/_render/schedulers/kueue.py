"""A cluster's minimum size as one of Kueue's Pod groups, and the marks that put a Pod in the queue."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple

from ..._common.objects import Json
from ..._manifest.raycluster.kueue import POD_GROUP, PREFIX, queue_labels
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..canonical import canonical
from ..pod.containers import all_containers
from ..pod.spec import render_pod_spec
from .gang import container_requests, gang_pods

GATE = f"{PREFIX}admission"
#: The name of Kueue's finalizer, and of the label on the Pods that it manages.
MANAGED = f"{PREFIX}managed"
#: On each member: its whole Pod group, which so lasts exactly as long as Kueue's Workload does.
SEATS = "rayops.k8s/pod-group"
#: How often the cluster had been sent to the back of the queue when the Pod was made.
REQUEUES = "rayops.k8s/requeues"
MOST_ROLES = 8

#: What Kueue chooses a flavor and a priority by, besides the requests.
_PLACEMENT = (
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "runtimeClassName",
    "priorityClassName",
    "resourceClaims",
    "resources",
    "overhead",
)


class Seats(NamedTuple):
    """A group's part of the Pod group. Kueue keeps the quota of an empty seat for the next Pod of that role."""

    role: str
    pods: int


class PodGroup(NamedTuple):
    labels: Mapping[str, str]
    #: By the name of the head's group or a worker group.
    seats: Mapping[str, Seats]
    #: Also its Workload's. Empty until its first Pod is made.
    name: str = ""

    @classmethod
    def from_annotation(cls, text: str) -> PodGroup | None:
        try:
            labels, seats, name = json.loads(text)
            return cls(dict(labels), {key: Seats(str(role), int(n)) for key, (role, n) in seats.items()}, str(name))
        except (ValueError, TypeError, AttributeError):
            return None

    def to_annotation(self) -> str:
        return json.dumps(self, sort_keys=True, separators=(",", ":"))


def wanted_pod_group(spec: ClusterSpec) -> PodGroup:
    sizes = ((group, gang_pods(spec, group)) for group in (spec.head, *spec.groups))
    return PodGroup(queue_labels(spec), {group.name: Seats(role_of(spec, group), n) for group, n in sizes if n})


def role_of(spec: ClusterSpec, group: GroupSpec) -> str:
    """Kueue's own hash also covers ports and an evacuation's affinity, so that either would cost a Pod its seat."""
    shape = [
        canonical({key: group.pod_spec[key] for key in _PLACEMENT if key in group.pod_spec}, "spec"),
        [container_requests(container) for container in all_containers(render_pod_spec(spec, group))],
        group.hosts,
    ]
    return hashlib.sha256(json.dumps(shape, sort_keys=True, default=str).encode()).hexdigest()[:8]


def as_member(pod: Json, pod_group: PodGroup, group: GroupSpec) -> Json:
    total = sum(seats.pods for seats in pod_group.seats.values())
    notes = {f"{PREFIX}role-hash": pod_group.seats[group.name].role, SEATS: pod_group.to_annotation()}
    return marked(_in_group(pod, pod_group.name, total), pod_group.labels, notes)


def queued_alone(pod: Json, spec: ClusterSpec, group: GroupSpec, replica_name: str) -> Json:
    """The hosts of one replica are of no use apart, so they are a Pod group of their own."""
    if group.hosts > 1:
        pod = _in_group(pod, pod_group_name(spec, replica_name), group.hosts)
    return marked(pod, queue_labels(spec), {})


def pod_group_name(spec: ClusterSpec, occasion: str) -> str:
    return f"{spec.name}-{hashlib.sha256(f'{spec.uid} {occasion}'.encode()).hexdigest()[:8]}"


def marked(pod: Json, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Json:
    metadata = pod["metadata"]
    added = {"labels": {**metadata["labels"], **labels}, "annotations": {**metadata["annotations"], **annotations}}
    return {**pod, "metadata": {**metadata, **added}}


def _in_group(pod: Json, name: str, total: int) -> Json:
    # Unless the group serves, Kueue gives away the quota of a member that exits with 0.
    notes = {f"{PREFIX}pod-group-total-count": str(total), f"{PREFIX}pod-group-serving": "true"}
    return marked(pod, {POD_GROUP: name}, notes)

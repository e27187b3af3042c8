"""Which Pod group a cluster's Pods are in, and whether it still suits the spec."""

from __future__ import annotations

from collections.abc import Iterable

from ...._manifest.raycluster.kueue import FOR_PODS
from ...._manifest.raycluster.model import HEAD_GROUP, ClusterSpec
from ...._ray.pods import Pod
from ...._render.schedulers.kueue import PodGroup, wanted_pod_group


def pod_group_of(pods: Iterable[Pod]) -> PodGroup | None:
    """That of the newest member."""
    newest = max((pod for pod in pods if pod.seats), key=lambda pod: pod.created, default=None)
    return PodGroup.from_annotation(newest.seats) if newest else None


def living_pod_group(pods: Iterable[Pod]) -> PodGroup | None:
    return pod_group_of(pod for pod in pods if not pod.terminating)


def misfits(pod_group: PodGroup, spec: ClusterSpec) -> list[str]:
    """What the spec asks for that Kueue cannot change in a Workload. More Pods are no misfit: they queue alone."""
    wanted = wanted_pod_group(spec)
    found = [f"the label {key}" for key in FOR_PODS if pod_group.labels.get(key) != wanted.labels.get(key)]
    for name, seats in pod_group.seats.items():
        whose, now = "the head" if name == HEAD_GROUP else f"worker group {name}", wanted.seats.get(name)
        if not now or now.pods < seats.pods:
            found.append(f"a minimum of {now.pods if now else 0} in place of {seats.pods} Pods for {whose}")
        elif now.role != seats.role:
            found.append(f"the requests or the placement of {whose}")
    return found


def evicted_head(pods: Iterable[Pod]) -> str:
    """The UID of the newest head that Kueue has stopped."""
    newest = max((pod for pod in pods if pod.is_head and pod.is_evicted), key=lambda pod: pod.created, default=None)
    return newest.uid if newest else ""

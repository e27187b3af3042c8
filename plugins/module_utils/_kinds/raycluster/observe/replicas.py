"""Replicas: the unit in which workers are counted, made and removed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from ...._manifest.raycluster.model import ClusterSpec
from ...._ray.pods import Pod

_NAME = attrgetter("name")


@dataclass(frozen=True)
class Replica:
    #: Its Pods that are not terminating; at least one.
    pods: tuple[Pod, ...]

    @property
    def ready(self) -> bool:
        return all(pod.ready for pod in self.pods)

    @property
    def dead(self) -> bool:
        return any(pod.dead for pod in self.pods)

    @property
    def is_placed(self) -> bool:
        return all(pod.node for pod in self.pods)

    @property
    def runs_ray(self) -> bool:
        return any(pod.ray_running for pod in self.pods)

    @property
    def drain_reason(self) -> str:
        return next((pod.drain.reason for pod in self.pods if pod.drain), "")

    @property
    def lost_a_sidecar(self) -> bool:
        return any(pod.ended_sidecars for pod in self.pods)

    def is_up(self, spec: ClusterSpec) -> bool:
        return all(is_up(spec, pod) for pod in self.pods)

    def is_outdated(self, revision: str) -> bool:
        return any(pod.revision != revision for pod in self.pods)

    def is_incomplete(self) -> bool:
        return len(self.pods) < self.pods[0].hosts


def is_up(spec: ClusterSpec, pod: Pod) -> bool:
    """Whether it can take work. A RayService's worker is unready until it has a Serve replica."""
    return pod.ray_ready or (spec.serves and not pod.is_head and pod.ray_running and not pod.terminating)


def replicas_of(pods: Iterable[Pod]) -> list[Replica]:
    members: dict[str, list[Pod]] = {}
    for pod in pods:
        if not pod.terminating:
            members.setdefault(pod.replica_name or pod.uid, []).append(pod)
    return [Replica(tuple(sorted(hosts, key=_NAME))) for hosts in members.values()]

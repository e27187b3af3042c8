"""A whole cluster as a list of objects, for reading or for a policy check."""

from __future__ import annotations

from collections.abc import Iterator

from .._common.objects import Json
from .._manifest.raycluster.model import ClusterSpec
from .names import pod_prefix
from .objects.generated import render_objects
from .pod.assemble import render_pod
from .pod.replica import place_pod


def preview_cluster(spec: ClusterSpec) -> list[Json]:
    """The generated objects, then the Pods. Numbers stand in for the random part of the Pods' names."""
    return [*render_objects(spec), *(() if spec.suspended else _pods(spec))]


def _pods(spec: ClusterSpec) -> Iterator[Json]:
    counts: dict[str, int] = {}  # By prefix, since the long names of two groups can be cut to the same one.
    for group in (spec.head, *spec.groups):
        pod, prefix = render_pod(spec, group), pod_prefix(spec, group)
        for replica in range(group.desired_replicas):
            for host in range(group.hosts):
                number = counts.get(prefix, 0)
                counts[prefix] = number + 1
                yield place_pod(pod, spec, group, f"{prefix}{number:05}", replica, f"{group.name}-{replica:05}", host)

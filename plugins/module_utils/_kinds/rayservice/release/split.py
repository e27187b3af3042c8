"""Which proxies of the two clusters the serve Service selects, to come nearest to a share of the traffic."""

from __future__ import annotations

from ...._ray.pods import Pod
from ...._store.rayservice import ServiceRecord
from ..status import ClusterView


def split_label(service: ServiceRecord) -> str:
    """Names both clusters, so that what is left on a third one's Pods selects nothing."""
    return f"{service.trial.cluster}.{service.state.active[-5:]}" if service.trial else ""


def proxies_of(view: ClusterView | None, label: str) -> list[Pod]:
    """The Pods that could be behind the serve Service, with those that are already coming first."""
    pods = [pod for pod in view.snapshot.pods if pod.ready and pod.serves] if view else []
    return sorted(pods, key=lambda pod: (pod.split != label, not pod.is_head, pod.name))


def proxy_counts(share: float, old: int, new: int) -> tuple[int, int]:
    """One side has all its proxies, and the other at least one. Any proxy reaches all its cluster's replicas."""
    choices = [*((old, count) for count in range(1, new + 1)), *((count, new) for count in range(old, 0, -1))]
    return min(choices, key=lambda counts: round(abs(100 * counts[1] / sum(counts) - share), 6))

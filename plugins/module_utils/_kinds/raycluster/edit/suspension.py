"""A suspension ends the head, and all work with it. So it is stored only once the cluster is idle."""

from __future__ import annotations

from ...._common.errors import RayOpsError
from ...._common.words import listed
from ...._ray.nodes import RayView
from ..observe.snapshot import Snapshot
from ..plan.head import is_live


def work_in_the_way(snapshot: Snapshot, ray: RayView, *, force: bool) -> str:
    """Empty if there is none or, with `force`, if Ray cannot be asked."""
    head = snapshot.pods.head
    may_outlive_head = snapshot.record.spec.fault_tolerant and any(pod.ray_running for pod in snapshot.pods)
    if not (may_outlive_head or (head and is_live(head, snapshot.now))):
        return ""
    if not (head and head.ray_ready):
        return "" if force else "whatever its Ray may run, which cannot be asked while the head is not Ready"
    if ray.activity is None and not force:
        raise RayOpsError(
            f"RayCluster {snapshot.record.name} is to be suspended, but Ray cannot be asked what it runs: "
            f"{ray.failure}. Check the head, or set force to suspend it with its work."
        )
    return listed(ray.activity.busy_with) if ray.activity else ""

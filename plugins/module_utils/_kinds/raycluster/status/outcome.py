"""Whether a cluster's revision works and its operations have ended, whichever driver gets to see that."""

from __future__ import annotations

from ...._engine.operation import RUNNING, done, operations_of
from ...._store.history import outcome_of, with_outcome
from ...._store.pod_revisions import current_revisions
from ...._store.raycluster import ClusterRecord
from ..observe.replicas import replicas_of
from ..observe.snapshot import Snapshot
from .compute import describe_leaving


def with_outcomes(record: ClusterRecord, snapshot: Snapshot) -> ClusterRecord:
    if outcome_of(record) in ("running", "failed") and has_worked(snapshot):
        record = with_outcome(record, "succeeded")
    running = [key for key, operation in operations_of(record).items() if operation.phase == RUNNING]
    for key in running if running and _has_nothing_left(snapshot) else ():
        record = done(record, key)
    return record


def has_worked(snapshot: Snapshot) -> bool:
    """A revision that has failed is not made good by emptying the group that it broke."""
    up = {pod.group for pod in snapshot.pods if pod.ray_ready and not pod.terminating}
    is_tried = outcome_of(snapshot.record) != "failed" or all(group.name in up for group in snapshot.record.spec.groups)
    return is_tried and _works(snapshot)


def _works(snapshot: Snapshot) -> bool:
    """Whether the head and the workers that it depends on are up, and of the current revision."""
    spec, head = snapshot.record.spec, snapshot.pods.head
    if not head or not head.ray_ready or spec.suspended:
        return False
    for group in spec.groups:
        up = sum(replica.is_up(spec) for replica in replicas_of(snapshot.pods.workers_by_group.get(group.name, ())))
        if up < min(group.desired_replicas, max(group.min_replicas, 1) if spec.autoscaling else group.desired_replicas):
            return False
    return _is_current(snapshot)


def has_pods_to_remove(snapshot: Snapshot) -> bool:
    """For a rollout, a scale or an evacuation, as opposed to Pods that only have to start."""
    spec, state = snapshot.record.spec, snapshot.record.state
    living = [pod for pod in snapshot.pods if not pod.terminating]
    workers = (pod for pod in living if not pod.is_head)
    has_to_go = any(pod.node in spec.settings.avoided_nodes or pod.uid in state.removals for pod in workers)
    is_head_going = any(pod.uid == state.head_restart for pod in living)
    return bool(
        has_to_go
        or is_head_going
        or state.pending_bounds
        or describe_leaving(spec, snapshot)
        or not _is_current(snapshot)
    )


def _is_current(snapshot: Snapshot) -> bool:
    spec = snapshot.record.spec
    current = current_revisions(snapshot.record, spec)
    living = (pod for pod in snapshot.pods if not pod.terminating)
    return spec.upgrade_strategy == "None" or all(pod.revision == current.get(pod.group) for pod in living)


def _has_nothing_left(snapshot: Snapshot) -> bool:
    return (
        not snapshot.pods if snapshot.record.spec.suspended else _works(snapshot) and not has_pods_to_remove(snapshot)
    )

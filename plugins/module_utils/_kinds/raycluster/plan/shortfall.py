"""Which of an autoscaling group's replicas a run depends on. The others may find no room."""

from __future__ import annotations

from collections.abc import Mapping

from ...._common.words import start_of
from ...._diagnose.trouble import trouble_of
from ...._manifest.raycluster.model import ORIGIN_KIND_LABEL, GroupSpec
from ...._ray.pods import Pod
from ...._render.revision import revision
from ..observe.replicas import replicas_of
from ..observe.snapshot import Snapshot
from ..status.compute import ready_replicas
from ..steps.apply import Refusal
from .model import Policy

#: A Pod that no scheduler has spoken of for this long counts as having no room.
_SCHEDULING_SECONDS = 10


def required_replicas(snapshot: Snapshot, policy: Policy) -> dict[str, int]:
    """The minimum, or as many as have a node now, so that a rollout ends with no fewer than it found."""
    spec = snapshot.record.spec
    if not spec.autoscaling:
        return {}
    free = [group for group in spec.groups if not (policy.sets_counts and policy.covers(group.name))]
    running = snapshot.pods.workers_by_group.keys()
    if running - {group.name for group in spec.groups}:
        # A new group takes the place of one that is removed, with all that it asks for.
        free = [group for group in free if group.name in running]
    return {group.name: max(group.min_replicas, _held(snapshot, group)) for group in free}


def _held(snapshot: Snapshot, group: GroupSpec) -> int:
    replicas, wanted = (
        replicas_of(snapshot.pods.workers_by_group.get(group.name, ())),
        revision(snapshot.record.spec, group),
    )
    # In an unfinished rollout, a new replica with no node may be one that the new template keeps off every node.
    is_rolling = any(replica.is_outdated(wanted) for replica in replicas)
    return sum(replica.is_placed or (is_rolling and not replica.is_outdated(wanted)) for replica in replicas)


def is_short(snapshot: Snapshot, policy: Policy, group: GroupSpec) -> bool:
    """Whether a run has to wait for more of the group's replicas."""
    ready = ready_replicas(group, snapshot)
    if ready < group.desired_replicas - policy.optional(group):
        return True
    # A job starts as soon as it can. A deploy also sees the others start, since that proves their template.
    if ready >= group.desired_replicas or snapshot.record.spec.labels.get(ORIGIN_KIND_LABEL) == "RayJob":
        return False
    return not all(_has_no_room(pod, snapshot.now) for pod in _unready(snapshot, group))


def has_what_it_needs(snapshot: Snapshot, policy: Policy, name: str) -> bool:
    """Whether a run can do without more Pods of this group."""
    group = next((group for group in snapshot.record.spec.groups if group.name == name), None)
    replicas = [one for one in replicas_of(snapshot.pods.workers_by_group.get(name, ())) if not one.dead]
    if not group or len(replicas) >= group.desired_replicas:
        # What was refused is no new Pod of a worker.
        return False
    return len(replicas) >= group.desired_replicas - policy.optional(group) or not policy.covers(name)


def describe_shortfall(snapshot: Snapshot, policy: Policy, refused: Mapping[str, Refusal]) -> list[str]:
    """For a run that ends without the replicas that have no room."""
    lines = []
    for group in snapshot.record.spec.groups:
        pods = _unready(snapshot, group) if policy.optional(group) else []
        causes = [refused[group.name].error.message] if group.name in refused else []
        causes += [trouble_of(pod).cause for pod in pods if _has_no_room(pod, snapshot.now)]
        if causes:
            lines.append(
                f"Group {group.name} of RayCluster {snapshot.record.name} has {ready_replicas(group, snapshot)} of "
                f"{group.desired_replicas} replicas. This run does not need the others, and they find no room: "
                f"{start_of(causes[0], 300)}"
            )
    return lines


def _unready(snapshot: Snapshot, group: GroupSpec) -> list[Pod]:
    return [pod for pod in snapshot.pods.workers_by_group.get(group.name, ()) if not (pod.ready or pod.terminating)]


def _has_no_room(pod: Pod, now: float) -> bool:
    return not pod.node and bool(pod.unschedulable or now - pod.created > _SCHEDULING_SECONDS)

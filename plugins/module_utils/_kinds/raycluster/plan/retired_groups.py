"""Plans the workers of the groups that an edit has removed or suspended."""

from __future__ import annotations

from ...._manifest.raycluster.model import ORIGIN_KIND_LABEL, ClusterSpec
from ..observe.replicas import Replica, replicas_of
from ..observe.snapshot import Snapshot
from . import model
from .model import Plan, Policy
from .removal import Remover


def plan_retired_groups(spec: ClusterSpec, snapshot: Snapshot, policy: Policy, remover: Remover, plan: Plan) -> None:
    groups = {group.name: group for group in spec.groups}
    working: list[Replica] = []
    for name, pods in sorted(snapshot.pods.workers_by_group.items()):
        if name in groups and not groups[name].suspended:
            continue
        reason = model.SUSPENDED if name in groups else model.GROUP_REMOVED
        for replica in replicas_of(pods):
            if name in groups and spec.labels.get(ORIGIN_KIND_LABEL) == "RayJob":
                # The cleanup after the job.
                remover.delete(replica, reason)
            elif name not in groups and policy.covers(name) and replica.is_up(spec) and not replica.drain_reason:
                working.append(replica)
            elif policy.covers(name) or replica.dead or replica.drain_reason:
                remover.retire(replica, reason)
    going = max(len(working) - _stand_ins(spec, snapshot, policy), 0) if working else 0
    working.sort(key=remover.busyness)
    for replica in working[:going]:
        remover.retire(replica, model.GROUP_REMOVED)
    plan.to_roll += sum(len(replica.pods) for replica in working[going:])
    plan.deferred |= going < len(working)


def _stand_ins(spec: ClusterSpec, snapshot: Snapshot, policy: Policy) -> int:
    """How many stay for the replicas that the other groups lack. A renamed group thus keeps to a rollout's bounds."""
    if policy.forecast or spec.settings.kueue:
        return 0
    wanted = lacking = 0
    for group in (group for group in spec.groups if policy.covers(group.name)):
        up = sum(replica.is_up(spec) for replica in replicas_of(snapshot.pods.workers_by_group.get(group.name, ())))
        required = group.desired_replicas - policy.optional(group)
        if up < required:
            wanted, lacking = wanted + required, lacking + required - up
    unavailable, surge = policy.bounds(wanted)
    return max(lacking - max(unavailable, not surge), 0)

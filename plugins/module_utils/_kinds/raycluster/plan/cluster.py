"""From a spec and a snapshot to a Plan."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence

from ...._common.objects import Json, Ref
from ...._manifest.raycluster.model import HEAD_GROUP, ClusterSpec
from ...._ray.nodes import RayView
from ...._ray.pods import Pod, PodIndex
from ...._render.names import head_service_name
from ...._render.objects.keeper_rights import KEPT_UP, rights_name
from ...._store.raycluster import ClusterRecord
from ..edit.carry_over import bounds_are_met
from ..kueue.seats import queue_removals, with_seats
from ..observe.snapshot import Snapshot
from . import model
from .head import (
    holds_nothing,
    is_live,
    may_restart,
    old_head_lingers,
    outdated_head,
    stays_down,
    stranded_workers,
    workers_go_with,
    workers_of_a_lost_head,
)
from .metadata import plan_controllers, plan_relabels
from .model import NewReplica, Plan, Policy, Removal
from .objects import plan_generated
from .protection import is_recount, plan_idle_marks
from .removal import Remover
from .retired_groups import plan_retired_groups
from .token import with_token_rotation
from .workers import GroupPlanner


def make_plan(spec: ClusterSpec, objects: Sequence[Json], snapshot: Snapshot, policy: Policy, ray: RayView) -> Plan:
    if policy.scope == model.CLUSTER:
        plan = _plan_cluster(spec, objects, snapshot, policy, ray)
        plan.idle_marks = [] if policy.forecast else plan_idle_marks(spec, snapshot, ray)
        return with_seats(spec, snapshot, policy, _from_what_worked(plan, snapshot.record, policy))
    service = Ref("v1", "Service", head_service_name(spec))
    if policy.scope == model.UPKEEP:
        if service not in snapshot.objects and not snapshot.pods and not snapshot.record.state.head_created:
            # Its first deploy has yet to make the Service, and the token before it. No Pod can start without them.
            return Plan()
        kept_up = [obj for obj in objects if obj["kind"] in KEPT_UP]
        plan = _from_what_worked(_plan_cluster(spec, kept_up, snapshot, policy, ray), snapshot.record, policy)
        plan = dataclasses.replace(plan, relabel=[], objects=[one for one in plan.objects if one.verb == "update"])
        return with_seats(spec, snapshot, policy, plan)
    changes = plan_generated(spec, objects, snapshot, Plan())
    if policy.scope == model.HEAD_SERVICE:
        return Plan(objects=[change for change in changes if change.ref == service])
    # With the keeper comes and goes what only it makes true.
    own = [one for one in changes if one.ref.name == rights_name(spec) or one.ref.kind == "PodDisruptionBudget"]
    return Plan(objects=own, relabel=plan_controllers(snapshot, ()))


def _plan_cluster(spec: ClusterSpec, objects: Sequence[Json], snapshot: Snapshot, policy: Policy, ray: RayView) -> Plan:
    plan = Plan()
    if spec.suspended:
        plan.delete = [Removal(pod, model.SUSPENDED) for pod in snapshot.pods if not pod.terminating]
    else:
        _plan_pods(spec, snapshot, policy, ray, plan)
        plan.relabel += plan_relabels(spec, snapshot, plan)
    plan.objects = with_token_rotation(spec, snapshot, plan, plan_generated(spec, objects, snapshot, plan))
    recounts = [change for change in plan.objects if is_recount(spec, change)]
    plan.objects = [change for change in plan.objects if change not in recounts]
    plan.recounts = [] if policy.forecast else recounts
    if snapshot.record.state.pending_bounds:
        plan.store_bounds = bounds_are_met(snapshot)
        plan.deferred |= not plan.store_bounds and all(map(policy.covers, snapshot.record.state.pending_bounds))
    return plan


def _from_what_worked(plan: Plan, record: ClusterRecord, policy: Policy) -> Plan:
    """A pass that does not roll a group makes its Pods from the last template that became Ready."""
    proven = [group for name, group in record.state.proven.items() if not (policy.rolls and policy.covers(name))]
    if proven and plan.create:
        spec = {**record.spec.raw, "workerGroupSpecs": proven}
        old = dataclasses.replace(record, document={**record.document, "spec": spec}).with_state(pending_bounds={})
        groups = {group.name: group for group in old.spec.groups}
        plan.create = [replica._replace(group=groups.get(replica.group.name, replica.group)) for replica in plan.create]
    return plan


def _plan_pods(spec: ClusterSpec, snapshot: Snapshot, policy: Policy, ray: RayView, plan: Plan) -> None:
    plan.delete += queue_removals(snapshot)
    _remove_heads(spec, _after_deletions(snapshot, plan), policy, ray, plan)
    rest = _after_deletions(snapshot, plan)
    if not rest.pods.head:
        if stays_down(spec, snapshot) and not any(reason == model.OUTDATED for _, reason in plan.delete):
            return
        plan.create.append(NewReplica(spec.head, 0))
        stranded = (pod for pod in stranded_workers(spec, rest) if pod.uid not in policy.hands_off)
        plan.delete += [Removal(pod, model.HEAD_RESTART) for pod in stranded]
        rest = _after_deletions(snapshot, plan)
    elif lost := [pod for pod in workers_of_a_lost_head(spec, rest) if pod.uid not in policy.hands_off]:
        plan.delete += [Removal(pod, model.HEAD_RESTART) for pod in lost]
        rest = _after_deletions(snapshot, plan)
    _plan_workers(spec, rest, policy, ray, plan)
    plan.create = _in_order_of_need(plan.create, policy)
    stopping = any(pod.is_head and pod.ray_running for pod, _ in plan.delete) or old_head_lingers(snapshot)
    if stopping and not rest.pods.head and not policy.forecast:
        plan.create, plan.deferred = [], True


def _in_order_of_need(new: list[NewReplica], policy: Policy) -> list[NewReplica]:
    """What a group has above its minimum comes last, so that it takes no quota from another group's minimum."""
    if HEAD_GROUP in policy.resting:
        return []
    to_come = Counter(replica.group.name for replica in new)
    first: list[NewReplica] = []
    later: list[NewReplica] = []
    for replica in (replica for replica in new if replica.group.name not in policy.resting):
        group = replica.group
        (first if group.desired_replicas - to_come[group.name] < group.min_replicas else later).append(replica)
        to_come[group.name] -= 1
    return first + later


def _after_deletions(snapshot: Snapshot, plan: Plan) -> Snapshot:
    going = {removal.pod.uid for removal in plan.delete}
    return dataclasses.replace(snapshot, pods=PodIndex.of(pod for pod in snapshot.pods if pod.uid not in going))


def _remove_heads(spec: ClusterSpec, snapshot: Snapshot, policy: Policy, ray: RayView, plan: Plan) -> None:
    head = snapshot.pods.head
    for pod in snapshot.pods.heads:
        if not pod.terminating and (pod.dead or pod is not head) and pod.uid not in policy.hands_off:
            plan.delete.append(Removal(pod, model.DEAD if pod.dead else model.DUPLICATE))
    reason = _why_the_head_goes(spec, snapshot, policy, ray, head) if head else ""
    if not head or not reason:
        return
    if is_live(head, snapshot.now) and workers_go_with(spec, head):
        workers = (pod for pod in snapshot.pods if not pod.is_head and not pod.terminating)
        plan.delete += [Removal(pod, model.HEAD_RESTART) for pod in workers]
    plan.delete.append(Removal(head, reason))


def _why_the_head_goes(spec: ClusterSpec, snapshot: Snapshot, policy: Policy, ray: RayView, head: Pod) -> str:
    """Empty if it stays."""
    if outdated_head(spec, snapshot):
        return model.OUTDATED if policy.rolls and policy.groups is None and may_restart(spec, snapshot, head) else ""
    if not head.ended_sidecars or head.uid in policy.hands_off:
        return ""
    is_consented = snapshot.record.state.head_restart == head.uid
    return model.SIDECAR_ENDED if is_consented or (not stays_down(spec, snapshot) and holds_nothing(ray)) else ""


def _plan_workers(spec: ClusterSpec, snapshot: Snapshot, policy: Policy, ray: RayView, plan: Plan) -> None:
    remover = Remover(spec, snapshot, policy, ray, plan)
    plan_retired_groups(spec, snapshot, policy, remover, plan)
    for group in spec.groups:
        if not group.suspended:
            GroupPlanner(spec, group, snapshot, policy, remover, plan).plan()

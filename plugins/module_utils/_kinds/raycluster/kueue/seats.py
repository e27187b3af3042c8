"""Fits a plan to Kueue: which new Pods take a seat in the Pod group, which queue alone, and which have to wait."""

from __future__ import annotations

from collections import Counter

from ...._manifest.raycluster.model import HEAD_GROUP, ClusterSpec, GroupSpec
from ...._ray.pods import Pod
from ...._render.schedulers.kueue import PodGroup, role_of, wanted_pod_group
from ..observe.replicas import replicas_of
from ..observe.snapshot import STUCK_AFTER, Snapshot
from ..plan import model
from ..plan.head import stays_down
from ..plan.model import NewReplica, Plan, Policy, Removal
from .members import evicted_head, misfits, pod_group_of

#: For Kueue to make a new member one of the Workload's owners, of which a gated Pod shows nothing.
_ADOPTION_SECONDS = 10


def queue_removals(snapshot: Snapshot) -> list[Removal]:
    """All Pods of a cluster that is to queue again, and the workers that an eviction has left without a head."""
    living = [pod for pod in snapshot.pods if not pod.terminating]
    requeued = [Removal(pod, model.REQUEUED) for pod in living if pod.requeues < snapshot.record.state.requeues]
    if requeued or not _is_evicted(snapshot):
        return requeued
    return [Removal(pod, model.EVICTED) for pod in living if not pod.seats and not pod.is_head]


def _is_evicted(snapshot: Snapshot) -> bool:
    head = snapshot.pods.head
    has_admitted_head = head and not head.is_gated and not head.is_evicted
    return not has_admitted_head and any(pod.seats and pod.is_evicted for pod in snapshot.pods)


def with_seats(spec: ClusterSpec, snapshot: Snapshot, policy: Policy, plan: Plan) -> Plan:
    kept: set[str] = set()
    if spec.settings.kueue and not spec.suspended:
        kept = _Seating(spec, snapshot, policy, plan).plan()
        evicted = evicted_head(snapshot.pods)
        plan.evicted_head = evicted if evicted != snapshot.record.state.evicted_head else ""
    # The keeper may patch Pods only for a cluster that is in a queue.
    if spec.settings.kueue or policy.scope != model.UPKEEP:
        going = [pod for pod in (*snapshot.pods, *snapshot.strangers) if pod.terminating]
        going += [removal.pod for removal in plan.delete]
        plan.release = [pod for pod in going if pod.awaits_release and pod.uid not in kept]
    return plan


class _Seating:
    def __init__(self, spec: ClusterSpec, snapshot: Snapshot, policy: Policy, plan: Plan) -> None:
        self._spec = spec
        self._snapshot = snapshot
        self._policy = policy
        self._plan = plan
        going = {removal.pod.uid for removal in plan.delete}
        pods = [pod for pod in snapshot.pods if pod.requeues >= snapshot.record.state.requeues]
        self._living = [pod for pod in pods if not pod.terminating and pod.uid not in going]
        self._leaving = [pod for pod in pods if pod.terminating or pod.uid in going]
        self._newest_evicted = max((pod.created for pod in self._leaving if pod.seats and pod.is_evicted), default=-1)
        self._roles: dict[int, str] = {}

    def plan(self) -> set[str]:
        """Returns the UIDs of the Pods that are to keep Kueue's finalizer for now."""
        anchors: list[Pod] = []
        pod_group = pod_group_of(self._living)
        if not any(map(self._owns_the_workload, self._living)):
            held, anchors = self._held_by_leavers()
            pod_group = pod_group or held
            anchors = anchors if pod_group == held else []
        self._plan.pod_group = pod_group = pod_group or self._new_pod_group()
        self._seat(pod_group or PodGroup({}, {}))
        return {pod.uid for pod in anchors}

    def _owns_the_workload(self, pod: Pod) -> bool:
        if pod.is_gated:
            return bool(pod.seats) and self._snapshot.now - pod.created > _ADOPTION_SECONDS
        # Kueue evicts one member after another. One that is no newer than an evicted one is next.
        return bool(pod.seats) and pod.created > self._newest_evicted

    def _held_by_leavers(self) -> tuple[PodGroup | None, list[Pod]]:
        """A Workload goes with its last owner, and the quota or the place in the queue with it. So one Pod is kept."""
        held = [pod for pod in self._leaving if pod.awaits_release and not self._is_stuck(pod)]
        pod_group = pod_group_of(held)
        if not pod_group or misfits(pod_group, self._spec) or stays_down(self._spec, self._snapshot):
            return None, []
        held = sorted(_members(held, pod_group), key=lambda pod: pod.name)
        # One that holds its seat cannot be the head for long, since no member is made before the head.
        anchors = [pod for pod in held if _has_left_its_seat(pod)] or [pod for pod in held if not pod.is_head][:1]
        anchors = anchors or [pod for pod in held if not pod.finished]
        return (pod_group, anchors) if anchors else (None, [])

    def _new_pod_group(self) -> PodGroup | None:
        """Kueue waits until a Pod group is complete, so it has no seats for the workers that are already there."""
        coming: Counter[str] = Counter()
        for group, _ in self._plan.create:
            coming[group.name] += group.hosts
        if not coming[HEAD_GROUP]:
            return None
        wanted, groups = wanted_pod_group(self._spec), {group.name: group for group, _ in self._plan.create}
        seats = {
            name: seats._replace(role=self._role(groups[name]), pods=min(seats.pods, coming[name]))
            for name, seats in wanted.seats.items()
            if coming[name]
        }
        return wanted._replace(seats=seats)

    def _seat(self, pod_group: PodGroup) -> None:
        plan, members = self._plan, _members(self._living, pod_group)
        free = Counter({name: seats.pods for name, seats in pod_group.seats.items()})
        free.subtract(pod.group for pod in members)
        # Kueue would delete a Pod that came for a seat before the last one had left it.
        sitting = [pod for pod in _members(self._leaving, pod_group) if not _has_left_its_seat(pod)]
        free.subtract(pod.group for pod in sitting if self._is_stuck(pod))
        clearing = Counter(pod.group for pod in sitting if not self._is_stuck(pod) and not self._policy.forecast)
        is_admitted = not _is_evicted(self._snapshot) and any(
            not pod.is_gated for pod in self._living if pod.is_head or pod.seats
        )
        # With GCS fault tolerance, workers run on beside a new head that has yet to be admitted.
        has_head = any(pod.is_head and not pod.is_gated for pod in self._living)
        now = []
        for replica in plan.create:
            group = replica.group
            if self._fits(group, pod_group) and free[group.name] >= group.hosts:
                free[group.name] -= group.hosts
                if free[group.name] >= clearing[group.name]:
                    plan.seated.add((group.name, replica.position))
                    now.append(replica)
            elif (is_admitted and has_head) or group.is_head or self._policy.forecast:
                # Any sooner, it might be admitted before the cluster, and hold quota that the cluster waits for.
                now.append(replica)
        if any(group.is_head for group, _ in plan.create) and not any(group.is_head for group, _ in now):
            now = []
        plan.deferred |= len(now) < len(plan.create)
        plan.create = now
        if is_admitted:
            self._move_up(pod_group, free - clearing)

    def _move_up(self, pod_group: PodGroup, free: Counter[str]) -> None:
        """A replica that waits alone takes a seat that has become free."""
        for group in (self._spec.head, *self._spec.groups):
            waiting = (pod for pod in self._living if pod.group == group.name and pod.is_gated and not pod.seats)
            for replica in replicas_of(waiting) if free[group.name] and self._fits(group, pod_group) else ():
                if free[group.name] >= group.hosts == len(replica.pods):
                    free[group.name] -= group.hosts
                    position = replica.pods[0].replica_index or 0
                    self._plan.delete += [Removal(pod, model.SEAT_FREE) for pod in replica.pods]
                    self._plan.create.append(NewReplica(group, position))
                    self._plan.seated.add((group.name, position))

    def _fits(self, group: GroupSpec, pod_group: PodGroup) -> bool:
        return group.name in pod_group.seats and pod_group.seats[group.name].role == self._role(group)

    def _role(self, group: GroupSpec) -> str:
        # By identity, since the keeper may make a group's Pods from an earlier template.
        if id(group) not in self._roles:
            self._roles[id(group)] = role_of(self._spec, group)
        return self._roles[id(group)]

    def _is_stuck(self, pod: Pod) -> bool:
        """On a lost node, or behind somebody else's finalizer."""
        is_overdue = pod.deletion_due is not None and self._snapshot.now > pod.deletion_due + STUCK_AFTER
        return is_overdue and not (pod.awaits_release and (pod.finished or not pod.node))


def _members(pods: list[Pod], pod_group: PodGroup) -> list[Pod]:
    return [pod for pod in pods if pod.seats and pod.pod_group == pod_group.name]


def _has_left_its_seat(leaving: Pod) -> bool:
    """As Kueue counts. One that has exited with 0 sits there for as long as it exists."""
    return leaving.phase == "Failed" or not leaving.node

"""Plans one worker group: heal, then scale, then roll, then leave closed nodes."""

from __future__ import annotations

import itertools

from ...._diagnose.queue_reasons import has_to_wait
from ...._manifest.raycluster.model import ClusterSpec, GroupSpec
from ...._ray.pods import MOVE_MARK, Pod
from ...._render.revision import revision
from ..observe.replicas import Replica, replicas_of
from ..observe.snapshot import Snapshot
from . import model
from .model import NewReplica, Plan, Policy, Relabel
from .removal import Remover

_AUTOSCALERS_TURN = 60


class GroupPlanner:
    def __init__(
        self, spec: ClusterSpec, group: GroupSpec, snapshot: Snapshot, policy: Policy, remover: Remover, plan: Plan
    ) -> None:
        self._spec = spec
        self._group = group
        self._policy = policy
        self._remover = remover
        self._plan = plan
        self._named = frozenset(snapshot.record.state.removals)
        self._now = snapshot.now
        self._revision = revision(spec, group)
        self._rolls = policy.rolls and policy.covers(group.name) and spec.upgrade_strategy != "None"
        self._avoided = frozenset(spec.settings.avoided_nodes if policy.covers(group.name) else ())
        self._desired = group.desired_replicas
        self._most = group.max_replicas if spec.autoscaling and not policy.sets_counts else self._desired
        self._unavailable, self._surge = policy.bounds(self._desired)
        self._surge = self._possible_surge(self._surge)
        if not self._surge:
            self._unavailable = max(self._unavailable, 1)
        self._replicas = replicas_of(snapshot.pods.workers_by_group.get(group.name, ()))
        #: Replicas that count, and replicas on their way out that this plan does not delete yet.
        self._active: list[Replica] = []
        self._leaving: list[Replica] = []
        #: Replicas that the keeper moves off their nodes. They do not count, so each is replaced while it still works.
        self._moving: list[Replica] = []
        self._has_keeper = snapshot.record.has_keeper

    def plan(self) -> None:
        for replica in self._replicas:
            self._sort_out(replica)
        if self._policy.covers(self._group.name):
            self._remove_surplus()
            self._roll()
        if self._policy.cordoned is not None:
            self._begin_moves(self._policy.cordoned)
            self._go_on_with_moves(self._policy.cordoned)
        self._fill()

    def _possible_surge(self, wanted: int) -> int:
        if self._spec.settings.kueue:
            # A surge would queue alone and stay so, beside an empty seat in the Pod group whose quota is taken too.
            return 0
        # Ray's autoscaler stops nodes above the bound, busy or not.
        return min(wanted, max(self._group.max_replicas - self._desired, 0)) if self._spec.autoscaling else wanted

    def _surge_for_serve(self, going: list[Replica]) -> int:
        """One more than the bounds allow, where Serve's replicas have nowhere else to go."""
        return self._possible_surge(1) if any(map(self._remover.needs_a_replacement_first, going)) else 0

    def _sort_out(self, replica: Replica) -> None:
        if any(pod.uid in self._policy.hands_off for pod in replica.pods):
            self._leaving.append(replica)
        elif any(pod.uid in self._named for pod in replica.pods):
            self._retire(replica, model.NAMED)
        elif replica.drain_reason == model.CORDONED and self._is_moving(replica):
            self._moving.append(replica)
        elif replica.drain_reason:
            self._retire(replica, replica.drain_reason)
        elif any(pod.name in self._group.workers_to_delete for pod in replica.pods):
            # Ray has drained what its autoscaler names.
            self._remover.delete(replica, model.AUTOSCALER)
        elif any(map(self._may_be_the_autoscalers, replica.pods)):
            self._plan.retiring.update(pod.uid for pod in replica.pods)
            self._active.append(replica)
        elif replica.dead:
            self._remover.delete(replica, model.DEAD)
        elif replica.is_incomplete():
            self._remover.delete(replica, model.INCOMPLETE)
        elif any(self._remover.has_left_ray(pod) for pod in replica.pods):
            self._remover.delete(replica, model.RAY_NODE_DEAD)
        elif replica.lost_a_sidecar and not self._policy.drains and self._remover.cluster_is_idle():
            self._remover.delete(replica, model.SIDECAR_ENDED)
        else:
            (self._moving if self._is_moving(replica) else self._active).append(replica)

    def _is_moving(self, replica: Replica) -> bool:
        """A run that is to replace it anyway does that itself."""
        return self._has_keeper and any(pod.is_moving for pod in replica.pods) and not self._is_stale(replica)

    def _may_be_the_autoscalers(self, pod: Pod) -> bool:
        """It drains an idle worker first and lowers the count afterwards. A replacement in between would never end."""
        if not self._spec.autoscaling or pod.reason or not pod.ray or pod.ray.exit_code or pod.ray.state == "waiting":
            return False
        if pod.ray_ready:
            return pod.uid in self._policy.suspects
        return self._now - pod.ready_changed < _AUTOSCALERS_TURN

    def _is_stale(self, replica: Replica) -> bool:
        return bool(self._why_stale(replica))

    def _why_stale(self, replica: Replica) -> str:
        """Empty for a replica that this pass does not replace."""
        if self._avoided and any(pod.node in self._avoided for pod in replica.pods):
            return model.EVACUATED
        if self._rolls and replica.is_outdated(self._revision):
            return model.OUTDATED
        return model.SIDECAR_ENDED if self._policy.covers(self._group.name) and replica.lost_a_sidecar else ""

    def _is_up(self, replica: Replica) -> bool:
        return replica.is_up(self._spec)

    def _is_queued(self, replica: Replica) -> bool:
        return any(has_to_wait(pod, self._now) and not pod.seats for pod in replica.pods)

    def _allowed(self) -> int:
        """How many replicas may exist; surge is only for a rollout."""
        stale = [replica for replica in self._active if self._is_stale(replica)]
        allowed = max(self._most, self._desired + (self._surge if stale else 0))
        is_above = len(self._active) > allowed
        return max(allowed, self._desired + self._surge_for_serve(stale)) if is_above else allowed

    def _remove_surplus(self) -> None:
        while len(self._moving) > self._desired:
            self._retire(self._moving.pop(), model.SURPLUS)
        # Removing the last outdated replica ends the surge, which may leave more to remove.
        while len(self._active) > self._allowed():
            self._remove(self._in_victim_order(self._active)[: len(self._active) - self._allowed()])
        current = [replica for replica in self._active if not self._is_stale(replica)]
        if len(current) > self._most:
            self._remove(self._in_victim_order(current)[: len(current) - self._most])

    def _roll(self) -> None:
        stale = [replica for replica in self._active if self._is_stale(replica)]
        self._plan.to_roll += sum(len(replica.pods) for replica in stale)
        # A replica that runs no Ray serves nobody, so it needs no place in a batch.
        self._remove([replica for replica in stale if self._policy.forecast or not replica.runs_ray])
        stale = [replica for replica in self._active if self._is_stale(replica)]
        if not stale:
            return
        self._plan.deferred = True
        # Replicas that the queue has no room for may never start, and the others do not wait for them.
        current = [replica for replica in self._active if not self._is_stale(replica) and not self._is_queued(replica)]
        starting, optional = [one for one in current if not self._is_up(one)], self._policy.optional(self._group)
        # Nor do they wait for those of the autoscaler's that have found no node.
        is_awaited = len(starting) > optional or any(replica.is_placed for replica in starting)
        if self._leaving or not self._remover.head_ready or is_awaited:
            return
        required = self._desired - optional
        expected = required - sum(map(self._is_queued, self._active))
        room = min(len(self._active) - required, self._surge) + self._unavailable
        spare = sum(map(self._is_up, self._active)) - (expected - self._unavailable)
        batch = []
        for replica in self._in_victim_order(stale)[:room] if room > 0 else ():
            if self._is_up(replica) and spare <= 0:
                break
            spare -= self._is_up(replica)
            batch.append(replica)
        self._remove(batch)

    def _begin_moves(self, cordoned: frozenset[str]) -> None:
        # With a nodeName, the replacement would come to the same node.
        for replica in () if self._group.pod_spec.get("nodeName") else list(self._active):
            has_room = self._possible_surge(len(self._moving) + 1) > len(self._moving)
            if has_room and any(pod.uid in cordoned for pod in replica.pods):
                self._mark(replica, "true", model.CORDONED)
                self._active.remove(replica)
                self._moving.append(replica)

    def _go_on_with_moves(self, cordoned: frozenset[str]) -> None:
        waiting = sum(not replica.drain_reason for replica in self._moving)
        replaced = sum(map(self._is_up, self._active)) + waiting - self._desired
        for replica in list(self._moving):
            if replica.drain_reason or replaced > 0:
                replaced -= not replica.drain_reason
                self._remover.retire(replica, model.CORDONED)
            elif not any(pod.uid in cordoned for pod in replica.pods):
                self._stay_unless_replaced(replica)

    def _stay_unless_replaced(self, replica: Replica) -> None:
        """Its node is open again, and may be the only one with room."""
        if sum(one.is_placed for one in self._active) >= self._desired:
            return
        self._mark(replica, None, model.UNCORDONED)
        self._moving.remove(replica)
        self._active.append(replica)
        if len(self._active) > self._desired:
            unplaced = next(one for one in self._active if not one.is_placed)
            self._active.remove(unplaced)
            self._remover.delete(unplaced, model.UNCORDONED)

    def _mark(self, replica: Replica, mark: str | None, reason: str) -> None:
        self._plan.relabel += [Relabel(pod, {"annotations": {MOVE_MARK: mark}}, reason) for pod in replica.pods]

    def _fill(self) -> None:
        missing = self._desired - sum(not self._is_stale(replica) for replica in self._active)
        if self._policy.cordoned is None:
            # A run does not depend on the replacement, for which there may be no room.
            missing -= sum(not replica.drain_reason for replica in self._moving)
        rolling = any(map(self._is_stale, self._active + self._leaving))
        room = self._desired + (self._surge if rolling else 0) - len(self._active) - len(self._leaving)
        if room <= 0 < missing:
            room = self._desired + self._surge_for_serve(self._leaving) - len(self._active) - len(self._leaving)
        count = max(min(missing, room), 0)
        self._plan.deferred |= count < missing and self._policy.covers(self._group.name)
        taken = {replica.pods[0].replica_index for replica in self._active + self._leaving + self._moving}
        free = (index for index in itertools.count() if index not in taken)
        self._plan.create += [NewReplica(self._group, index) for index in itertools.islice(free, count)]

    def _remove(self, victims: list[Replica]) -> None:
        chosen = {replica.pods[0].uid for replica in victims}
        self._active = [replica for replica in self._active if replica.pods[0].uid not in chosen]
        for replica in victims:
            self._retire(replica, self._why_stale(replica) or model.SURPLUS)

    def _retire(self, replica: Replica, reason: str) -> None:
        if not self._remover.retire(replica, reason):
            self._leaving.append(replica)

    def _in_victim_order(self, replicas: list[Replica]) -> list[Replica]:
        def rank(replica: Replica) -> tuple[object, ...]:
            first = replica.pods[0]
            return (
                # A member of Kueue's Pod group would leave its quota taken.
                bool(first.seats),
                replica.is_placed,
                replica.runs_ray,
                self._is_up(replica),
                not (self._is_stale(replica) or replica.is_outdated(self._revision)),
                replica.ready,
                self._remover.busyness(replica),
                -first.created,
                -(first.replica_index or 0),
                first.name,
            )

        return sorted(replicas, key=rank)

"""How a live worker leaves without losing work: drained first, deleted once Ray has let it go."""

from __future__ import annotations

from ...._common.errors import RayOpsError
from ...._common.words import listed
from ...._manifest.raycluster.model import ClusterSpec
from ...._ray.nodes import Drain, RayView
from ...._ray.pods import Pod
from ..observe.replicas import Replica
from ..observe.snapshot import Snapshot
from .model import CORDONED, ROLLED, Held, Plan, Policy, Removal
from .serve_moves import ServeMoves

#: A Ray container this young is not asked about: the dashboard may not have heard of it yet.
SETTLING_SECONDS = 10
#: After a head has started, workers get this long to find it again.
_REJOIN_SECONDS = 30
#: Ray Train stops its workers itself at the deadline, and only then does their loss count as no failure.
_AFTER_NOTICE_SECONDS = 5
#: For a container that never joined, such as one that installs packages first. The liveness probe allows as long.
START_UP_ALLOWANCE = 600


class Remover:
    def __init__(self, spec: ClusterSpec, snapshot: Snapshot, policy: Policy, ray: RayView, plan: Plan) -> None:
        self._policy = policy
        self._ray = ray
        self._plan = plan
        self._now = snapshot.now
        self._head = snapshot.pods.head
        self.head_ready = bool(self._head and self._head.ray_ready)
        self._serve = ServeMoves(spec, snapshot, ray)
        self._head_is_new = bool(self._head and self._now - self._head.ray_started < _REJOIN_SECONDS)
        self._fault_tolerant = spec.fault_tolerant
        #: Without GCS or a store for it, whatever the workers ran is already lost.
        self._nothing_to_save = not spec.fault_tolerant and not (self._head and self._head.ray_running)

    def delete(self, replica: Replica, reason: str) -> None:
        self._plan.delete += [Removal(pod, reason) for pod in replica.pods]

    def retire(self, replica: Replica, reason: str) -> bool:
        """Takes the next step towards removing the replica. True if this plan deletes it."""
        running = [] if self._nothing_to_save else [pod for pod in replica.pods if pod.ray_running]
        overdue = self._policy.force and any(pod.uid in self._policy.overdue for pod in replica.pods)
        deadlines = [pod.drain.deadline for pod in replica.pods if pod.drain and pod.drain.deadline]
        overdue |= bool(deadlines) and self._now >= max(deadlines) + _AFTER_NOTICE_SECONDS
        drains, held = self._next_steps(running, reason) if running and not overdue else ([], [])
        if any(step.obstacle for step in held) and not self._policy.forecast:
            # Hosts go together, so none is drained while another cannot be.
            drains = []
        self._plan.drain += drains
        self._plan.held += held
        if self._policy.forecast or not (drains or held):
            self.delete(replica, reason)
            return True
        return False

    def busyness(self, replica: Replica) -> int:
        """0 for idle; higher the more a removal would disturb."""
        if self._nothing_to_save or not self.head_ready or not replica.runs_ray:
            return 0
        nodes, work = self._ray.nodes, self._ray.work
        if nodes is None or work is None:
            return 0
        loads = [work.on(nodes.by_pod[pod.name]) for pod in replica.pods if pod.name in nodes.by_pod]
        if any(load.holders for load in loads):
            return 3
        if any(load.tasks or load.serve_replicas for load in loads):
            return 2
        return 1 if work.may_hide_tasks or work.may_hide_holders else 0

    def needs_a_replacement_first(self, replica: Replica) -> bool:
        """Whether it has a Serve replica that no other node has room for."""
        return self.head_ready and self._policy.drains and any(map(self._serve.lacks_room, replica.pods))

    def cluster_is_idle(self) -> bool:
        """Then no worker holds anything, and one can go without a drain."""
        activity = self._ray.activity if self.head_ready else None
        return activity is not None and not activity.busy_with

    def has_left_ray(self, pod: Pod) -> bool:
        """Whether Ray confirms that a running worker is no node of it. Unreadiness only raises the question."""
        if not self.head_ready or not pod.ray_running or self._now - pod.ray_started < SETTLING_SECONDS:
            return False
        if pod.ray_ready and pod.uid not in self._policy.suspects:
            return False
        # Ray's dashboard forgets which Pod a dead node was, so only the Pod can tell that it had joined.
        had_its_time = pod.has_been_ready or self._now - pod.ray_started > START_UP_ALLOWANCE
        nodes = self._ray.nodes if had_its_time and not self._head_is_new else None
        return nodes is not None and not nodes.nameless and pod.name not in nodes.by_pod

    def _next_steps(self, pods: list[Pod], reason: str) -> tuple[list[Drain], list[Held]]:
        if not self.head_ready:
            # A forecast with no head is one that makes a new head, which will be there to ask.
            if self._policy.force or (self._policy.forecast and not self._head):
                return [], []
            return [], [Held(pod, reason, "the head is not Ready, so Ray cannot be asked") for pod in pods]
        nodes = self._ray.nodes
        if nodes is None:
            return self._unreachable(pods)
        drains, held = [], []
        for pod in pods:
            node = nodes.by_pod.get(pod.name)
            if not node and nodes.nameless:
                held.append(Held(pod, reason, "Ray has nodes that name no Pod, and this may be one of them"))
            elif not node and self._may_be_joining(pod):
                held.append(Held(pod, reason))
            elif node:
                step = self._step_for_live(pod, node, reason)
                if isinstance(step, Drain):
                    drains.append(step)
                elif step:
                    held.append(step)
        return drains, held

    def _may_be_joining(self, pod: Pod) -> bool:
        """Whether Ray's silence about a Pod may be only the dashboard's lag."""
        rejoining = self._head_is_new and self._fault_tolerant
        return not pod.drain and (self._now - pod.ray_started < SETTLING_SECONDS or rejoining)

    def _step_for_live(self, pod: Pod, node: str, reason: str) -> Drain | Held | None:
        # After a container restart the Pod is a new node, which the old drain does not cover.
        is_draining = bool(pod.drain and pod.drain.accepted and pod.drain.node_id == node)
        may_drain = self._policy.drains or (reason == CORDONED and self._policy.cordoned is not None)
        work = self._ray.work if may_drain else None
        if work is None and (is_draining or not self._policy.drains):
            return Held(pod, reason, "" if is_draining else "its drain belongs to another run")
        if work is None:
            self._unreachable([pod])
            return None
        load, restarts = work.on(node), self._serve.unmoved(pod)
        if is_draining and not (load.leftovers or restarts):
            return Held(pod, reason)
        # A forecast goes on past what only takes time, such as the replacement that gives the room.
        takes_time = reason in ROLLED or not self._serve.lacks_room(pod)
        obstacle = "" if self._policy.forecast and takes_time else self._serve.obstacle(pod)
        notice = self._policy.notice if load.holders or work.may_hide_holders else 0
        if load.holders and not (is_draining or notice):
            obstacle = f"it holds {listed(load.holders)}, and no drain_notice is given"
        if obstacle and not self._policy.force:
            return Held(pod, reason, obstacle)
        self._serve.book(pod)
        if is_draining and pod.drain and pod.drain.deadline:
            notice = max(int(pod.drain.deadline - self._now), 1)
        may_preempt = self._policy.force or bool(notice) or not work.may_hide_holders
        return Drain(pod, reason, node, may_preempt, load.leftovers, restarts, notice)

    def _unreachable(self, pods: list[Pod]) -> tuple[list[Drain], list[Held]]:
        if self._policy.force:
            return [], []
        if not self._policy.drains:
            return [], [Held(pod, "", self._ray.failure) for pod in pods]
        raise RayOpsError(
            f"Worker {pods[0].name} has to go, but Ray cannot be asked what it runs: {self._ray.failure}. "
            "Check the head, or set force to remove workers without a drain."
        )

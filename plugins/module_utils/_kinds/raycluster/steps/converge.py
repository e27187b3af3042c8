"""A driver's passes over a cluster, until it is what was asked for or it is clear why it will not be."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Sequence

from ...._common.errors import RayOpsError
from ...._common.words import listed
from ...._diagnose.diagnoser import Diagnoser, Stuck
from ...._engine import operation
from ...._engine.context import Wait
from ...._engine.step import Step
from ...._kube.errors import ApiError
from ...._ray.pods import Pod
from ...._store.records import write_record
from ..edit.propose import Request
from ..kind import ClusterKind
from ..kueue.waiting import describe_queue, time_the_queue
from ..observe.snapshot import Snapshot
from ..plan import model
from ..plan.head import NO_HEAD_RESTART, ended_sidecar_advice, outdated_head
from ..plan.model import Plan, Policy
from ..plan.shortfall import describe_shortfall, has_what_it_needs, is_short
from ..status.progress import progress_line
from .reconcile import Pass, Reconciler
from .redis_cleanup import RedisCleanup

#: Drains and deadlines cause no Pod event, so a wait also looks this often.
TICK = 1.5
#: While Pods only have to start, the watch tells of every change, and a pass on time is for deadlines and events.
_SLOW_TICK = 5.0
#: How long the quota controller may take to notice that a Pod has gone.
_QUOTA_LAG = 20.0


class DrainTimedOut(RayOpsError):
    """A worker still runs something at drain_timeout."""

    is_verdict = True


class Convergence(Step):
    """It may be applied again once it has ended, and then replaces what has been lost since."""

    def __init__(
        self, reconciler: Reconciler, found: Pass, request: Request, redis: RedisCleanup | None = None
    ) -> None:
        """`found` is the forecast that the run began with, and `request` has the policy of its passes."""
        #: As the last pass left it.
        self.snapshot = found.snapshot
        self._context = reconciler.context
        self._name = name = found.spec.name
        self._request = request
        self._policy = request.policy
        self._reconciler = reconciler
        self._diagnoser = Diagnoser(reconciler.context.client, f"RayCluster {name}")
        self._redis = redis
        self._has_waited = False
        self._deadline = time.monotonic() + request.wait_timeout
        self._drains_since: dict[str, float] = {}
        #: By group, when this run first made a Pod in place of a dead one, on the API server's clock.
        self._replaced_at: dict[str, float] = {}
        #: The groups that have lost a Pod. Under Kueue its replacement may take another pass.
        self._bereft: set[str] = set()
        #: UIDs of the Pods that were there when the run began.
        self._found = frozenset(found.snapshot.pods.by_uid)
        self._avoided = found.spec.settings.avoided_nodes
        self._fewest_to_roll = found.plan.to_roll
        #: Until then a quota may still count Pods that have gone.
        self._quota_frees_until = 0.0

    def apply(self, kind: ClusterKind) -> Wait | None:
        self._reconciler.veto = self._spare_failed_replacements
        done = self._try_pass(kind, self._reconciler.observe(kind.record, self._policy))
        if not done:
            return Wait(1.0, f"{self._name}: waiting for room in the ResourceQuota")
        self._check_head(done)
        is_queued, why = self._time_the_queue(done)
        if self._is_finished(done) or (why and not self._request.wait and not done.plan.has_work):
            return self._clean_up_redis(done.snapshot) or self._conclude(kind, done)
        self._has_waited = True
        if is_queued:
            self._deadline = max(self._deadline, time.monotonic() + self._request.wait_timeout + TICK)
        self._check_on(done)
        soon = done.plan.has_work and not self._reconciler.refusals
        tick = min(_SLOW_TICK, max(TICK, self._deadline - time.monotonic())) if done.plan.settled else TICK
        # Kueue's verdict is no change of a Pod.
        tick = TICK if is_queued and not why else tick
        return Wait(0.2 if soon else tick, progress_line(done.spec, done.snapshot, done.plan), why)

    def _clean_up_redis(self, snapshot: Snapshot) -> Wait | None:
        is_unused = self._redis and not any(head.fault_tolerant for head in snapshot.pods.heads if head.ray_running)
        wait = self._redis.run_pass() if self._redis and is_unused else None
        self._redis = self._redis if wait else None
        return wait

    def _conclude(self, kind: ClusterKind, done: Pass) -> Wait | None:
        context, snapshot, refused = self._context, done.snapshot, self._reconciler.refused
        if self._request.wait and kind.has_its_operation:
            # Another group may still be unready, so that no pass has found everything done.
            kind.record = write_record(context.client, operation.done(kind.record, kind.operation))
        context.queue_clock.stop()
        if not self._request.wait and (waiting := describe_queue(snapshot.pods)):
            context.notes.append(f"RayCluster {self._name} is queued. {waiting.rstrip('.')}.")
        context.warnings += filter(None, [ended_sidecar_advice(snapshot)])
        if self._request.wait or refused:
            context.warnings += describe_shortfall(snapshot, self._policy, refused)
        if self._has_waited:
            context.say(progress_line(done.spec, snapshot))
        self._has_waited, self._deadline = False, time.monotonic() + self._request.wait_timeout
        self.snapshot = snapshot
        return None

    def _time_the_queue(self, done: Pass) -> tuple[bool, str]:
        """Whether only Kueue is waited for and, once that lasts, why."""
        plan, clock = done.plan, self._context.queue_clock
        # A RayService's running workers are unready until Serve is sent its config.
        awaited = [pod for pod in self._unready(done) if pod.is_head or not (done.spec.serves and pod.ray_running)]
        head = done.snapshot.pods.head
        going = done.snapshot.departing() or [p for p in done.snapshot.pods if p.terminating and p.awaits_release]
        is_busy = going or not (plan.settled or (head and head.is_gated))
        is_queued, lasts = time_the_queue(clock, [] if is_busy else awaited, done.snapshot.now)
        if lasts and self._request.wait and self._request.ends_in_queue and not self._is_finished(done):
            clock.check(f"RayCluster {self._name}", describe_queue(awaited))
        return is_queued, describe_queue(awaited) if lasts else ""

    def _spare_failed_replacements(self, plan: Plan) -> None:
        """They are left in place, with their logs, since another replacement would end the same way."""
        died = [pod for pod, reason in plan.delete if reason == model.DEAD and pod.dead]
        again = [pod for pod in died if pod.created >= self._replaced_at.get(pod.group, math.inf)]
        if again:
            raise self._diagnoser.explain(again, "cannot become Ready: a replacement Pod has died too")
        steps = [step for kind in (plan.delete, plan.drain, plan.held) for step in kind]
        for pod, reason, *_ in (step for step in steps if step.pod.uid not in self._found):
            if reason == model.SIDECAR_ENDED:
                raise self._diagnoser.explain([pod], "cannot become Ready")
            if reason == model.EVACUATED and pod.node in self._avoided:
                raise Stuck(
                    f"The new Pod {pod.name} of RayCluster {self._name} was put on node {pod.node}, which is "
                    f"evacuated. Have the node cordoned, with `kubectl cordon {pod.node}`, and run again."
                )

    def _try_pass(self, kind: ClusterKind, snapshot: Snapshot) -> Pass | None:
        """None where a quota is full that is about to have room."""
        request, now = self._request, time.monotonic()
        overdue = frozenset(uid for uid, at in self._drains_since.items() if now - at >= request.drain_timeout)
        if not request.drain_timeout and request.policy.force:
            overdue = frozenset(pod.uid for pod in snapshot.pods if self._policy.covers(pod.group))
        resting = frozenset(
            part for part in self._reconciler.refused if has_what_it_needs(snapshot, self._policy, part)
        )
        policy = dataclasses.replace(self._policy, overdue=overdue, resting=resting)
        if snapshot.departing():
            self._quota_frees_until = now + _QUOTA_LAG
        try:
            done = self._reconciler.run_pass(kind, snapshot, policy)
            for part, refusal in self._reconciler.refused.items():
                if not has_what_it_needs(done.snapshot, policy, part):
                    raise refusal.error
        except ApiError as error:
            if not error.is_quota or not self._frees_quota(snapshot, policy) or now > self._deadline + _QUOTA_LAG:
                raise
            return None
        self._bereft.update(pod.group for pod, reason in done.plan.delete if reason == model.DEAD)
        for group in self._bereft:
            made = [
                pod.created for pod in done.snapshot.pods if pod.group == group and pod.uid not in snapshot.pods.by_uid
            ]
            if made:
                self._replaced_at.setdefault(group, min(made))
        return done

    def _frees_quota(self, snapshot: Snapshot, policy: Policy) -> bool:
        seen = self._reconciler.look(self._reconciler.snapshot(snapshot.record), policy)
        self._check_drains(seen)
        if len(seen.snapshot.pods) < len(snapshot.pods) or not dataclasses.replace(seen.plan, create=[]).settled:
            self._quota_frees_until = time.monotonic() + _QUOTA_LAG
        return time.monotonic() < self._quota_frees_until or bool(seen.snapshot.departing())

    def _check_head(self, done: Pass) -> None:
        """A head that was not running needed no consent, but may have started since."""
        replaces_head = self._policy.scope == model.CLUSTER and self._policy.groups is None and self._policy.rolls
        if replaces_head and not done.plan.has_work and outdated_head(done.spec, done.snapshot):
            raise RayOpsError(
                f"The head of RayCluster {done.spec.name} started with the earlier spec before it could be replaced. "
                "To restart it, run again with allow_head_restart."
            )

    def _is_finished(self, done: Pass) -> bool:
        plan, spec, snapshot = done.plan, done.spec, done.snapshot
        if self._draining(plan) or plan.deferred or plan.store_bounds:
            return False
        if not self._request.wait:
            return True
        if spec.suspended:
            return not snapshot.pods
        head = snapshot.pods.head
        # A RayService's workers turn Ready only with a Serve replica, whichever module scales them.
        groups = [] if spec.serves else [group for group in spec.groups if self._policy.covers(group.name)]
        return bool(head and head.ray_ready) and not any(is_short(snapshot, self._policy, group) for group in groups)

    def _check_on(self, done: Pass) -> None:
        snapshot, now = done.snapshot, time.monotonic()
        self._check_drains(done)
        if done.plan.to_roll < self._fewest_to_roll:
            # wait_timeout is for each batch of a rollout, not for all of them.
            self._fewest_to_roll, self._deadline = done.plan.to_roll, now + self._request.wait_timeout
        unready = self._unready(done)
        self._diagnoser.fail_if_hopeless(snapshot.pods, unready)
        if not snapshot.pods.heads and done.plan.settled and not done.spec.suspended:
            raise Stuck(
                f"RayCluster {self._name} has lost its head, and its annotation {NO_HEAD_RESTART} "
                "forbids a new one. Remove the annotation, or tear the cluster down."
            )
        if now > self._deadline:
            outcome = (
                f"is not {'suspended' if done.spec.suspended else 'Ready'} after {self._request.wait_timeout:.0f} s"
            )
            if unready:
                raise self._diagnoser.explain(unready, outcome)
            raise still_terminating(
                self._name, outcome, [pod for pod in (*snapshot.pods, *snapshot.strangers) if pod.terminating]
            )

    def _unready(self, done: Pass) -> list[Pod]:
        policy = self._policy
        leaving = {step.pod.uid for steps in (done.plan.drain, done.plan.held) for step in steps} | done.plan.retiring
        return [
            pod
            for pod in done.snapshot.pods
            if not (pod.ray_ready or pod.terminating or pod.is_moving or pod.uid in leaving)
            and (pod.is_head or policy.covers(pod.group))
        ]

    def _draining(self, plan: Plan) -> list[Pod]:
        """A drain in another group is another operation's."""
        return [step.pod for steps in (plan.held, plan.drain) for step in steps if self._policy.covers(step.pod.group)]

    def _check_drains(self, done: Pass) -> None:
        request, now = self._request, time.monotonic()
        # As the pass left them, with the marks that it made.
        pods = [done.snapshot.pods.by_uid.get(pod.uid, pod) for pod in self._draining(done.plan)]
        # A worker that has had notice goes when that ends, whatever drain_timeout is.
        timed = [pod for pod in pods if not (pod.drain and pod.drain.deadline)]
        before, self._drains_since = (
            self._drains_since,
            {pod.uid: self._drains_since.get(pod.uid, now) for pod in timed},
        )
        if pods:
            self._deadline = max(self._deadline, now + request.wait_timeout)
        late = [pod for pod in timed if pod.uid in before and now - before[pod.uid] >= request.drain_timeout]
        if late and not request.policy.force:
            raise DrainTimedOut(
                f"After drain_timeout ({request.drain_timeout:.0f} s), "
                f"{listed([self._why_held(pod, done) for pod in late], 3)}. Nothing was killed. Run again when "
                "that has ended, raise drain_timeout, or set force to remove the worker with its work."
            )

    def _why_held(self, pod: Pod, done: Pass) -> str:
        obstacle = next((step.obstacle for step in done.plan.held if step.pod.uid == pod.uid), "")
        if obstacle:
            return f"worker {pod.name} is left as it is: {obstacle}"
        nodes, work = done.ray.nodes, done.ray.work
        load = work.on(nodes.by_pod[pod.name]) if nodes and work and pod.name in nodes.by_pod else None
        running = load.describe() if load else []
        if running:
            return f"worker {pod.name} still runs {listed(running)}"
        refusal = self._reconciler.refusals.get(pod.uid)
        if refusal:
            return f"worker {pod.name} is not drained: {refusal}"
        return f"worker {pod.name} runs no task that Ray lists, but may hold objects that are still in use"


def still_terminating(cluster: str, outcome: str, pods: Sequence[Pod]) -> Stuck:
    if not pods:
        return Stuck(f"RayCluster {cluster} {outcome}: Pods keep disappearing. Find what deletes them, and run again.")
    return Stuck(
        f"RayCluster {cluster} {outcome}: Pod {listed([pod.name for pod in pods], 3)} is still terminating. "
        f"Check its finalizers and its node ({pods[0].node or 'none'}), then run again."
    )

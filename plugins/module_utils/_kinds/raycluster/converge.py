"""A run: passes until the cluster is what was asked for, or it is clear why it will not be."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Sequence

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.words import listed
from ..._diagnose.diagnoser import Diagnoser, Stuck
from ..._kube.client import Client
from ..._kube.errors import ApiError, Conflict
from ..._kube.lease import LeaseLapsed
from ..._manifest.raycluster.model import ClusterSpec
from ..._ray.nodes import RayView
from ..._ray.pods import Pod
from ..._reconcile.actions import ActionLog
from ..._reconcile.cursor import Cursor, Progress
from . import model
from .begin import Request, begin
from .describe import progress_line
from .head import NO_HEAD_RESTART, outdated_head
from .model import Plan, Policy
from .plan import PLANNERS
from .reconcile import Pass, Reconciler
from .snapshot import Snapshot
from .status import ready_replicas

#: Drains and deadlines cause no Pod event, so a wait also looks this often.
_TICK = 1.5
#: How long the quota controller may take to notice that a Pod has gone.
_QUOTA_LAG = 20.0
_LOCK_PATIENCE = 60.0


class DrainTimedOut(RayOpsError):
    """A worker still runs something at drain_timeout."""


class Convergence:
    def __init__(self, client: Client, request: Request, cursor: Cursor, progress: Progress, log: ActionLog) -> None:
        self._request = request
        self._cursor = cursor
        self._progress = progress
        self._log = log
        self._planner = PLANNERS[request.scope]
        self._reconciler = Reconciler(client, cursor.name, log, cursor.accept, self._plan)
        self._diagnoser = Diagnoser(client, f"RayCluster {cursor.name}", cursor.troubles_since)

    def run(self) -> Snapshot | None:
        """The cluster as the run leaves it, or None if the slice ends first."""
        try:
            return self._run()
        finally:
            self._reconciler.cache.close()

    def _run(self) -> Snapshot | None:
        request, cursor, reconciler = self._request, self._cursor, self._reconciler
        if cursor.uid:
            snapshot = reconciler.observe()
        else:
            cursor.deadline = time.time() + request.wait_timeout
            forecast = begin(reconciler, request, cursor, self._log)
            if request.check_mode:
                return forecast.snapshot
            snapshot, cursor.fewest_to_roll = forecast.snapshot, forecast.plan.to_roll
        while True:
            done = self._try_pass(snapshot)
            if done:
                self._check_head(done)
                if self._is_finished(done):
                    if cursor.last_line:
                        self._progress.note(progress_line(done.spec, done.snapshot))
                    return done.snapshot
                self._progress.note(progress_line(done.spec, done.snapshot, done.plan))
                self._check_on(done)
            if self._progress.slice_is_over():
                return None
            if done and not done.plan.has_work:
                reconciler.cache.wait(_TICK)
            elif done:
                reconciler.cache.wait(0.2 if not reconciler.refusals else _TICK)
            snapshot = reconciler.watched()

    def _plan(
        self, spec: ClusterSpec, objects: Sequence[Json], snapshot: Snapshot, policy: Policy, ray: RayView
    ) -> Plan:
        plan = self._planner(spec, objects, snapshot, policy, ray)
        died = [pod for pod, reason in plan.delete if reason == model.DEAD and pod.dead]
        again = [pod for pod in died if pod.created >= self._cursor.replaced_at.get(pod.group, math.inf)]
        if again:
            # Left in place, with its log, since another replacement would end the same way.
            raise self._diagnoser.explain(again, "cannot become Ready: a replacement Pod has died too")
        return plan

    def _try_pass(self, snapshot: Snapshot) -> Pass | None:
        """None where the pass met something that the next one may not."""
        cursor, now = self._cursor, time.time()
        overdue = frozenset(uid for uid, at in cursor.drains_since.items() if now - at >= self._request.drain_timeout)
        if not self._request.drain_timeout and self._request.policy.force:
            overdue = frozenset(snapshot.pods.by_uid)
        policy = dataclasses.replace(self._request.policy_for(cursor), overdue=overdue)
        if snapshot.departing():
            cursor.quota_frees_until = now + _QUOTA_LAG
        try:
            done = self._reconciler.run_pass(snapshot, policy, _LOCK_PATIENCE, acts=cursor.acts)
        except (ApiError, LeaseLapsed) as error:
            if not self._may_pass(error, snapshot, policy) or now > cursor.deadline + _QUOTA_LAG:
                raise
            if isinstance(error, ApiError) and not isinstance(error, Conflict):
                self._progress.note(f"{cursor.name}: waiting for room in the ResourceQuota")
            time.sleep(0.1 if isinstance(error, Conflict) else 1.0)
            self._reconciler.cache.refresh()
            return None
        for group in {pod.group for pod, reason in done.plan.delete if reason == model.DEAD}:
            made = [
                pod.created for pod in done.snapshot.pods if pod.group == group and pod.uid not in snapshot.pods.by_uid
            ]
            if made:
                cursor.replaced_at.setdefault(group, min(made))
        return done

    def _may_pass(self, error: RayOpsError, snapshot: Snapshot, policy: Policy) -> bool:
        if not isinstance(error, ApiError):
            return isinstance(error, LeaseLapsed)
        if not error.is_quota:
            return isinstance(error, Conflict) or error.is_early
        seen = self._reconciler.look(self._reconciler.snapshot(snapshot.record), policy)
        self._check_drains(seen)
        if len(seen.snapshot.pods) < len(snapshot.pods) or not dataclasses.replace(seen.plan, create=[]).settled:
            self._cursor.quota_frees_until = time.time() + _QUOTA_LAG
        return time.time() < self._cursor.quota_frees_until or bool(seen.snapshot.departing())

    def _check_head(self, done: Pass) -> None:
        """A head that was not running needed no consent, but may have started since."""
        replaces_head = self._request.scope == "cluster" and not self._cursor.group and self._request.policy.rolls
        if replaces_head and not done.plan.has_work and outdated_head(done.spec, done.snapshot):
            raise RayOpsError(
                f"The head of RayCluster {done.spec.name} started with the earlier spec before it could be replaced. "
                "To restart it, run again with allow_head_restart."
            )

    def _is_finished(self, done: Pass) -> bool:
        plan, spec, snapshot = done.plan, done.spec, done.snapshot
        if plan.drain or plan.held or plan.deferred or plan.store_bounds:
            return False
        if not self._request.wait:
            return True
        if spec.suspended:
            return not snapshot.pods
        head = snapshot.pods.head
        groups = [group for group in spec.groups if self._request.policy_for(self._cursor).covers(group.name)]
        # A RayService's workers turn Ready only with a Serve replica, whichever module scales them.
        groups = [] if spec.serves else groups
        return bool(head and head.ready) and all(
            ready_replicas(group, snapshot) >= group.desired_replicas for group in groups
        )

    def _check_on(self, done: Pass) -> None:
        cursor, snapshot, now = self._cursor, done.snapshot, time.time()
        self._check_drains(done)
        if done.plan.to_roll < cursor.fewest_to_roll:
            # wait_timeout is for each batch of a rollout, not for all of them.
            cursor.fewest_to_roll, cursor.deadline = done.plan.to_roll, now + self._request.wait_timeout
        unready = self._unready(done)
        self._diagnoser.fail_if_hopeless(snapshot.pods, unready)
        if not snapshot.pods.heads and done.plan.settled and not done.spec.suspended:
            raise Stuck(
                f"RayCluster {cursor.name} has lost its head, and its annotation {NO_HEAD_RESTART} "
                "forbids a new one. Remove the annotation, or tear the cluster down."
            )
        if now > cursor.deadline:
            outcome = (
                f"is not {'suspended' if done.spec.suspended else 'Ready'} after {self._request.wait_timeout:.0f} s"
            )
            if unready:
                raise self._diagnoser.explain(unready, outcome)
            raise still_terminating(
                cursor.name, outcome, [pod for pod in (*snapshot.pods, *snapshot.strangers) if pod.terminating]
            )

    def _unready(self, done: Pass) -> list[Pod]:
        policy = self._request.policy_for(self._cursor)
        leaving = {step.pod.uid for steps in (done.plan.drain, done.plan.held) for step in steps} | done.plan.retiring
        return [
            pod
            for pod in done.snapshot.pods
            if not (pod.ready or pod.terminating or pod.uid in leaving) and (pod.is_head or policy.covers(pod.group))
        ]

    def _check_drains(self, done: Pass) -> None:
        cursor, request, now = self._cursor, self._request, time.time()
        pods = [step.pod for steps in (done.plan.held, done.plan.drain) for step in steps]
        before, cursor.drains_since = (
            cursor.drains_since,
            {pod.uid: cursor.drains_since.get(pod.uid, now) for pod in pods},
        )
        if pods:
            cursor.deadline = max(cursor.deadline, now + request.wait_timeout)
        late = [pod for pod in pods if pod.uid in before and now - before[pod.uid] >= request.drain_timeout]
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
        running = [*load.tasks, *load.holders, *load.serve_replicas] if load else []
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

"""The keeper's step for a cluster: it finishes a stored change or else heals, and ends a cluster whose time is up."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable
from functools import partial

from .._common.errors import RayOpsError
from .._engine.context import Context, Wait
from .._engine.step import Step
from .._kinds.raycluster.edit.budgets import with_serving_budget
from .._kinds.raycluster.kind import ClusterKind
from .._kinds.raycluster.observe.lost_token import lost_secret
from .._kinds.raycluster.observe.snapshot import Snapshot
from .._kinds.raycluster.plan.head import ended_sidecar_advice
from .._kinds.raycluster.plan.model import CLUSTER, HEAL, UPKEEP, Policy
from .._kinds.raycluster.steps.idle import IdleWatch
from .._kinds.raycluster.steps.lifetime import watch_lifetime
from .._kinds.raycluster.steps.reconcile import Reconciler
from .._kinds.rayjob.idle import need_of_jobs
from .._manifest.raycluster.validate import validate_cluster
from .backoff import RepairBackoff
from .mandate import Mandate
from .nodes import ClosedNodes
from .unfinished import UnfinishedChange

IDLE_SECONDS = 60.0
_WATCHFUL_SECONDS = 3.0
#: How long an Unhealthy event keeps its Pod under suspicion.
_SUSPECT_SECONDS = 45.0
#: After the API server has refused a group's Pod, how long until the next try.
_REST_SECONDS = 10.0


class Keep(Step):
    def __init__(
        self,
        context: Context,
        name: str,
        nodes: ClosedNodes,
        report_error: Callable[[Exception], None],
        record_event: Callable[[str, str, str], None],
    ) -> None:
        self._context = context
        self._name = name
        self._nodes = nodes
        self._report_error = report_error
        self._record_event = record_event
        #: One for each scope, since they observe different objects.
        self._reconcilers = {scope: Reconciler(context, name) for scope in (CLUSTER, UPKEEP)}
        self._mandate = Mandate(context.client)
        self._unfinished = UnfinishedChange(context, name)
        self._backoff = RepairBackoff()
        self._need_of_jobs = partial(need_of_jobs, context)
        self._idle_watch = IdleWatch(context, self._need_of_jobs)
        self._suspects: dict[str, float] = {}
        self._validated: object = None
        self._budgets_due = 0.0
        #: Why it last had to fall back on replacing Pods. That is reported once.
        self._obstacle = ""
        self._rests_until: dict[str, float] = {}

    def suspect(self, uid: str) -> None:
        self._suspects[uid] = time.monotonic()

    def apply(self, kind: ClusterKind) -> Wait | None:
        record = kind.record
        if record.deleting:
            return None
        if self._validated != (record.generation, record.state.settings):
            validate_cluster(record.spec)
            self._validated = (record.generation, record.state.settings)
        due = [watch_lifetime(kind, self._need_of_jobs, partial(self._record_event, "Warning"))]
        if kind.record.deleting:
            return None
        due.append(self._keep(kind))
        if record.idle_seconds:
            due.append(self._look_for_idleness(kind, self._reconcilers[UPKEEP].snapshot(kind.record)))
        return Wait(min(due))

    def _keep(self, kind: ClusterKind) -> float:
        """Returns the seconds until the next look. Whatever else goes wrong, lost Pods are replaced."""
        until_in_charge = self._mandate.seconds_until_in_charge(kind.record)
        if not until_in_charge:
            try:
                seconds, self._obstacle = self._keep_all(kind), ""
                return seconds
            except RayOpsError as error:
                if error.patience or error.is_interruption:
                    raise
                until_in_charge = self._mandate.pause()
                if str(error) != self._obstacle:
                    self._obstacle = str(error)
                    self._report_error(error)
        self._unfinished.forget()
        policy = dataclasses.replace(HEAL, scope=UPKEEP)
        return min(until_in_charge, self._heal(kind, self._reconcilers[UPKEEP].observe(kind.record, policy), policy))

    def _keep_all(self, kind: ClusterKind) -> float:
        if kind.record.spec.settings.serving_budget and time.monotonic() > self._budgets_due:
            # Somebody may have made a budget of their own since the deploy.
            kind.store(with_serving_budget(self._context.client, kind.record, ()))
            self._budgets_due = time.monotonic() + IDLE_SECONDS / 2
        snapshot = self._reconcilers[CLUSTER].observe(kind.record, HEAL)
        if secret := lost_secret(snapshot):
            raise RayOpsError(
                f"The keeper cannot read Secret {secret.name} with the token of RayCluster {self._name}, so it only "
                "replaces lost Pods. Run the deploy with the namespace's admin role, which restores it."
            )
        wait = self._unfinished.go_on(kind, snapshot)
        if wait:
            return wait.seconds
        return self._heal(kind, snapshot, dataclasses.replace(HEAL, cordoned=self._nodes.holding(snapshot.pods)))

    def _heal(self, kind: ClusterKind, snapshot: Snapshot, policy: Policy) -> float:
        reconciler, now = self._reconcilers[policy.scope], self._context.client.now
        for uid, since in list(self._suspects.items()):
            if time.monotonic() - since > _SUSPECT_SECONDS or uid not in snapshot.pods.by_uid:
                del self._suspects[uid]
        hands_off = self._backoff.hands_off(snapshot.pods, now())
        resting = frozenset(part for part, until in self._rests_until.items() if time.monotonic() < until)
        policy = dataclasses.replace(
            policy, suspects=frozenset(list(self._suspects)), hands_off=hands_off, resting=resting
        )
        done = reconciler.run_pass(kind, snapshot, policy)
        self._backoff.note(done.plan, now())
        self._note_trouble(reconciler, done.snapshot, resting)
        memory = reconciler.witness.memory
        memory.look(done.snapshot)
        if memory.is_busy or memory.found:
            return _WATCHFUL_SECONDS
        # Ray tells nobody when work begins or ends.
        follows_work = done.spec.settings.protect_from_drain or any(pod.is_moving for pod in done.snapshot.pods)
        if self._suspects or hands_off or self._rests_until or done.plan.deferred or done.plan.has_work or follows_work:
            return _WATCHFUL_SECONDS
        return IDLE_SECONDS if all(pod.ready for pod in done.snapshot.pods) else IDLE_SECONDS / 4

    def _note_trouble(self, reconciler: Reconciler, snapshot: Snapshot, resting: frozenset[str]) -> None:
        """It is reported without the backoff of a failed pass, which would hold up the other groups."""
        refused, rest_until = reconciler.refused, time.monotonic() + _REST_SECONDS
        self._rests_until = {part: self._rests_until[part] if part in resting else rest_until for part in refused}
        troubles = [*(str(refusal.error) for refusal in refused.values()), ended_sidecar_advice(snapshot)]
        if any(troubles):
            self._report_error(RayOpsError(" ".join(filter(None, troubles))))

    def _look_for_idleness(self, kind: ClusterKind, snapshot: Snapshot) -> float:
        try:
            return self._idle_watch.run_pass(kind, snapshot)
        except RayOpsError as error:
            if error.patience:
                raise
            # Without the backoff of a failed pass, which would hold up repairs.
            self._report_error(error)
            return IDLE_SECONDS / 4

"""From a request to a cluster whose edit is stored, and the steps that carry it out."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..._common.errors import RayOpsError
from ..._engine.context import Context, Wait
from ..._engine.lock import Attendance
from ..._engine.objects.live import write_objects
from ..._engine.operation import Operation, operations_of
from ..._engine.step import Preview, Step
from ..._kube.client import Client
from ..._store.raycluster import ClusterRecord
from ..._store.records import read_despite_damage
from .edit.operation import claims_of, key_of, unfinished
from .edit.preflight import QuotaExceeded
from .edit.propose import ClusterProposal, Request
from .kind import ClusterKind
from .kuberay.takeover import TakeOver
from .observe.snapshot import Snapshot
from .steps.converge import TICK, Convergence, DrainTimedOut
from .steps.image_trial import ImageTrial, new_head_image
from .steps.inherit import Inherit
from .steps.reconcile import Reconciler
from .steps.redis_cleanup import cleanup_after_edit

_OVERTAKEN_SECONDS, _CROWDED_SECONDS = 15.0, 1.0
_SHORTEST_TRIAL = 60.0


class Begun(NamedTuple):
    kind: ClusterKind
    convergence: Convergence


class InstallKeeper(Step):
    """Planned again, since the record is one of its owners and only now has a UID."""

    def __init__(self) -> None:
        self._is_done = False

    def apply(self, kind: ClusterKind) -> None:
        if not self._is_done:
            write_objects(kind.client, kind.context.plan_keeper(kind.client, kind.record), kind.context.log)
            self._is_done = True


class Beginning:
    """It proposes the edit anew after each wait, so that what is stored has just been checked."""

    def __init__(self, context: Context, name: str, request: Request) -> None:
        self._context = context
        self._name = name
        self._request = request
        self._reconciler = Reconciler(context, name)
        self._attendance: Attendance | None = None
        self._trial: ImageTrial | None = None
        self._proven_image = ""
        self._busy_since = math.inf

    def run_pass(self) -> Begun | Snapshot | Wait:
        """For a task. In check mode it gives the cluster as it would be."""
        if self._trial:
            wait = self._trial.apply(self)
            if wait:
                return wait
            self._proven_image, self._trial = self._trial.image, None
        with self._reading() as live:
            inherited = self._to_inherit(live)
            if inherited is None:
                return Wait(0.5)
            proposal = self._propose(live, inherited)
            image = new_head_image(live, proposal.forecast)
            if image not in ("", self._proven_image):
                timeout = max(self._request.wait_timeout, _SHORTEST_TRIAL)
                self._trial = ImageTrial(self._context, proposal.edit, timeout)
            if self._request.check_mode:
                return self._show(proposal)
            wait = Wait() if self._trial else self._await_idleness(proposal.work)
            if live and proposal.forecast.plan.has_work and not wait:
                # The keeper would otherwise be the first to act on the edit.
                self._context.locks.stay(live)
            return wait or self._store(proposal, self._context.client)

    def preview(self) -> ClusterProposal:
        """For an owner, whose edits neither replace a head nor suspend one."""
        with self._reading() as live:
            proposal = self._propose(live, {})
            proposal.show()
            return proposal

    def store(self, lock: Callable[[], Client]) -> ClusterKind:
        """For an owner, too, which takes its Lease only if there is something to write."""
        with self._reading() as live:
            proposal = self._propose(live, {})
            writer = self._context.client if proposal.edit.target == live else lock()
            if live and proposal.edit.is_an_edit and proposal.forecast.plan.has_work:
                # The keeper would otherwise be the first to act on the edit.
                self._context.locks.take(live)
            return self._store(proposal, writer).kind

    @contextmanager
    def _reading(self) -> Iterator[ClusterRecord | None]:
        live, damage = read_despite_damage(self._context.client, self._name)
        if damage and not self._request.has_manifest:
            raise damage
        try:
            yield live
        except RayOpsError as error:
            # What looks like a clash, or a full quota, may be the work of a run that started with this one.
            now = read_despite_damage(self._context.client, self._name)[0]
            if (live and live.metadata) != (now and now.metadata):
                error.patience = max(error.patience, _OVERTAKEN_SECONDS)
            elif now and isinstance(error, QuotaExceeded):
                error.patience = _CROWDED_SECONDS
            raise

    def _to_inherit(self, live: ClusterRecord | None) -> dict[str, Operation] | None:
        """None until it is known whether their own task is alive."""
        running = unfinished(live) if live and self._request.inherits and self._request.wait else {}
        if not live or not running:
            return {}
        self._attendance = self._attendance or Attendance(self._context.client, live)
        is_attended = self._attendance.look()
        return None if is_attended is None else {} if is_attended else running

    def _propose(self, live: ClusterRecord | None, inherited: dict[str, Operation]) -> ClusterProposal:
        return ClusterProposal(self._reconciler, self._name, self._request, live, inherited)

    def _show(self, proposal: ClusterProposal) -> Snapshot:
        context, snapshot = self._context, proposal.show()
        if proposal.work:
            end = "ends it by force" if self._request.policy.force else "fails"
            context.warnings.append(f"As things are, a real run waits for {proposal.work}, and {end} at drain_timeout.")
        for step in filter(None, [self._trial, TakeOver() if snapshot.record.state.takeover else None]):
            step.describe(ClusterKind(context, snapshot.record, ()), Preview())
        return snapshot

    def _await_idleness(self, work: str) -> Wait | None:
        if not work:
            return None
        request, now = self._request, time.monotonic()
        self._busy_since = min(self._busy_since, now)
        if now - self._busy_since < request.drain_timeout:
            return Wait(TICK, f"{self._name}: the suspension waits for {work}")
        if not request.policy.force:
            raise DrainTimedOut(
                f"After drain_timeout ({request.drain_timeout:.0f} s), RayCluster {self._name} is still busy with "
                f"{work}. Nothing was changed. Run again when that has ended, raise drain_timeout, or set force to "
                "suspend the cluster with its work."
            )
        self._context.warnings.append(f"Running now, and ended with the head: {work}.")
        return None

    def _store(self, proposal: ClusterProposal, writer: Client) -> Begun:
        context, reconciler, live = self._context, self._reconciler, proposal.edit.live
        found = proposal.forecast._replace(snapshot=proposal.store(writer))
        record, request = found.snapshot.record, dataclasses.replace(self._request, policy=proposal.policy)
        convergence = Convergence(reconciler, found, request, cleanup_after_edit(context, live, record))
        inherited = [Inherit(reconciler, found, request, *item) for item in proposal.inherited.items()]
        kind = ClusterKind(context, record, [*[InstallKeeper()] * bool(proposal.keeper), convergence, *inherited])
        kind.claims, kind.operation = claims_of(live, record, proposal.policy), key_of(proposal.policy)
        kind.begun, kind.removes_pods = operations_of(record).get(kind.operation), bool(found.plan.delete)
        return Begun(kind, convergence)

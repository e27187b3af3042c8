"""Goes on with an operation whose run has died: the keeper with any, a task with other groups'."""

from __future__ import annotations

import dataclasses
from functools import partial

from ...._common.errors import RayOpsError
from ...._engine.context import Wait
from ...._engine.operation import RUNNING, Operation, done, failed, phase_of
from ...._engine.step import Step
from ...._store.raycluster import ClusterRecord
from ..edit.operation import policy_of
from ..edit.propose import Request
from ..kind import ClusterKind
from ..plan.shortfall import required_replicas
from .converge import Convergence
from .reconcile import Pass, Reconciler


class Inherit(Step):
    """It keeps to that operation's bounds and force. If it fails, the task that asked for something else does not."""

    def __init__(self, reconciler: Reconciler, found: Pass, request: Request, key: str, operation: Operation) -> None:
        self._stored = found.snapshot.record.state.operations.get(key)
        policy = dataclasses.replace(policy_of(operation), operations={key: self._stored})
        request = dataclasses.replace(
            request,
            policy=dataclasses.replace(policy, required=required_replicas(found.snapshot, policy)),
            wait_timeout=operation.timeout or 0,
            drain_timeout=operation.terms["drain_timeout"],
        )
        self.key = key
        self._begin = partial(Convergence, reconciler, found, request)
        self._convergence: Convergence | None = None

    def is_running_in(self, record: ClusterRecord) -> bool:
        """A later start under the same key has terms of its own."""
        return phase_of(record, self.key) == RUNNING and record.state.operations[self.key] == self._stored

    def apply(self, kind: ClusterKind) -> Wait | None:
        if not self.is_running_in(kind.record):
            return None
        self._convergence = self._convergence or self._begin()
        try:
            wait = self._convergence.apply(kind)
        except RayOpsError as error:
            if error.patience or error.is_interruption:
                raise
            if self.is_running_in(kind.read_afresh()):
                kind.store(failed(kind.record, str(error), self.key))
                kind.context.warnings.append(f"An earlier run's unfinished change has failed. {error}")
            return None
        # One more pass gives the task the cluster as it is now.
        return wait or (Wait() if kind.store(done(kind.record, self.key)) or kind.is_first(self.key) else None)

"""Goes on with a cluster's rollout, scale or evacuation whose run has died, on the terms that the run stored."""

from __future__ import annotations

from .._engine.context import Context, Wait
from .._engine.operation import Operation
from .._kinds.raycluster.edit.changes import ClusterChange
from .._kinds.raycluster.edit.operation import unfinished
from .._kinds.raycluster.edit.propose import Request
from .._kinds.raycluster.kind import ClusterKind
from .._kinds.raycluster.observe.snapshot import Snapshot
from .._kinds.raycluster.plan.model import HEAL
from .._kinds.raycluster.status.outcome import has_pods_to_remove
from .._kinds.raycluster.steps.inherit import Inherit
from .._kinds.raycluster.steps.reconcile import Reconciler
from .._store.history import outcome_of
from .._store.raycluster import ClusterRecord


class UnfinishedChange:
    def __init__(self, context: Context, name: str) -> None:
        self._context = context
        self._name = name
        self._step: Inherit | None = None

    def forget(self) -> None:
        """Its deadlines count only the time in which the keeper drives."""
        self._step = None

    def go_on(self, kind: ClusterKind, snapshot: Snapshot) -> Wait | None:
        """None if there is nothing that healing does not do."""
        operations = _to_go_on_with(kind.record)
        if not (self._step and self._step.key in operations and self._step.is_running_in(kind.record)):
            self._step = self._begin(snapshot, operations)
        return (self._step.apply(kind) or Wait()) if self._step else None

    def _begin(self, snapshot: Snapshot, operations: dict[str, Operation]) -> Inherit | None:
        # Healing would make a missing Pod from the template that is being replaced.
        if not operations or not (has_pods_to_remove(snapshot) or snapshot.record.state.proven):
            return None
        reconciler = Reconciler(self._context, self._name)
        found = reconciler.look(reconciler.observe(snapshot.record, HEAL), HEAL)
        request = Request(ClusterChange().apply, ends_in_queue=False)
        return Inherit(reconciler, found, request, *next(iter(operations.items())))


def _to_go_on_with(record: ClusterRecord) -> dict[str, Operation]:
    """An earlier rollout would bring a later revision to run, also one that has failed."""
    has_failed = outcome_of(record) == "failed"
    return {key: one for key, one in unfinished(record).items() if not (has_failed and one.rolls)}

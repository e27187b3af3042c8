"""The keeper's passes over a record that owns clusters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._common.objects import Json, owner_in
from .._engine.context import Context, Duty
from .._engine.driver import run_pass
from .._engine.objects.plan import ObjectChange
from .._engine.operation import WHOLE, operations_of
from .._kinds.owner.kind import OwnerKind, Terms
from .._kinds.raycronjob.kind import CronKind
from .._kinds.rayjob.kind import JobKind
from .._kinds.rayservice.kind import ServiceKind
from .._kube.client import Client
from .._kube.lease import LeaseBusy
from .._kube.resources import CONFIG_MAP, POD
from .._store.assignment import Assignment
from .._store.record import Record
from .cache import RayPods
from .metrics import Metrics
from .records import RecordCache
from .upkeep import Upkeep

#: Ray tells nobody when a job or an application changes.
_IDLE_SECONDS, _POLL_SECONDS = 10.0, 3.0
_SILENCE_SECONDS = 30.0
_KINDS: dict[str, Callable[[Context, Any, Terms], OwnerKind[Any]]] = {
    "RayJob": JobKind,
    "RayService": ServiceKind,
    "RayCronJob": CronKind,
}


class OwnerUpkeep(Upkeep):
    #: A RayService's active cluster may need its config while the pending one keeps failing.
    LONGEST_BACKOFF = 5.0

    def __init__(
        self, client: Client, pods: RayPods, records: RecordCache, metrics: Metrics, assignment: Assignment
    ) -> None:
        super().__init__(client, pods, records, metrics)
        #: The informer keeps it current.
        self.assignment = self._assignment_read = assignment
        self.context.plan_assignment = self._plan_assignment
        self._records = records
        self._kind: OwnerKind[Any] | None = None
        self._made_for: object = None
        self._has_rights = False

    def run_pass(self) -> float:
        # Before the record, so that a deletion fails if a task has edited the record since.
        assignment = self._assignment_read = self.assignment
        # The Role follows the assignment, and an account that was made beforehand may have only the rights to heal.
        # Another job's Role may let it begin this one, and not end the assignment.
        may = self.context.client.may
        self._has_rights = self._has_rights or (
            may("update", POD, "proxy") and may("delete", CONFIG_MAP, name=assignment.ref.name)
        )
        record = self._records.by_uid(owner_in(assignment.metadata))
        if not record or record.KIND not in _KINDS or not self._has_rights:
            return 2.0
        kind = self._kind_for(record, assignment)
        before = (self.record or record).status
        try:
            wait = run_pass(kind)
        except LeaseBusy:
            # The task judges its own change.
            kind.failure = None
            raise
        finally:
            self.record = kind.record
            self._report_status(before, kind.record.status)
        due = (wait.seconds if wait else None, kind.later, _IDLE_SECONDS)
        return min(seconds for seconds in due if seconds is not None)

    def _kind_for(self, record: Record, assignment: Assignment) -> OwnerKind[Any]:
        operation = operations_of(record).get(WHOLE)
        timeout = assignment.timeout if not operation or operation.timeout is None else operation.timeout
        terms = Terms(True, timeout, assignment.record, _POLL_SECONDS, _SILENCE_SECONDS)
        purpose = record.intent(), terms
        if not self._kind or self._made_for != purpose:
            self._kind, self._made_for = _KINDS[record.KIND](self.context, record, terms), purpose
        return self._kind

    def _plan_assignment(self, _client: Client, record: Record, duty: Duty | None) -> Sequence[ObjectChange]:
        """The garbage collector removes what the assignment owns."""
        one = self._assignment_read
        if duty or owner_in(one.metadata) != record.uid:
            return ()
        return [ObjectChange("delete", one.ref, {}, {"metadata": one.metadata})]

    def _report_status(self, before: Json, after: Json) -> None:
        was, now = _headline(before), _headline(after)
        if self.record and was and now and was[0] != now[0]:
            is_bad = now[0] in ("NotReady", "Retrying", "Failed")
            self.record_event(
                "Warning" if is_bad else "Normal",
                now[0],
                now[1] or f"{self.record.KIND} {self.record.name} is {now[0]}",
            )


def _headline(status: Json) -> tuple[str, str] | None:
    ready = next((item for item in status.get("conditions", ()) if item["type"] == "Ready"), None)
    if ready:
        return "Ready" if ready["status"] == "True" else "NotReady", ready.get("message", "")
    phase = status.get("jobDeploymentStatus")
    return (phase, status.get("message", "")) if phase else None

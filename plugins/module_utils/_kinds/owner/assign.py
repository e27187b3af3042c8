"""Takes the step that hands a record to the keeper, or takes it back."""

from __future__ import annotations

from collections.abc import Sequence

from ..._common.objects import Ref
from ..._engine.context import Context, Duty
from ..._engine.objects.live import needs_admin, try_object, write_objects
from ..._engine.objects.others import created
from ..._engine.objects.plan import ObjectChange
from ..._engine.proposal import lacks_namespace
from ..._store.assignment import assignment_ref
from ..._store.raycronjob import CronRecord
from ..._store.record import Record
from .steps import OwnerPolicy


class Assigner:
    def __init__(self, context: Context, policy: OwnerPolicy) -> None:
        #: Whether the keeper has the record, with the rights that this takes. None until the step has been taken.
        self.is_assigned: bool | None = None if policy.attended else policy.builds
        self._context = context
        self._duty = Duty(policy.record, policy.timeout)
        self._was_needed: bool | None = None
        self._foreseen: Sequence[ObjectChange] = ()

    def take(self, record: Record, *, is_needed: bool, coming: frozenset[Ref] | None) -> None:
        """In a preview, `coming` are the objects that the edit creates first."""
        is_needed, context = is_needed and record.has_keeper, self._context
        if is_needed == self._was_needed:
            return
        changes, ref = self._plan(record, is_needed=is_needed), assignment_ref(record.KIND, record.name)
        if changes is None and isinstance(record, CronRecord):
            raise needs_admin(context.client, ref._replace(kind="Role"))
        if changes is None:
            context.warnings.append(
                f"The keeper cannot look after {record.KIND} {record.name}, and at most replaces its Pods: that needs "
                f"Role {ref.name}. Run this task once with the namespace's admin role."
            )
        elif coming is not None:
            self._preview(changes, ref, coming)
        elif ref in created(changes):
            write_objects(context.client, changes[:1], context.log)
            write_objects(context.client, self._plan(record, is_needed=True) or (), context.log)
        else:
            write_objects(context.client, changes, context.log)
        self._was_needed, self.is_assigned = is_needed, is_needed and changes is not None

    def _plan(self, record: Record, *, is_needed: bool) -> Sequence[ObjectChange] | None:
        return self._context.plan_assignment(self._context.client, record, self._duty if is_needed else None)

    def _preview(self, changes: Sequence[ObjectChange], assignment: Ref, coming: frozenset[Ref]) -> None:
        client = self._context.client
        for change in changes:
            if change.verb == "create" and not lacks_namespace(client, coming):
                try_object(client, change, coming | created(changes))
        if assignment in created(self._foreseen):
            # The same run takes back what it has yet to make.
            changes = [
                change._replace(verb="delete") if change.verb == "create" else change for change in self._foreseen
            ]
        self._foreseen = changes
        for change in changes:
            self._context.log.add_object(change)

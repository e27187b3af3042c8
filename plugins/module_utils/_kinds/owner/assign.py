"""The steps that hand a record to the keeper, and take it back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..._engine.actions import TEARDOWN, ActionLog
from ..._engine.objects.live import needs_admin, try_object, write_objects
from ..._engine.objects.others import created
from ..._engine.objects.plan import ObjectChange
from ..._engine.proposal import lacks_namespace
from ..._engine.removal import delete_before_its_keeper
from ..._engine.step import Preview, Step
from ..._store.assignment import assignment_ref
from ..._store.records import delete_record
from .kind import OwnerKind

_ASSIGNMENT = "assignment"


@dataclass(frozen=True)
class Assign(Step):
    """Asks the keeper, if the record has it, to look after the record, or tells it that nothing is left to do."""

    is_needed: bool
    #: Whether nothing can come of the record without the keeper.
    is_required: bool = False

    def describe(self, kind: OwnerKind[Any], preview: Preview) -> None:
        changes, log = self._changes(kind), kind.context.log
        self._note(kind, changes)
        if not self.is_needed and _ASSIGNMENT in preview.removals:
            log.extend(preview.removals.pop(_ASSIGNMENT))
            return
        for change in changes or ():
            if change.verb == "create" and not lacks_namespace(kind.client, preview.coming):
                try_object(kind.client, change, preview.coming | created(changes or ()))
            log.add_object(change)
        if changes and _is_new(kind, changes):
            preview.removals[_ASSIGNMENT] = undoing(changes)

    def apply(self, kind: OwnerKind[Any]) -> None:
        changes, log = self._changes(kind), kind.context.log
        if changes and not self._is_needed(kind):
            kind.lock()
            # The keeper's right to the Lease goes with the assignment.
            kind.context.locks.release()
            write_objects(kind.client, changes, log)
        elif changes and _is_new(kind, changes):
            write_objects(kind.client, changes[:1], log)
            write_objects(kind.client, kind.plan_assignment(is_needed=True) or (), log)
        else:
            write_objects(kind.client, changes or (), log)
        self._note(kind, changes)

    def _is_needed(self, kind: OwnerKind[Any]) -> bool:
        return bool(self.is_needed and kind.record.has_keeper)

    def _changes(self, kind: OwnerKind[Any]) -> Sequence[ObjectChange] | None:
        """None if the keeper cannot be asked."""
        record, is_needed = kind.record, self._is_needed(kind)
        changes = () if is_needed == kind.needs_keeper else kind.plan_assignment(is_needed=is_needed)
        ref = assignment_ref(record.KIND, record.name)
        if changes is None and self.is_required:
            raise needs_admin(kind.client, ref._replace(kind="Role"))
        if changes is None:
            kind.context.warnings.append(
                f"The keeper cannot look after {record.KIND} {record.name}, and at most replaces its Pods: that needs "
                f"Role {ref.name}. Run this task once with the namespace's admin role."
            )
        return changes

    def _note(self, kind: OwnerKind[Any], changes: Sequence[ObjectChange] | None) -> None:
        if (is_needed := self._is_needed(kind)) != kind.needs_keeper:
            kind.needs_keeper, kind.is_assigned = is_needed, is_needed and changes is not None


class DeleteRecord(Step):
    def describe(self, kind: OwnerKind[Any], preview: Preview) -> None:
        Assign(is_needed=False).describe(kind, preview)
        if kind.record.uid:
            delete_record(kind.client.dry_run(), kind.record)
        kind.context.log.add("delete", kind.record.ref.kind, TEARDOWN, kind.record.ref.name)

    def apply(self, kind: OwnerKind[Any]) -> None:
        record, log, writer = kind.record, kind.context.log, kind.lock()
        changes = kind.plan_assignment(is_needed=False) or ()
        delete_before_its_keeper(writer, record, changes, log)
        kind.is_deleted, kind.is_assigned = True, False


def undoing(changes: Sequence[ObjectChange]) -> ActionLog:
    """What it takes to give the keeper's objects back in the run that makes them."""
    log = ActionLog()
    for change in changes:
        log.add_object(change._replace(verb="delete") if change.verb == "create" else change)
    return log


def _is_new(kind: OwnerKind[Any], changes: Sequence[ObjectChange]) -> bool:
    return assignment_ref(kind.record.KIND, kind.record.name) in created(changes)

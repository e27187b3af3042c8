"""A task's edit of a record, of any kind: shown first, and then stored together with the file's other documents."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from .._common.objects import MANAGER, Ref
from .._kube.client import Client
from .._kube.errors import Conflict
from .._kube.events import record_event
from .._store.history import shelve
from .._store.record import AnyRecord
from .._store.records import write_record
from .actions import CHANGED, MISSING, ActionLog
from .live import write_objects
from .objects import ObjectChange
from .others import created


@dataclass(frozen=True)
class RecordEdit(Generic[AnyRecord]):
    live: AnyRecord | None
    target: AnyRecord
    others: Sequence[ObjectChange] = ()

    @property
    def differs(self) -> bool:
        """In more than the status."""
        live, target = self.live, self.target
        if not live or live.needs_mending or live.metadata != target.metadata:
            return True
        return target.asked_for() != live.asked_for()

    def written(self, client: Client) -> frozenset[Ref]:
        """The other documents that it writes in the record's namespace."""
        return frozenset(change.ref for change in self.others if change.namespace == client.namespace)

    def preview(self, client: Client, log: ActionLog, *, check_mode: bool) -> None:
        # A real run is about to ask the server anyway.
        if check_mode and self.differs and not lacks_namespace(client, created(self.others)):
            write_record(client.dry_run(), self.target)
        self._log_record(log)
        for change in self.others:
            log.add_object(change)

    def store(self, client: Client, log: ActionLog, last_check: Callable[[], AnyRecord] | None = None) -> AnyRecord:
        """`last_check` runs once the other documents exist, and returns the record as it is to be stored."""
        # Before the record, whose write makes the keeper create Pods that may read them.
        write_objects(client, self.others, log)
        target = last_check() if last_check else self.target
        is_revised = bool(self.live and target.state.revision != self.live.state.revision)
        if self.live and is_revised:
            shelve(client, self.live)
        try:
            stored = target if target == self.live and not self.differs else write_record(client, target)
        except Conflict as error:
            if error.repeated:
                # The write may have gone through, and then the next attempt finds nothing to report.
                self._log_record(log)
            raise
        self._log_record(log)
        if is_revised:
            entry = stored.state.revision
            message = f"Revision {entry['revision']}, by {entry['user'] or 'an unknown user'}. {entry['cause']}"
            record_event(client, stored.owner_reference(), MANAGER, "Normal", "Revised", message.strip())
        return stored

    def _log_record(self, log: ActionLog) -> None:
        if self.differs:
            verb, reason = ("update", CHANGED) if self.live else ("create", MISSING)
            log.add(verb, self.target.ref.kind, reason, self.target.ref.name)


def lacks_namespace(client: Client, coming: frozenset[Ref]) -> bool:
    """Nothing can be tried in a namespace that does not exist yet."""
    return Ref("v1", "Namespace", client.namespace) in coming

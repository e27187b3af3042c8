"""A task's edit of a record, of any kind: shown first, and then stored together with the file's other documents."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from .._common.objects import Ref
from .._kube.client import Client
from .._kube.errors import Conflict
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
        return (target.document, target.state) != (live.document, live.state)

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

    def store(self, client: Client, log: ActionLog, last_check: Callable[[], object] = lambda: None) -> AnyRecord:
        # Before the record, whose write makes the keeper create Pods that may read them.
        write_objects(client, self.others, log)
        last_check()
        try:
            is_same = self.target == self.live and not self.differs
            stored = self.target if is_same else write_record(client, self.target)
        except Conflict as error:
            if error.repeated:
                # The write may have gone through, and then the next attempt finds nothing to report.
                self._log_record(log)
            raise
        self._log_record(log)
        return stored

    def _log_record(self, log: ActionLog) -> None:
        if self.differs:
            verb, reason = ("update", CHANGED) if self.live else ("create", MISSING)
            log.add(verb, self.target.ref.kind, reason, self.target.ref.name)


def lacks_namespace(client: Client, coming: frozenset[Ref]) -> bool:
    """Nothing can be tried in a namespace that does not exist yet."""
    return Ref("v1", "Namespace", client.namespace) in coming

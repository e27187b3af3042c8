"""A Proposal: the record that an edit would store, and the file's other documents. It is shown before it is stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from .._common.objects import MANAGER, Ref
from .._kube.client import Client
from .._kube.errors import Conflict
from .._kube.events import record_event
from .._store.history import is_revised, shelve, with_history
from .._store.keeper_access import obstacle_to_withholding, report_exposure
from .._store.placeholders import has_credentials, without_lost_state
from .._store.rayjob import JobRecord
from .._store.record import AnyRecord
from .._store.records import withhold_in_children, write_record
from .._store.withheld import is_withholding, require_whole, withholding
from .actions import CHANGED, MISSING, ActionLog
from .objects.live import write_objects
from .objects.others import created
from .objects.plan import ObjectChange


@dataclass(frozen=True)
class Proposal(Generic[AnyRecord]):
    live: AnyRecord | None
    target: AnyRecord
    others: Sequence[ObjectChange] = ()
    #: Whether the run goes on to bring the record's keeper, and its Role, up to date.
    renews_keeper: bool = True

    @property
    def is_an_edit(self) -> bool:
        return self._differs(self.target)

    def written(self, client: Client) -> frozenset[Ref]:
        """The other documents that it writes in the record's namespace."""
        return frozenset(change.ref for change in self.others if change.namespace == client.namespace)

    def preview(self, client: Client, log: ActionLog, *, check_mode: bool) -> None:
        target = self._to_store(client, self.target)
        # A real run is about to ask the server anyway, but for the right to a Secret only after other writes.
        asks = check_mode or (self.others and has_credentials(target))
        if asks and self._differs(target) and not lacks_namespace(client, created(self.others)):
            write_record(client.dry_run(), target)
        self._log_record(log, target)
        for change in self.others:
            log.add_object(change)

    def store(self, client: Client, log: ActionLog, last_check: Callable[[], AnyRecord] | None = None) -> AnyRecord:
        """`last_check` runs once the other documents exist, and returns the record as it is to be stored."""
        # Before the record, whose write makes the keeper create Pods that may read them.
        write_objects(client, self.others, log)
        target = self._to_store(client, last_check() if last_check else self.target)
        if self.live and not target.deleting:
            shelve(client, self.live, target)
        if self.live and is_withholding(target) and not is_withholding(self.live):
            withhold_in_children(client, self.live)
        try:
            stored = target if target == self.live and not self._differs(target) else write_record(client, target)
        except Conflict as error:
            if error.repeated:
                # The write may have gone through, and then the next attempt finds nothing to report.
                self._log_record(log, target)
            raise
        self._log_record(log, target)
        if self.live and is_revised(self.live, target):
            entry = stored.state.revision
            message = f"Revision {entry['revision']}, by {entry['user'] or 'an unknown user'}. {entry['cause']}"
            record_event(client, stored.owner_reference(), MANAGER, "Normal", "Revised", message.strip())
        return stored

    def _to_store(self, client: Client, target: AnyRecord) -> AnyRecord:
        """Also moves what an earlier release has left where `view` can read it."""
        live = self.live
        if target.deleting:
            return target
        if live and live.KIND == JobRecord.KIND:
            # Without its identity, the job would pass for another one, and run again.
            require_whole(live)
        target = with_history(client, live, without_lost_state(target)) if live else target
        require_whole(target)
        if is_withholding(target) or not has_credentials(target):
            return target
        obstacle = obstacle_to_withholding(client, target, renews_keeper=self.renews_keeper)
        if obstacle:
            report_exposure(client, live, target, obstacle)
        return target if obstacle else withholding(target)

    def _differs(self, target: AnyRecord) -> bool:
        """In more than the status."""
        live = self.live
        if not live or live.needs_mending or live.metadata != target.metadata:
            return True
        return target.asked_for() != live.asked_for()

    def _log_record(self, log: ActionLog, target: AnyRecord) -> None:
        if self._differs(target):
            verb, reason = ("update", CHANGED) if self.live else ("create", MISSING)
            log.add(verb, self.target.ref.kind, reason, self.target.ref.name)


def lacks_namespace(client: Client, coming: frozenset[Ref]) -> bool:
    """Nothing can be tried in a namespace that does not exist yet."""
    return Ref("v1", "Namespace", client.namespace) in coming

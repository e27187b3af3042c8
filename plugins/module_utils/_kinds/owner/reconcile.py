"""One pass over a record that owns clusters: observe, plan, and take the steps until one has to wait."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Generic, cast

from ..._common.errors import RayOpsError
from ..._common.objects import MANAGER, Json, Ref
from ..._engine.actions import TEARDOWN, ActionLog
from ..._engine.context import Context, Superseded, Wait, read_again
from ..._engine.diff import describe_edit
from ..._engine.objects.live import read_objects, try_object, write_object
from ..._engine.objects.others import created, refuse_taken_names
from ..._engine.objects.plan import plan_objects, with_owners, with_owners_mended
from ..._engine.proposal import RecordEdit, lacks_namespace
from ..._store.record import AnyRecord
from ..._store.records import delete_record, write_record
from ..._store.withheld import require_whole
from ..raycluster.kueue.finalizers import release_before_collection
from . import steps
from .assign import Assigner
from .clusters import Clusters, ClustersPreview
from .steps import OwnerPolicy, Step

#: How long the keeper leaves a step to a task that may be waiting to take it.
TASKS_TURN = 10.0


class OwnerReconciler(Generic[AnyRecord]):
    """Each kind adds `plan`, and the steps of its own to `take`."""

    def __init__(self, context: Context, record: AnyRecord, policy: OwnerPolicy) -> None:
        self.context = context
        self.client = context.client
        #: As last read or stored.
        self.record = record
        self.policy = policy
        self.is_deleted = False
        self.previews = False
        self.assigner = Assigner(context, policy)
        self.clusters = Clusters(context, policy, lambda: self.record, self.assigner)
        #: The objects that its steps have asked for, but for its clusters' own.
        self.generated = {record.ref}
        self.coming: frozenset[Ref] = frozenset()
        #: In a preview, the objects that earlier steps would have made.
        self._foreseen: dict[Ref, Json] = {}
        self._foreseen_gone: set[Ref] = set()
        self._due_since: dict[str, float] = {}
        #: When each thing that is waited for began.
        self._since: dict[str, float] = {}

    def plan(self) -> Iterator[Step]:
        """Observes, and hands what it sees to the kind's pure planner."""
        raise NotImplementedError

    def run_pass(self) -> Wait | None:
        """None once there is nothing left to do, or to wait for."""
        try:
            record = read_again(self.client, self.record)
        except Superseded:
            if self.record.deleting:
                return None
            raise
        wait = self.reconcile(record)
        if wait and wait.queued and not self.policy.wait:
            who = "The keeper" if self.assigner.is_assigned else "Only the next run of this task"
            self.context.notes.append(
                f"{record.KIND} {record.name} is queued. {wait.queued.rstrip('.')}. {who} starts it once admitted."
            )
            return None
        if wait and wait.queued:
            self.context.queue_clock.check(f"{record.KIND} {record.name}", wait.queued)
        return wait

    def reconcile(self, record: AnyRecord) -> Wait | None:
        """A pass, for a caller that has just read the record."""
        if not record.deleting:
            require_whole(record)
        self.record = record
        return next(filter(None, map(self.take, self.plan())), None)

    def preview(self, coming: frozenset[Ref]) -> None:
        """Has the server check every step, and logs it. `coming` are the objects that the edit creates first."""
        self.previews, self.coming = True, coming
        self.clusters = ClustersPreview(self.context, self.policy, lambda: self.record, self.assigner, coming)
        for step in self.plan():
            self.take(step)

    def take(self, step: Step) -> Wait | None:
        if isinstance(step, steps.Await):
            return Wait(step.seconds, step.line)
        if isinstance(step, steps.GiveWay):
            return self._give_way(step)
        if isinstance(step, steps.DeployCluster):
            return self.clusters.deploy(step.document, step.settings)
        if isinstance(step, steps.SuspendWorkers):
            return self.clusters.suspend_workers(step.name)
        if isinstance(step, steps.RemoveCluster):
            return self.clusters.remove(step.name)
        if isinstance(step, steps.Fail):
            raise step.error
        if isinstance(step, steps.Store):
            self.store(cast(AnyRecord, step.record))
        elif isinstance(step, steps.HealCluster):
            self.clusters.heal(step.cluster)
        elif isinstance(step, steps.SyncObjects):
            self._sync_objects(step)
        elif isinstance(step, steps.Assign):
            self.assigner.take(self.record, is_needed=step.is_needed, coming=self.coming if self.previews else None)
        elif isinstance(step, steps.ReleasePods):
            release_before_collection(self.client, self.context.pods(step.name))
        elif isinstance(step, steps.DeleteRecord):
            delete_record(self.client.dry_run() if self.previews else self.client, step.record)
            self.context.log.add("delete", step.record.ref.kind, TEARDOWN, step.record.ref.name)
            self.is_deleted = step.record.KIND == self.record.KIND
        else:
            self.context.notes.append(cast(steps.Note, step).text)
        return None

    def store(self, record: AnyRecord) -> None:
        """Raises Conflict if somebody else has written it since this pass read it."""
        record = dataclasses.replace(record, metadata=self.record.metadata)
        self.record = record if self.previews or record == self.record else write_record(self.client, record)

    def _lasted(self, what: str) -> float:
        return time.monotonic() - self._since.setdefault(what, time.monotonic())

    def _give_way(self, step: steps.GiveWay) -> Wait | None:
        now = self.client.now()
        left = (self._due_since.setdefault(step.key, now) if step.since is None else step.since) + TASKS_TURN - now
        return Wait(min(left, 3.0)) if left > 0 and self.policy.gives_way else None

    def _sync_objects(self, step: steps.SyncObjects) -> None:
        record, wanted = self.record, list(map(Ref.of, step.desired))
        self.generated.update(wanted)
        live = read_objects(self.client, [*wanted, *(ref for ref in step.earlier if ref not in self._foreseen_gone)])
        ours = {ref: obj for ref, obj in live.items() if record.owns(obj["metadata"])}
        for ref in wanted:
            if ref in live and ref not in ours:
                raise RayOpsError(
                    f"{record.KIND} {record.name} clashes with {ref.kind} {ref.name}, which it does not own. {MANAGER} "
                    "changes only what it made: remove that, or choose another name."
                )
        foreseen = {ref: self._foreseen[ref] for ref in (*wanted, *step.earlier) if ref in self._foreseen}
        owners, changes = record.owner_references(), plan_objects(step.desired, {**foreseen, **ours})
        for change in with_owners_mended(changes, ours, dict.fromkeys(ours.keys() & set(wanted), True), owners):
            sent = change._replace(body=with_owners(change.body, owners)) if change.verb != "update" else change
            if not self.previews:
                write_object(self.client, sent)
            elif change.ref not in self._foreseen and not lacks_namespace(self.client, self.coming):
                try_object(self.client, sent, self.coming)
            if self.previews and change.verb == "create":
                self._foreseen[change.ref] = change.body
            elif self.previews and change.verb == "delete":
                self._foreseen_gone.add(change.ref)
                self._foreseen.pop(change.ref, None)
            self.context.log.add_object(change)


def begin(
    context: Context,
    edit: RecordEdit[AnyRecord],
    reconciler: Callable[[Context, AnyRecord], OwnerReconciler[AnyRecord]],
    *,
    check_mode: bool,
) -> AnyRecord:
    """Previews the whole way, which makes every check, and only then stores the edit."""
    client, target = context.client, edit.target
    foreseen = dataclasses.replace(context, log=ActionLog(), notes=[], say=lambda _line: None)
    if not target.deleting:
        edit.preview(client, foreseen.log, check_mode=check_mode)
    previewer = reconciler(foreseen, target)
    previewer.preview(created(edit.others))
    refuse_taken_names(previewer.generated, edit.written(client))
    context.diff = describe_edit(edit, client.namespace, foreseen.log.to_json())
    if check_mode:
        context.log.extend(foreseen.log)
        context.notes += foreseen.notes
        return target
    # The mark of a teardown is no action of its own.
    return edit.store(client, ActionLog() if target.deleting else context.log)

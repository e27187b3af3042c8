"""An owner's clusters: it writes their records, and their own passes do the rest."""

from __future__ import annotations

import copy
import dataclasses
import time
from collections.abc import Callable
from functools import partial

from ..._common.errors import RayOpsError
from ..._common.objects import Json, Ref
from ..._common.words import start_of
from ..._engine.actions import CHANGED, TEARDOWN, ActionLog
from ..._engine.context import Context, Wait, read_again
from ..._store.raycluster import ClusterRecord
from ..._store.record import Record
from ..._store.records import read_record, write_record
from ..raycluster.edit.changes import ClusterChange
from ..raycluster.edit.propose import Begun, Request
from ..raycluster.plan.desired import RETAIN, is_marked
from ..raycluster.plan.model import HEAL, SUSPENDED
from ..raycluster.steps.converge import Convergence
from ..raycluster.steps.idle import resumed
from ..raycluster.steps.one_pass import Reconciler
from ..raycluster.steps.teardown import Teardown
from .assign import Assigner
from .steps import OwnerPolicy

_HEAL_EVERY = 15.0


class Clusters:
    is_preview = False

    def __init__(self, context: Context, policy: OwnerPolicy, owner: Callable[[], Record], assigner: Assigner) -> None:
        # A copy, so that a cluster's diff does not replace its owner's.
        self._context = dataclasses.replace(context, notes=[])
        self._policy = policy
        self._owner = owner
        self._assigner = assigner
        self._deploys: dict[str, Convergence] = {}
        self._resizes: dict[str, Convergence] = {}
        self._teardowns: dict[str, Teardown] = {}
        self._healed = time.monotonic()

    @property
    def are_awaited(self) -> bool:
        return bool(self._deploys or self._teardowns)

    def deploy(self, document: Json, settings: Json) -> Wait | None:
        name = document["metadata"]["name"]
        if name not in self._deploys:
            self._deploys[name] = Convergence(self._context, name, self._request(document, settings))
        outcome = self._deploys[name].run_pass()
        return outcome if isinstance(outcome, Wait) else None

    def resize(self, document: Json, settings: Json) -> Wait | None:
        """The owner goes on without the new workers, so only a drain is waited for."""
        name = document["metadata"]["name"]
        if name not in self._resizes:
            request = dataclasses.replace(self._request(document, settings), wait=False)
            self._resizes[name] = Convergence(self._context, name, request)
        outcome = self._resizes[name].run_pass()
        return outcome if isinstance(outcome, Wait) else None

    def suspend_workers(self, name: str) -> Wait | None:
        cluster = self._own(name)
        if not cluster:
            return None
        document = copy.deepcopy(cluster.document)
        for group in document["spec"].get("workerGroupSpecs", ()):
            group["suspend"] = True
        if self._policy.attended:
            return self.deploy(document, cluster.state.settings)
        # The keeper's passes over the cluster delete the Pods.
        if document != cluster.document:
            write_record(self._context.client, cluster.with_document(document))
        return None

    def resume(self, cluster: ClusterRecord) -> None:
        """It need not be the owner's. Only the keeper suspends an idle cluster, and it goes on healing this one."""
        if self._policy.attended:
            request = Request(ClusterChange(state="present").apply, HEAL, wait=False, check_mode=self.is_preview)
            Convergence(self._context, cluster.name, request).run_pass()
        else:
            write_record(self._context.client, resumed(cluster))
            self._context.log.add("update", cluster.ref.kind, CHANGED, cluster.ref.name)

    def finish(self, name: str) -> None:
        """The next deploy of this cluster begins anew."""
        self._deploys.pop(name, None)

    def remove(self, name: str) -> Wait | None:
        self.finish(name)
        if name not in self._teardowns:
            cluster = self._own(name)
            if not cluster:
                return None
            self._teardowns[name] = Teardown(self._context, cluster, self._policy.timeout)
        wait = self._teardowns[name].run_pass()
        if not wait:
            del self._teardowns[name]
        return wait

    def heal(self, cluster: ClusterRecord) -> None:
        """A job may run for days, and without the keeper nobody else replaces its cluster's lost Pods."""
        if cluster.has_keeper or cluster.deleting or time.monotonic() - self._healed < _HEAL_EVERY:
            return
        self._healed = time.monotonic()
        reconciler = Reconciler(self._context, cluster.name, partial(read_again, self._context.client, cluster))
        try:
            reconciler.run_pass(reconciler.observe(cluster, HEAL), HEAL)
        except RayOpsError as error:
            if not error.patience:
                self._context.say(f"{self._owner().name}: cannot repair its cluster: {start_of(str(error), 300)}")

    def _own(self, name: str) -> ClusterRecord | None:
        cluster = read_record(self._context.client, ClusterRecord, name)
        return cluster if cluster and self._owner().owns(cluster.metadata) else None

    def _request(self, document: Json, settings: Json) -> Request:
        owner, is_assigned = self._owner(), self._assigner.is_assigned
        keeper = {**owner.state.keeper, **({} if is_assigned is None else {"with_owner": is_assigned or None})}
        keeps_its_holder = not self._policy.attended and self._own(document["metadata"]["name"])
        return Request(
            ClusterChange(document, settings, "present", keeper=keeper).apply,
            wait_timeout=self._policy.timeout,
            ends_in_queue=False,
            record="auto" if keeps_its_holder else self._policy.record,
            owner=owner.owner_reference() if owner.uid else None,
        )


class ClustersPreview(Clusters):
    """Makes every check, and logs what the clusters' passes will do."""

    is_preview = True

    def __init__(
        self,
        context: Context,
        policy: OwnerPolicy,
        owner: Callable[[], Record],
        assigner: Assigner,
        coming: frozenset[Ref],
    ) -> None:
        super().__init__(context, dataclasses.replace(policy, attended=True), owner, assigner)
        self._coming = coming
        self._foreseen: dict[str, Begun] = {}
        self._frees_quota = False

    def deploy(self, document: Json, settings: Json) -> None:
        name = document["metadata"]["name"]
        request = dataclasses.replace(self._request(document, settings), check_mode=True, coming=self._coming)
        # The run removes the old cluster first, and then makes the check again.
        request = dataclasses.replace(request, checks_quota=not self._frees_quota)
        self._foreseen[name] = Convergence(self._context, name, request).begin()

    def resize(self, document: Json, settings: Json) -> None:
        self.deploy(document, settings)

    def suspend_workers(self, name: str) -> None:
        if name not in self._foreseen:
            super().suspend_workers(name)
            return
        forecast, log = self._foreseen[name].forecast, self._context.log
        if forecast.spec.groups:
            log.add("update", forecast.snapshot.record.ref.kind, CHANGED, forecast.snapshot.record.ref.name)
        for group, _ in forecast.plan.create:
            if not group.is_head:
                log.add("delete", "Pod", SUSPENDED, group=group.name, count=group.hosts)

    def remove(self, name: str) -> None:
        cluster, log = self._own(name), self._context.log
        if cluster:
            Teardown(self._context, cluster, self._policy.timeout).preview(log)
            self._frees_quota = True
        if name in self._foreseen:
            _log_undoing(self._foreseen.pop(name), log)

    def heal(self, cluster: ClusterRecord) -> None:
        """Nobody can tell which Pods will be lost."""


def _log_undoing(begun: Begun, log: ActionLog) -> None:
    """The teardown of what a deploy is yet to make."""
    plan, record = begun.forecast.plan, begun.forecast.snapshot.record
    for group, _ in plan.create:
        log.add("delete", "Pod", TEARDOWN, group=group.name, count=group.hosts)
    for change in plan.objects:
        if change.verb == "create" and not is_marked(change.body, RETAIN):
            log.add("delete", change.ref.kind, TEARDOWN, change.ref.name)
    for change in begun.keeper:
        log.add_object(change._replace(verb="delete") if change.verb == "create" else change)
    if not record.uid:
        log.add("delete", record.ref.kind, TEARDOWN, record.ref.name)

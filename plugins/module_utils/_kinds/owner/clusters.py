"""The steps by which an owner writes its clusters' records. The driver runs their passes."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from ..._common.objects import Json, owner_in
from ..._engine.actions import CHANGED, TEARDOWN, ActionLog
from ..._engine.context import Context, Wait
from ..._engine.step import Preview, Step
from ..._kube.errors import Conflict
from ..._store.held import read_meter
from ..._store.raycluster import ClusterRecord
from ..._store.record import Record
from ..._store.records import read_record, write_record
from ..raycluster.begin import Beginning
from ..raycluster.edit.changes import ClusterChange
from ..raycluster.edit.propose import ClusterProposal, Request
from ..raycluster.kind import ClusterKind, DepartingCluster
from ..raycluster.plan.desired import RETAIN, is_marked
from ..raycluster.plan.model import HEAL, SUSPENDED
from ..raycluster.steps.heal import Heal
from ..raycluster.steps.idle import resumed
from ..raycluster.steps.teardown import TearDown
from .assign import undoing
from .family import with_legacy
from .kind import OwnerKind
from .paths import nested_at


@dataclass(frozen=True)
class WriteCluster(Step):
    """Stores the cluster's record, and leaves the rest to the keeper's passes over it."""

    document: Json
    settings: Json

    @property
    def name(self) -> str:
        return str(self.document["metadata"]["name"])

    def describe(self, kind: OwnerKind[Any], preview: Preview) -> None:
        # Where the run removes another cluster first, it makes the check of the quota then.
        request = dataclasses.replace(
            self._request(kind), check_mode=True, coming=preview.coming, checks_quota=not preview.frees_quota
        )
        with nested_at(kind.CLUSTER_PATH, kind.context.warnings):
            proposal = Beginning(_aside(kind), self.name, request).preview()
        preview.removals[self.name] = _teardown_of(proposal)
        preview.removals[f"workers of {self.name}"] = _suspension_of(proposal)

    def apply(self, kind: OwnerKind[Any]) -> Wait | None:
        self._write(kind)
        return None

    def _write(self, kind: OwnerKind[Any]) -> ClusterKind:
        with nested_at(kind.CLUSTER_PATH, kind.context.warnings):
            return Beginning(_aside(kind), self.name, self._request(kind)).store(kind.lock)

    def _request(self, kind: OwnerKind[Any]) -> Request:
        owner, terms = kind.record, kind.terms
        # What is stored for the keeper is about new clusters only.
        keeps_its_holder = not kind.context.rights.converges and kind.own_cluster(self.name)
        return Request(
            ClusterChange(self.document, self.settings, "present", keeper=kind.keeper_options()).apply,
            wait_timeout=terms.timeout,
            ends_in_queue=False,
            record="auto" if keeps_its_holder else terms.record,
            owner=owner.owner_reference() if owner.uid else None,
        )


class DeployCluster(WriteCluster):
    """Also waits until the cluster is what its record asks for. A Pod that is lost later on is replaced."""

    def apply(self, kind: OwnerKind[Any]) -> Wait | None:
        return kind.child(f"{type(self).__name__} {self.name}", lambda: self._write(kind)).outcome()


class ResizeCluster(DeployCluster):
    """The owner goes on without the new workers, so only a drain is waited for."""

    def _request(self, kind: OwnerKind[Any]) -> Request:
        return dataclasses.replace(super()._request(kind), wait=False)


class _Suspension(DeployCluster):
    """A child of its own, since the one that built the cluster may still be there."""


@dataclass(frozen=True)
class SuspendWorkers(Step):
    name: str

    def describe(self, kind: OwnerKind[Any], preview: Preview) -> None:
        if f"workers of {self.name}" in preview.removals:
            kind.context.log.extend(preview.removals[f"workers of {self.name}"])
        else:
            self._edit(kind).describe(kind, preview)

    def apply(self, kind: OwnerKind[Any]) -> Wait | None:
        return self._edit(kind).apply(kind)

    def _edit(self, kind: OwnerKind[Any]) -> Step:
        cluster = kind.own_cluster(self.name)
        if not cluster:
            return Step()
        document = copy.deepcopy(cluster.document)
        for group in document["spec"].get("workerGroupSpecs", ()):
            group["suspend"] = True
        return (_Suspension if kind.context.rights.converges else WriteCluster)(document, cluster.state.settings)


@dataclass(frozen=True)
class ResumeCluster(Step):
    """For a selected cluster that was suspended for being idle. Only one that has the keeper ever is."""

    cluster: ClusterRecord

    def describe(self, kind: OwnerKind[Any], preview: Preview) -> None:
        self._beginning(kind, check_mode=True).preview()

    def apply(self, kind: OwnerKind[Any]) -> None:
        # A pass that is still deleting the Pods would take the head away from under the job.
        kind.lock()
        kind.context.locks.take(self.cluster)
        kind.context.pods(self.cluster.name).refresh()
        if kind.context.rights.converges:
            kind.child("resume", lambda: self._beginning(kind, check_mode=False).store(kind.lock))
        else:
            write_record(kind.lock(), resumed(self.cluster))
            kind.context.log.add("update", self.cluster.ref.kind, CHANGED, self.cluster.ref.name)

    def _beginning(self, kind: OwnerKind[Any], *, check_mode: bool) -> Beginning:
        request = Request(ClusterChange(state="present").apply, HEAL, wait=False, check_mode=check_mode)
        return Beginning(_aside(kind), self.cluster.name, request)


@dataclass(frozen=True)
class HealCluster(Step):
    """For one that has no keeper, or a default one that no run has seen start."""

    cluster: ClusterRecord

    def apply(self, kind: OwnerKind[Any]) -> None:
        context, cluster = kind.context, self.cluster
        kind.child(f"heal {cluster.uid}", lambda: ClusterKind(context, cluster, [Heal(context, cluster.name)]))


@dataclass(frozen=True)
class RemoveCluster(Step):
    """Does nothing to a cluster that the record does not own."""

    name: str

    def describe(self, kind: OwnerKind[Any], preview: Preview) -> None:
        if cluster := kind.own_cluster(self.name):
            TearDown(_aside(kind), cluster, kind.terms.timeout).describe(kind, preview)
            preview.frees_quota = True
        kind.context.log.extend(preview.removals.pop(self.name, ActionLog()))

    def apply(self, kind: OwnerKind[Any]) -> Wait | None:
        key, cluster = f"remove {self.name}", kind.own_cluster(self.name)
        if cluster and key not in kind.children and kind.store(self._with_its_legacy(kind, cluster)):
            return Wait()
        return kind.child(key, lambda: self._mark(kind, cluster)).outcome() if cluster else None

    def _with_its_legacy(self, kind: OwnerKind[Any], cluster: ClusterRecord) -> Record:
        """The owner keeps the cluster's incidents and hours, unless nobody will be left to ask for them."""
        owner: Record = kind.record
        is_kept = any(entry["uid"] == cluster.uid for entry in owner.state.former)
        if (
            is_kept
            or (owner.deleting and not owner_in(owner.metadata))
            or not (cluster.state.meter or cluster.state.incidents)
        ):
            return owner
        held = read_meter(cluster.state.meter, kind.context.pods(cluster.name).pods.values(), kind.client.now())
        return with_legacy(owner, cluster, held)

    def _mark(self, kind: OwnerKind[Any], cluster: ClusterRecord) -> DepartingCluster:
        if not cluster.deleting:
            writer, owner = kind.lock(), kind.record
            # An edit takes no Lease, and may have found a use for the cluster.
            now = read_record(kind.client, type(owner), owner.name)
            if not now or now.metadata != owner.metadata:
                raise Conflict(f"remove RayCluster {self.name}", 409, "Conflict", f"its {owner.KIND} has changed")
            cluster = write_record(writer, cluster.with_state(deleting=True))
        context = _aside(kind)
        return DepartingCluster(context, cluster, [TearDown(context, cluster, kind.terms.timeout)])


def remove_strays(kind: OwnerKind[Any], named: Collection[str]) -> Iterator[Step]:
    """A driver that was held up may have made a cluster that is no longer needed."""
    return map(RemoveCluster, sorted(kind.context.records.cluster_names(kind.record) - set(named)))


def _aside(kind: OwnerKind[Any]) -> Context:
    """So that a cluster's diff and notes do not replace its owner's, nor its edit count as another."""
    return dataclasses.replace(kind.context, notes=[], plan=kind.context.plan.aside())


def _teardown_of(proposal: ClusterProposal) -> ActionLog:
    """Of what the proposal makes."""
    plan, record, log = proposal.forecast.plan, proposal.edit.target, undoing(proposal.keeper)
    for group, _ in plan.create:
        log.add("delete", "Pod", TEARDOWN, group=group.name, count=group.hosts)
    for change in plan.objects:
        if change.verb == "create" and not is_marked(change.body, RETAIN):
            log.add("delete", change.ref.kind, TEARDOWN, change.ref.name)
    if not record.uid:
        log.add("delete", record.ref.kind, TEARDOWN, record.ref.name)
    return log


def _suspension_of(proposal: ClusterProposal) -> ActionLog:
    """Of the workers that the proposal makes."""
    record, log = proposal.edit.target, ActionLog()
    if record.spec.groups:
        log.add("update", record.ref.kind, CHANGED, record.ref.name)
    for group, _ in proposal.forecast.plan.create:
        if not group.is_head:
            log.add("delete", "Pod", SUSPENDED, group=group.name, count=group.hosts)
    return log

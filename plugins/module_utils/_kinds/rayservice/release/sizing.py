"""The steps that change a running cluster's workers and nothing else, whichever revision it was built from."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...._common.errors import RayOpsError
from ...._common.objects import Json
from ...._engine.actions import CHANGED, MISSING, TEARDOWN, ActionLog
from ...._engine.context import Wait
from ...._engine.step import Preview, Step
from ...._kube.errors import ApiError
from ...._manifest.raycluster.model import ClusterSpec
from ...._ray.pods import PodIndex
from ...._store.raycluster import ClusterRecord
from ...._store.record import IN_CONFIG_MAP
from ...._store.trial import Sizes
from ...raycluster.begin import Beginning
from ...raycluster.edit.changes import ClusterChange, Edit, GroupChange, require
from ...raycluster.edit.preflight import QuotaExceeded
from ...raycluster.edit.propose import Request
from ...raycluster.plan.model import HEAL, SURPLUS, Policy

if TYPE_CHECKING:
    from ..kind import ServiceKind


@dataclass(frozen=True)
class SizeCluster(Step):
    """Waits for the drains, and until the Pods that go have freed their quota. New ones only have to be made."""

    spec: ClusterSpec
    before: Sizes
    sizes: Sizes
    #: For a cluster that is about to go anyway.
    force: bool = False
    #: By group, the `maxReplicas` and `suspend` that it gets back.
    restored: Json = dataclasses.field(default_factory=dict)

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        log, name = kind.context.log, self.spec.name
        if self.sizes != self.before:
            # A cluster that is yet to be made gets a record like the active one's.
            like = kind.own_cluster(name) or kind.own_cluster(kind.record.state.active)
            ref = ClusterRecord({"metadata": {"name": name}}, holder=like.holder if like else IN_CONFIG_MAP).ref
            log.add("update", ref.kind, CHANGED, ref.name)
        for group in (group for group in self.spec.groups if not group.suspended):
            more = (self.sizes[group.name][1] - self.before[group.name][1]) * group.hosts
            if more > 0:
                log.add("create", "Pod", MISSING, group=group.name, count=more)
            for verb in ("drain", "delete") if more < 0 else ():
                log.add(verb, "Pod", SURPLUS, group=group.name, count=-more)
            if more:
                preview.removals.setdefault(name, ActionLog()).add(
                    "delete", "Pod", TEARDOWN, group=group.name, count=more
                )

    def apply(self, kind: ServiceKind) -> Wait | None:
        name, timeout = self.spec.name, kind.terms.timeout
        policy = Policy(groups=frozenset(self.sizes), rolls=False, sets_counts=True, force=self.force)
        request = Request(self._edit, policy, wait=False, wait_timeout=timeout, drain_timeout=timeout)
        try:
            wait = _child(kind, f"size {name} {kind.serve_clock}", name, request)
        except RayOpsError as error:
            # The quota is counted anew a moment after the other cluster's Pods have gone.
            is_full = isinstance(error, QuotaExceeded) or (isinstance(error, ApiError) and error.is_quota)
            if not is_full or kind.lasted(kind.serve_clock) > timeout:
                raise
            return Wait(1.0, f"{name}: waiting for room in the ResourceQuota")
        is_leaving = any(pod.terminating for pod in kind.context.pods(name).pods.values())
        waits = is_leaving and kind.lasted(f"departure {kind.serve_clock}") < timeout
        return wait or (Wait(1.0, f"{name}: workers are ending") if waits else None)

    def _edit(self, live: ClusterRecord | None, pods: PodIndex) -> Edit:
        record = require(live)
        for group in (group for group in record.spec.groups if group.name in self.sizes):
            most, is_suspended = self.restored.get(group.name, (group.max_replicas, group.suspended))
            least, count = (min(number, most) for number in self.sizes[group.name])
            state = "suspended" if is_suspended else "present"
            record = GroupChange(group.name, state=state).apply(record, pods).record
            record = GroupChange(group.name, max(least, count), (), least, most).apply(record, pods).record
        return Edit(record)


@dataclass(frozen=True)
class MendCluster(Step):
    """Replaces its lost Pods, and waits for its head."""

    name: str

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        Beginning(dataclasses.replace(kind.context, notes=[]), self.name, self._request(kind)).preview()

    def apply(self, kind: ServiceKind) -> Wait | None:
        return _child(kind, f"mend {self.name}", self.name, self._request(kind))

    def _request(self, kind: ServiceKind) -> Request:
        return Request(
            ClusterChange().apply, HEAL, wait_timeout=kind.terms.timeout, owner=kind.record.owner_reference()
        )


def _child(kind: ServiceKind, key: str, name: str, request: Request) -> Wait | None:
    # The cluster would warn of its stale Pods, which is what the upgrade is for.
    context = dataclasses.replace(kind.context, notes=[], warnings=[])
    request = dataclasses.replace(request, owner=kind.record.owner_reference(), ends_in_queue=False)
    return kind.child(key, lambda: Beginning(context, name, request).store(kind.lock)).outcome()

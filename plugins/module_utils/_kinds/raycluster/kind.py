"""A cluster, as a driver sees it."""

from __future__ import annotations

from collections.abc import Iterator

from ..._common.errors import RayOpsError
from ..._diagnose.diagnoser import Stuck
from ..._engine.context import Superseded, Wait
from ..._engine.kind import Errand, Stale
from ..._engine.operation import RUNNING, Operation, failed, operations_of
from ..._engine.step import Fail, Step
from ..._kube.client import Client
from ..._store.raycluster import ClusterRecord
from ..._store.records import read_despite_damage
from .kuberay.takeover import TakeOver


class ClusterKind(Errand[ClusterRecord]):
    """Its steps keep their own clocks, and plan its Pods anew once they have the Lease."""

    operation = ""
    #: Its operation as it began. A later start, by another run, is not this one's to end.
    begun: Operation | None = None
    #: Whether that operation has Pods to replace or remove.
    removes_pods = False

    def plan(self) -> Iterator[Step]:
        if self.stored_failure:
            yield Fail(Stuck(self.stored_failure))
        if self.record.state.takeover:
            # No Pod may be made or deleted while KubeRay's operator would answer that.
            yield TakeOver()
        yield from super().plan()

    def lock(self) -> Client:
        try:
            return super().lock()
        except Stale as stale:
            if stale.kind is not self:
                raise
            return super().lock()

    def read_afresh(self) -> ClusterRecord:
        """Under the Lease."""
        if not self.read() or self.record.deleting:
            raise Superseded(self.record, is_removed=True)
        return self.record

    def deletes_itself(self) -> bool:
        return not self.claims

    @property
    def has_its_operation(self) -> bool:
        return self._has_its_operation_in(self.record)

    def _has_its_operation_in(self, record: ClusterRecord) -> bool:
        return bool(
            self.begun and self.begun.phase == RUNNING and self.begun == operations_of(record).get(self.operation)
        )

    def is_superseded_by(self, live: ClusterRecord) -> bool:
        """An edit that has not taken its rollout over would strand that, so it is finished first."""
        finishes = self.removes_pods and self._has_its_operation_in(live) and not live.deleting
        return not finishes and super().is_superseded_by(live)

    def conclude(self, wait: Wait | None) -> Wait | None:
        if not wait and super().is_superseded_by(self.record):
            raise Superseded(self.record, is_removed=False)
        return wait

    def failed(self, error: RayOpsError) -> ClusterRecord | None:
        return failed(self.record, str(error), self.operation) if self.has_its_operation else None


class DepartingCluster(ClusterKind):
    """One that is torn down or handed back, for which a damaged record will do."""

    def read(self) -> bool:
        live = read_despite_damage(self.client, self.record.name, self.record.holder)[0]
        self.is_deleted = not live or live.uid != self.record.uid
        self.record = self.record if self.is_deleted else live or self.record
        return not self.is_deleted

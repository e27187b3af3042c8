"""The keeper's passes over one cluster."""

from __future__ import annotations

from .._common.errors import RayOpsError
from .._engine.driver import run_pass
from .._kinds.raycluster.kind import ClusterKind, DepartingCluster
from .._kinds.raycluster.steps.idle import refusal_of_a_teardown
from .._kinds.raycluster.steps.teardown import TearDown
from .._kube.client import Client
from .._store.raycluster import ClusterRecord
from .._store.withheld import require_whole
from .cache import RayPods
from .keep import IDLE_SECONDS, Keep
from .metrics import Metrics
from .nodes import ClosedNodes
from .records import RecordCache
from .upkeep import Upkeep

_TEARDOWN_SECONDS = 600.0


class ClusterUpkeep(Upkeep):
    record: ClusterRecord

    def __init__(
        self,
        client: Client,
        pods: RayPods,
        records: RecordCache,
        metrics: Metrics,
        nodes: ClosedNodes,
        record: ClusterRecord,
    ) -> None:
        super().__init__(client, pods, records, metrics)
        self.record = record
        self.keep = Keep(self.context, record.name, nodes, self.report_error, self.record_event)
        self._kind = ClusterKind(self.context, record, [self.keep])

    def run_pass(self) -> float:
        try:
            wait = run_pass(self._kind)
        finally:
            self.record = self._kind.record
        if self.record.deleting and not isinstance(self._kind, DepartingCluster):
            return self._begin_teardown()
        for warning in self.context.warnings:
            self.report_error(RayOpsError(warning))
        return wait.seconds if wait else IDLE_SECONDS

    def _begin_teardown(self) -> float:
        """Of a cluster that is idle or has had its lifetime, or after a run that has died."""
        context, record = self.context, self.record
        require_whole(record)
        if refusal := refusal_of_a_teardown(context.client, record):
            raise RayOpsError(f"The keeper cannot finish the teardown of RayCluster {record.name}. Run it. {refusal}")
        self._kind = DepartingCluster(
            context, record, [TearDown(context, record, _TEARDOWN_SECONDS, only_unowned=True)]
        )
        return 0.0

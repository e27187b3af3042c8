"""A RayService, as a driver sees it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from ..._common.errors import RayOpsError
from ..._diagnose.diagnoser import Diagnoser
from ..._diagnose.queue_reasons import QueueReasons
from ..._engine import operation
from ..._engine.context import Context, Wait
from ..._engine.step import Step
from ..._manifest.rayservice.spec import CLUSTER_CONFIG
from ..._store.rayservice import ServiceRecord
from ..owner.clusters import remove_strays
from ..owner.kind import OwnerKind, Terms
from .observe import ServiceObserver, read_serve_service
from .outcome import is_changing, selected_by
from .plan import ServicePlanner, plan_teardown


class ServiceKind(OwnerKind[ServiceRecord]):
    CLUSTER_PATH = CLUSTER_CONFIG

    def __init__(self, context: Context, service: ServiceRecord, terms: Terms, *, may_retry: bool = False) -> None:
        super().__init__(context, service, terms)
        self.observer = ServiceObserver(context)
        self.queue_reasons = QueueReasons(context.client)
        #: Whether applications that failed to deploy get another try. A task gives them one.
        self.may_retry = may_retry
        #: By cluster, how often it has been sent a config since it last served.
        self.sends: Counter[str] = Counter()
        self._diagnosers: dict[str, Diagnoser] = {}

    def plan_whole(self) -> Iterator[Step]:
        service = self.record
        yield from remove_strays(self, service.state.names)
        if service.deleting:
            yield from plan_teardown(service)
            return
        observed, now = self.observer.observe(service), self.client.now()
        yield from ServicePlanner(observed, self.terms, self.context.rights, now, self.may_retry).plan(service)

    def conclude(self, wait: Wait | None) -> Wait | None:
        if not wait:
            self.sends.clear()
            self.ended("serve")
        return super().conclude(wait)

    @property
    def serve_timeout(self) -> float:
        """A change that its task did not wait for has no deadline."""
        stored = operation.operations_of(self.record).get(self.operation)
        has_none = stored and stored.phase == operation.RUNNING and stored.timeout is None
        return math.inf if has_none and not self.claims else self.terms.timeout

    def diagnoser(self, cluster: str) -> Diagnoser:
        self._diagnosers = {cluster: self._diagnosers.get(cluster) or Diagnoser(self.client, f"RayCluster {cluster}")}
        return self._diagnosers[cluster]

    def failed(self, error: RayOpsError) -> ServiceRecord | None:
        service = self.record
        if service.deleting or service.spec.get("suspend") or not is_changing(service):
            return None
        has_moved = (
            service.state.pending and selected_by(read_serve_service(self.client, service)) == service.state.pending
        )
        return None if has_moved else operation.failed(service, str(error))

    def explained(self, error: RayOpsError) -> RayOpsError:
        state = self.record.state
        if not (self.stored_failure and state.active):
            return error
        if state.pending:
            left = f"{state.pending} is kept to be looked at, until a run no longer needs it"
            return RayOpsError(f"{error}\nTraffic stays on RayCluster {state.active}. {left}.")
        goes_back = f"\nRayCluster {state.active} goes on with the last config that served." * bool(state.active_config)
        return RayOpsError(f"{error}{goes_back}")

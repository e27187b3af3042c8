"""A RayService, as a driver sees it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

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
from ..raycluster.status.compute import holds
from .code.packages import Package
from .observe import ServiceObserver, read_serve_service
from .outcome import has_a_way_back, is_changing, selected_by
from .plan import ServicePlanner, plan_teardown
from .release.gateway import may_write_routes
from .release.gauge import Gauge
from .release.watch import Worse
from .serving import Serving


class ServiceKind(OwnerKind[ServiceRecord]):
    CLUSTER_PATH = CLUSTER_CONFIG

    def __init__(
        self,
        context: Context,
        service: ServiceRecord,
        terms: Terms,
        *,
        may_retry: bool = False,
        package: Package | None = None,
    ) -> None:
        super().__init__(context, service, terms)
        self.observer = ServiceObserver(context)
        self.gauge = Gauge(self.observer)
        self.queue_reasons = QueueReasons(context.client)
        #: Whether applications that failed to deploy get another try. A task gives them one.
        self.may_retry = may_retry
        #: The task's working_dir, until it is stored.
        self.package = package
        #: For a task that aborts a release, or only heals what serves after one has failed.
        self.accepts_failure = False
        #: By cluster and config, how often that has been sent since the cluster last served.
        self.sends: Counter[tuple[str, str]] = Counter()
        #: The UID of the head that has passed the smoke test.
        self.smoke_tested = ""
        self.smoke_failures = self.limit_failures = 0
        self._diagnosers: dict[str, Diagnoser] = {}

    def cluster_in_use(self) -> str:
        return self.record.state.active

    def plan_whole(self) -> Iterator[Step]:
        service = self.record
        yield from remove_strays(self, service.state.names)
        if service.deleting:
            yield from plan_teardown(service)
            return
        observed, now = self.observer.observe(service), self.client.now()
        serving = Serving(
            observed, self.terms, self.context.rights, now, self.may_retry, lambda: bool(self.is_assigned)
        )
        yield from ServicePlanner(serving).plan(service)

    def conclude(self, wait: Wait | None) -> Wait | None:
        if not wait:
            self.sends.clear()
            self.ended(self.serve_clock)
        return super().conclude(wait)

    @property
    def serve_clock(self) -> str:
        """Each rung has the whole timeout, in either direction."""
        trial = self.record.state.trial
        return f"serve {operation.phase_of(self.record)} {trial.get('cluster')} {trial.get('at')}"

    @property
    def serve_timeout(self) -> float:
        """A change that its task did not wait for has no deadline, unless there is a version to go back to."""
        stored = operation.operations_of(self.record).get(self.operation)
        has_none = stored and stored.phase == operation.RUNNING and stored.timeout is None
        return math.inf if has_none and not self.claims else self.terms.timeout

    @cached_property
    def may_write_routes(self) -> bool:
        return may_write_routes(self.client)

    @property
    def stored_failure(self) -> str:
        return "" if self.accepts_failure else super().stored_failure

    def diagnoser(self, cluster: str) -> Diagnoser:
        self._diagnosers = {cluster: self._diagnosers.get(cluster) or Diagnoser(self.client, f"RayCluster {cluster}")}
        return self._diagnosers[cluster]

    def failed(self, error: RayOpsError) -> ServiceRecord | None:
        service, state = self.record, self.record.state
        if service.deleting or service.spec.get("suspend") or not is_changing(service):
            return None
        if state.pending and not state.trial and selected_by(read_serve_service(self.client, service)) == state.pending:
            return None
        if isinstance(error, Worse) and state.trial:
            service = service.with_trial(is_bad=True).with_state(findings=error.findings)
        elif service.trial and service.trial.is_withdrawn:
            service = service.with_trial(is_stuck=True)
        return operation.failed(service, str(error))

    def explained(self, error: RayOpsError) -> RayOpsError:
        service, state, stored = self.record, self.record.state, self.stored_failure
        if not (stored and state.active):
            return error
        if not has_a_way_back(service):
            kept = f" {state.pending} is kept to be looked at, until a run no longer needs it." * bool(state.pending)
            return RayOpsError(f"{error}\nTraffic stays on RayCluster {state.active}.{kept}")
        # The error may be one of going back, after another driver has stored the failure.
        said = str(error) if operation.storable(str(error), service) == stored else f"{stored}\n{error}"
        what = f"revision {state.active_options['revision']} on RayCluster {state.active}"
        if trial := service.trial:
            instead = (
                f" Another deploy replaces {trial.cluster} instead." if trial.is_stuck and trial.rung.traffic else ""
            )
            going_on = f"The keeper, or any run, goes on with it.{instead}"
            return RayOpsError(f"{said}\nGoing back to {what} is not finished. {going_on}")
        if not holds(service.status, "Ready"):
            return RayOpsError(f"{said}\nThe change is withdrawn, but {what} does not serve yet.")
        return RayOpsError(f"{said}\nThe change is withdrawn. What serves now is {what}.")

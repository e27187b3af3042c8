"""From a RayService's record and what Serve says to the steps that bring traffic to the right cluster."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Iterator

from ..._common.clock import timestamp
from ..._common.objects import Json
from ..._diagnose.diagnoser import Stuck
from ..._engine import operation
from ..._engine.actions import CHANGED, MISSING
from ..._engine.context import Rights
from ..._engine.step import Await, Fail, Note, Step, Store, SyncObjects, services
from ..._ray.pods import Pod
from ..._ray.serve import ServeRefused
from ..._ray.serve_state import (
    DEPLOY_FAILED,
    ServeState,
    complaints,
    config_id,
    has_config,
    head_takes_traffic,
    obstacle,
)
from ..._render.objects.service_endpoints import render_stable_services, stable_service_names
from ..._store.rayservice import ServiceRecord
from ..owner.assign import Assign, DeleteRecord
from ..owner.clusters import DeployCluster, RemoveCluster, WriteCluster
from ..owner.kind import Terms
from ..raycluster.status.compute import holds
from .observe import Observed
from .outcome import following_the_traffic, is_changing, selected_by, succeeded
from .status import ClusterView, service_status
from .steps import AwaitServe, AwaitSpareWorkers, LabelHead, PinSelector, SendConfig
from .target import Target, target_of

RETRY = "deploy failed"
EXCLUDES_HEAD = "excludeHeadPodFromServeSvc"
#: Yields steps, and returns the service as they leave it.
Stage = Generator[Step, None, ServiceRecord]


def reason_to_send(serve: ServeState, config: Json, last_sent: str | None, *, may_retry: bool) -> str:
    """Empty if the config must not be sent: that would cancel a build and start it again."""
    if not has_config(serve, config, last_sent):
        return CHANGED if serve.applications else MISSING
    return RETRY if may_retry and serve.with_status(DEPLOY_FAILED) else ""


def plan_teardown(service: ServiceRecord) -> Iterator[Step]:
    yield SyncObjects((), services(service.state.services))
    yield from map(RemoveCluster, service.state.names)
    yield DeleteRecord()


class ServicePlanner:
    def __init__(self, observed: Observed, terms: Terms, rights: Rights, now: float, may_retry: bool) -> None:
        self._clusters, self._views, self._serve_service = observed
        self._terms = terms
        self._rights = rights
        self._now = now
        self._may_retry = may_retry
        #: False where a task has not waited for that.
        self._serves = True

    def plan(self, service: ServiceRecord) -> Iterator[Step]:
        if not service.spec.get("suspend"):
            moved = following_the_traffic(service, selected_by(self._serve_service), self._clusters, self._now)
            if moved is not service:
                yield Store(moved)
                yield Await()
            service = moved
        service = dataclasses.replace(service, status=service_status(service, self._views, self._now, acted=True))
        yield Store(service)
        if service.spec.get("suspend"):
            yield from self._suspend(service)
            return
        yield Assign(is_needed=True)
        state, has_failed = service.state, operation.phase_of(service) == operation.FAILED
        if state.active_config and (state.pending or has_failed):
            yield from self._keep_serving(service)
        # Before a build, which may need their quota. One that has had the traffic is the way back until another serves.
        due = [name for name in state.due(self._now) if not state.retired[name] or holds(service.status, "Ready")]
        service = yield from self._remove(service, due)
        if has_failed:
            return
        if state.target:
            service = yield from self._deploy(service, target_of(service, self._clusters))
        yield from self._retire(service)
        view = self._views.get(service.state.active)
        if view and self._terms.wait and any(map(_is_starting, view.snapshot.pods)):
            yield AwaitSpareWorkers(service.state.active)

    def _suspend(self, service: ServiceRecord) -> Iterator[Step]:
        yield SyncObjects((), services(service.state.services))
        self._serve_service = None
        service = yield from self._remove(service, service.state.names)
        yield Store(operation.done(service))
        yield Assign(is_needed=False)

    def _deploy(self, service: ServiceRecord, target: Target) -> Stage:
        is_new, live = bool(service.state.pending), self._clusters.get(target.name)
        if live and live.deleting and is_new:
            yield RemoveCluster(target.name)
        if is_new or self._rights.converges:
            yield DeployCluster(target.document, target.settings)
        elif is_changing(service):
            yield WriteCluster(target.document, target.settings)
        missing = yield from self._serve(service, target.name, target.config)
        if missing and (self._terms.wait or is_new):
            yield AwaitServe(target.name, self._views.get(target.name), missing)
            missing = ""
        elif missing:
            self._serves = False
            yield Note(f"Not waited for: {missing}. The next run waits, and stores the outcome.")
        names = stable_service_names(service.document)
        yield SyncObjects(render_stable_services(service.document, target.spec()), services(service.state.services))
        state = service.state.promoting(target.name, self._now, service.deletion_delay)
        service = service.with_clusters(state).with_state(services=tuple(names))
        service = service if missing else succeeded(service)
        yield Store(service)
        if is_new:
            yield Await(line=f"{service.name}: {names[-1]} now leads to {target.name}")
        return service

    def _keep_serving(self, service: ServiceRecord) -> Iterator[Step]:
        """The active cluster has the traffic, with the last config that served. Its trouble holds nothing up."""
        name, config, view = service.state.active, service.state.active_config, self._views.get(service.state.active)
        if view and view.serve:
            reason = reason_to_send(view.serve, config, service.state.sent.get(name), may_retry=False)
            yield from self._send(service, name, config, reason)
            excluded = bool({**service.spec, **service.state.active_options}.get(EXCLUDES_HEAD))
            yield from self._label(view, reason, excluded=excluded)

    def _serve(self, service: ServiceRecord, name: str, config: Json) -> Generator[Step, None, str]:
        """Returns why the cluster cannot take traffic yet."""
        view, last_sent = self._views.get(name), service.state.sent.get(name)
        if view and view.serve:
            reason = reason_to_send(view.serve, config, last_sent, may_retry=self._may_retry)
        else:
            if view and view.is_refused:
                yield Fail(ServeRefused(view.silence))
            yield AwaitServe(name, view, f"Serve cannot be asked: {view.silence if view else 'there is no head'}")
            reason = "" if view and last_sent == config_id(config) else MISSING
        yield from self._send(service, name, config, reason)
        if not reason and view and view.serve and view.serve.with_status(DEPLOY_FAILED):
            said = complaints(view.serve.applications)
            yield Fail(Stuck("\n".join([f"Serve failed on RayCluster {name}.", *said, "Correct that and run again."])))
        excluded = bool(service.spec.get(EXCLUDES_HEAD))
        yield from self._label(view, reason, excluded=excluded)
        return obstacle(view.serve, view.snapshot.pods, config, head_excluded=excluded) if view and view.serve else ""

    def _send(self, service: ServiceRecord, name: str, config: Json, reason: str) -> Iterator[Step]:
        if reason:
            yield SendConfig(name, self._views.get(name), config, reason)
            yield Store(service.with_state(sent={**service.state.sent, name: config_id(config)}))
            yield Await(0.2, f"{name}: sent the Serve config")

    def _label(self, view: ClusterView | None, reason: str, *, excluded: bool) -> Iterator[Step]:
        head = view.snapshot.pods.head if view else None
        does_now, serves = bool(head and head.serves), not excluded
        if view and view.serve and not (reason == MISSING and serves):
            serves = head_takes_traffic(view.serve, view.snapshot.pods, excluded=excluded, does_now=does_now)
        if serves != does_now:
            yield LabelHead(head, serves)
            yield Await()

    def _retire(self, service: ServiceRecord) -> Iterator[Step]:
        for due, name in sorted((due, name) for name, due in service.state.retired.items()):
            if not self._terms.wait and (due > self._now or not self._serves):
                who = "The keeper, or a run" if service.has_keeper else "The first run"
                yield Note(f"RayCluster {name} takes no new traffic. {who} after {timestamp(due)} removes it.")
                continue
            if due > self._now:
                yield Await(min(due - self._now, 3.0), f"{name}: finishing its requests until {timestamp(due)}")
            service = yield from self._remove(service, [name])

    def _remove(self, service: ServiceRecord, names: list[str]) -> Stage:
        for name in names:
            if self._serve_service and name in self._clusters and not self._clusters[name].deleting:
                yield PinSelector(self._serve_service, name)
            yield RemoveCluster(name)
            service = service.with_clusters(service.state.without([name]))
            yield Store(service)
            yield Await()
        return service


def _is_starting(pod: Pod) -> bool:
    return pod.phase == "Pending" and not pod.unschedulable and not pod.is_gated and not pod.terminating

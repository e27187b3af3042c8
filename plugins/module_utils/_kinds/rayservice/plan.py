"""From a RayService's record and what Serve says to the steps that bring traffic to the right cluster."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from ..._common.clock import timestamp
from ..._engine import operation
from ..._engine.step import Await, Note, Step, Store, SyncObjects, services
from ..._ray.pods import Pod
from ..._render.objects.service_endpoints import render_stable_services, stable_service_names
from ..._store.rayservice import ServiceRecord
from ..owner.assign import Assign, DeleteRecord
from ..owner.clusters import DeployCluster, RemoveCluster, WriteCluster
from ..raycluster.status.compute import holds
from .code.packages import StoreCode
from .outcome import following_the_traffic, has_a_way_back, is_changing, is_going_back, selected_by, succeeded
from .release.climb import Climb
from .release.gateway import no_route, plain_route
from .release.sizing import MendCluster
from .release.smoke import SmokeTest
from .release.traffic import free_connections
from .release.watch import Arrived, Baseline, FirstReading, Hold, Watch
from .release.withdraw import withdraw
from .serving import Serving, Stage
from .status import service_status
from .steps import AwaitServe, AwaitSpareWorkers
from .target import Target, target_of


def plan_teardown(service: ServiceRecord) -> Iterator[Step]:
    yield from no_route(service)
    yield SyncObjects((), services(service.state.services))
    yield from map(RemoveCluster, service.state.names)
    yield DeleteRecord()


class ServicePlanner:
    def __init__(self, serving: Serving) -> None:
        self._serving = serving
        self._clusters, self._views, self._serve_service = serving.observed
        self._terms, self._now = serving.terms, serving.now
        #: False where a task has not waited for that.
        self._serves = True

    def plan(self, service: ServiceRecord) -> Iterator[Step]:
        serving = self._serving
        if not service.spec.get("suspend"):
            moved = following_the_traffic(service, selected_by(self._serve_service), self._clusters, self._now)
            if moved is not service:
                yield Store(moved)
                yield Await()
            service = moved
        service = dataclasses.replace(service, status=service_status(service, self._views, self._now, acted=True))
        yield Store(service)
        yield StoreCode()
        if service.spec.get("suspend"):
            yield from self._suspend(service)
            return
        yield Assign(is_needed=True)
        if service.trial and is_going_back(service):
            service = yield from withdraw(serving, service)
        state, has_failed = service.state, operation.phase_of(service) == operation.FAILED
        if (
            state.active_config
            and not service.trial
            and (state.pending or (has_failed and not has_a_way_back(service)))
        ):
            yield from serving.keep(service, state.active, state.active_config)
        # Before a build, which may need their quota. One that has had the traffic is the way back until another serves.
        due = [name for name in state.due(self._now) if not state.retired[name] or holds(service.status, "Ready")]
        service = yield from serving.remove(service, due)
        if has_failed:
            if has_a_way_back(service):
                yield from self._stay_with_what_served(service)
            return
        if service.trial and state.pending:
            target = target_of(service, self._clusters)
            proven = yield from Climb(serving, target).plan(service)
            if not proven:
                return
            service = yield from self._promote(proven, target)
        elif state.target:
            service = yield from self._deploy(service, target_of(service, self._clusters))
        yield from self._rest(service)

    def _suspend(self, service: ServiceRecord) -> Iterator[Step]:
        yield from no_route(service)
        yield SyncObjects((), services(service.state.services))
        self._serving.observed = self._serving.observed._replace(serve_service=None)
        service = yield from self._serving.remove(service, service.state.names)
        yield Store(operation.done(service))
        yield Assign(is_needed=False)

    def _deploy(self, service: ServiceRecord, target: Target) -> Stage:
        """In place, or on a new cluster where there is no old version to compare it with."""
        is_new, live, trial = bool(service.state.pending), self._clusters.get(target.name), service.trial
        if trial and not trial.is_exposed:
            if service.release.analysis.seconds and not trial.began:
                yield FirstReading(trial, self._views)
            yield Baseline(trial, self._views)
        elif trial:
            yield Watch(trial, self._views)
        if live and live.deleting and is_new:
            yield RemoveCluster(target.name)
        if is_new or self._serving.rights.converges:
            yield DeployCluster(target.document, target.settings)
        elif is_changing(service):
            yield WriteCluster(target.document, target.settings)
        missing = yield from self._serving.serve(service, target.name, target.config)
        if missing and (self._terms.wait or is_new):
            yield AwaitServe(target.name, self._views.get(target.name), missing)
            missing = ""
        if is_changing(service) and not missing and not (trial and trial.routed is not None):
            yield SmokeTest(self._views.get(target.name))
        if trial and not missing and not trial.has_passed:
            yield from self._sync(service, target)
            if trial.routed is None:
                yield Arrived(trial, self._views)
            yield Hold(trial, self._views, self._terms.wait)
            missing = "" if self._terms.wait else "the analysis of its answers"
        if not missing:
            return (yield from self._promote(service, target))
        self._serves = False
        yield from self._sync(service, target)
        who = "The keeper" if self._serving.is_kept() else "The next run"
        yield Note(f"Not waited for: {missing}. {who} waits, and stores the outcome.")
        return service

    def _sync(self, service: ServiceRecord, target: Target) -> Iterator[Step]:
        yield SyncObjects(render_stable_services(service.document, target.spec()), services(service.state.services))
        yield from plain_route(service, {})

    def _promote(self, service: ServiceRecord, target: Target) -> Stage:
        is_new, names = bool(service.state.pending), stable_service_names(service.document)
        yield from self._sync(service, target)
        state = service.state.promoting(target.name, self._now, service.deletion_delay)
        service = succeeded(service.with_clusters(state).with_state(services=tuple(names)))
        yield Store(service)
        if is_new:
            yield Await(line=f"{service.name}: {names[-1]} now leads to {target.name}")
        return service

    def _stay_with_what_served(self, service: ServiceRecord) -> Iterator[Step]:
        state = service.state
        if state.active not in self._clusters:
            return
        yield SyncObjects(state.active_options["services"], services(state.services))
        yield from plain_route(service, state.active_options)
        if self._serving.rights.converges:
            yield MendCluster(state.active)
        missing = yield from self._serving.serve(service, state.active, state.active_config)
        if missing and self._terms.wait:
            yield AwaitServe(state.active, self._views.get(state.active), missing)
        self._serves = self._terms.wait or not missing
        yield from self._rest(service)

    def _rest(self, service: ServiceRecord) -> Iterator[Step]:
        yield from free_connections(service, self._views)
        for due, name in sorted((due, name) for name, due in service.state.retired.items()):
            if not self._terms.wait and (due > self._now or not self._serves):
                who = "The keeper, or a run" if service.has_keeper else "The first run"
                yield Note(f"RayCluster {name} takes no new traffic. {who} after {timestamp(due)} removes it.")
                continue
            yield from self._serving.await_requests(name, due)
            service = yield from self._serving.remove(service, [name])
        view = self._views.get(service.state.active)
        if view and self._terms.wait and any(map(_is_starting, view.snapshot.pods)):
            yield AwaitSpareWorkers(service.state.active)


def _is_starting(pod: Pod) -> bool:
    return pod.phase == "Pending" and not pod.unschedulable and not pod.is_gated and not pod.terminating

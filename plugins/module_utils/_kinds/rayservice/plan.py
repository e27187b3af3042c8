"""From a RayService's record and what Serve says to the steps that bring traffic to the right cluster."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass

from ..._common.clock import timestamp
from ..._common.objects import Json
from ..._diagnose.diagnoser import Stuck
from ..._engine.actions import CHANGED, MISSING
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
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord
from ..owner import steps
from ..owner.steps import Await, Fail, GiveWay, Note, OwnerPolicy, RemoveCluster, Step, Store, SyncObjects
from .status import ClusterView, service_status
from .target import Target, target_of

RETRY = "deploy failed"
#: Yields steps, and returns the service as they leave it.
Stage = Generator[Step, None, ServiceRecord]


@dataclass(frozen=True)
class ServicePolicy(OwnerPolicy):
    #: Whether applications that failed to deploy get another try. A task gives them one.
    retries: bool = False


@dataclass(frozen=True)
class SendConfig(Step):
    cluster: str
    view: ClusterView | None
    config: Json
    reason: str


@dataclass(frozen=True)
class LabelHead(Step):
    """Puts the head behind the serve Service, or takes it out."""

    head: Pod | None
    serves: bool


@dataclass(frozen=True)
class AwaitServe(Step):
    """A task fails here once it is clear that the cluster will not serve."""

    cluster: str
    view: ClusterView | None
    missing: str


@dataclass(frozen=True)
class AwaitSpareWorkers(Step):
    """For a short while, so that the status that a task leaves is not out of date at once."""

    cluster: str


def reason_to_send(serve: ServeState, config: Json, last_sent: str | None, *, may_retry: bool) -> str:
    """Empty if the config must not be sent: that would cancel a build and start it again."""
    if not has_config(serve, config, last_sent):
        return CHANGED if serve.applications else MISSING
    return RETRY if may_retry and serve.with_status(DEPLOY_FAILED) else ""


class ServicePlanner:
    def __init__(
        self, clusters: Mapping[str, ClusterRecord], views: Mapping[str, ClusterView], policy: ServicePolicy, now: float
    ) -> None:
        self._clusters = clusters
        self._views = views
        self._policy = policy
        self._now = now

    def plan(self, service: ServiceRecord) -> Iterator[Step]:
        if service.deleting:
            yield from map(RemoveCluster, service.state.names)
            yield SyncObjects((), steps.services(service.state.services))
            yield steps.Assign(is_needed=False)
            yield steps.DeleteRecord(service)
            return
        service = dataclasses.replace(service, status=service_status(service, self._views, self._now, acted=True))
        yield Store(service)
        if service.spec.get("suspend"):
            yield SyncObjects((), steps.services(service.state.services))
        else:
            yield steps.Assign(is_needed=True)
        if service.state.active_config and not self._policy.attended:
            yield from self._keep_serving(service)
        # Before a build, which may need their quota.
        service = yield from self._remove(service, service.state.due(self._now))
        if service.state.target:
            service = yield from self._deploy(service, target_of(service, self._clusters))
        yield from self._retire(service)
        if service.spec.get("suspend"):
            yield steps.Assign(is_needed=False)
        view = self._views.get(service.state.active)
        if view and self._policy.wait and self._policy.attended and any(map(_is_starting, view.snapshot.pods)):
            yield AwaitSpareWorkers(service.state.active)

    def _deploy(self, service: ServiceRecord, target: Target) -> Stage:
        is_new = bool(service.state.pending)
        if is_new:
            yield GiveWay(f"deploy {target.name}")
        if is_new or self._policy.attended:
            yield steps.DeployCluster(target.document, target.settings)
        service = yield from self._serve(service, target.name, target.config, waits=self._policy.wait or is_new)
        if is_new:
            yield GiveWay(f"switch {target.name}")
        names = stable_service_names(service.document)
        yield SyncObjects(
            render_stable_services(service.document, target.spec()), steps.services(service.state.services)
        )
        state = service.state.promoting(target.name, self._now, service.deletion_delay)
        service = service.with_clusters(state).with_state(services=tuple(names))
        yield Store(service)
        if is_new:
            yield Await(line=f"{service.name}: {names[-1]} now leads to {target.name}")
        return service

    def _keep_serving(self, service: ServiceRecord) -> Iterator[Step]:
        """The active cluster has the traffic for as long as an upgrade takes, so nothing here holds that up."""
        for step in self._serve(service, service.state.active, service.state.active_config, waits=False):
            if isinstance(step, (Fail, AwaitServe, GiveWay)):
                break
            yield step

    def _serve(self, service: ServiceRecord, name: str, config: Json, *, waits: bool) -> Stage:
        view, last_sent = self._views.get(name), service.state.sent.get(name)
        excluded, head = bool(service.spec.get("excludeHeadPodFromServeSvc")), view.snapshot.pods.head if view else None
        does_now = bool(head and head.serves)
        if view and view.serve:
            pods = view.snapshot.pods
            reason = reason_to_send(view.serve, config, last_sent, may_retry=self._policy.retries)
            serves = head_takes_traffic(view.serve, pods, excluded=excluded, does_now=does_now)
            serves = serves or (reason == MISSING and not excluded)
            missing = obstacle(view.serve, pods, config, head_excluded=excluded)
        else:
            if view and view.is_refused:
                yield Fail(ServeRefused(view.silence))
            yield AwaitServe(name, view, f"Serve cannot be asked: {view.silence if view else 'there is no head'}")
            reason, serves, missing = "" if view and last_sent == config_id(config) else MISSING, not excluded, ""
        if reason:
            if name != service.state.active or reason != MISSING:
                yield GiveWay(f"send {name} {config_id(config)}")
            yield SendConfig(name, view, config, reason)
            service = service.with_state(sent={**service.state.sent, name: config_id(config)})
            yield Store(service)
            yield Await(0.2, f"{name}: sent the Serve config")
        elif view and view.serve and view.serve.with_status(DEPLOY_FAILED):
            said = complaints(view.serve.applications)
            yield Fail(Stuck("\n".join([f"Serve failed on RayCluster {name}.", *said, "Correct that and run again."])))
        if serves != does_now:
            yield LabelHead(head, serves)
            yield Await()
        if missing and waits:
            yield AwaitServe(name, view, missing)
        elif missing:
            yield Note(f"Not waited for: {missing}. The next run waits, and stores the outcome.")
        return service

    def _retire(self, service: ServiceRecord) -> Iterator[Step]:
        for due, name in sorted((due, name) for name, due in service.state.retired.items()):
            if due > self._now and not self._policy.wait:
                who = "The keeper, or a run" if service.has_keeper else "The first run"
                yield Note(f"RayCluster {name} takes no new traffic. {who} after {timestamp(due)} removes it.")
                continue
            if due > self._now:
                yield Await(min(due - self._now, 3.0), f"{name}: finishing its requests until {timestamp(due)}")
            service = yield from self._remove(service, [name])

    def _remove(self, service: ServiceRecord, names: list[str]) -> Stage:
        for name in names:
            yield GiveWay(f"remove {name}", service.state.retired[name] or None)
            yield RemoveCluster(name)
            service = service.with_clusters(service.state.without([name]))
            yield Store(service)
            yield Await()
        return service


def _is_starting(pod: Pod) -> bool:
    return pod.phase == "Pending" and not pod.unschedulable and not pod.is_gated and not pod.terminating

"""What every part of a RayService's plan does to one of its clusters.

A preview goes on past each wait, so this remembers how the steps so far would have left the clusters.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field

from ..._common.clock import timestamp
from ..._common.objects import Json
from ..._diagnose.diagnoser import Stuck
from ..._engine.actions import CHANGED, MISSING
from ..._engine.context import Rights
from ..._engine.step import Await, Fail, Step, Store, SyncObjects
from ..._manifest.raycluster.model import ClusterSpec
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
from ..._store.rayservice import ServiceRecord
from ..._store.trial import Sizes, Trial
from ..owner.clusters import HealCluster, RemoveCluster
from ..owner.kind import Terms
from .code.packages import UploadCode
from .observe import Observed
from .outcome import is_going_back
from .release.gateway import backends
from .release.ladder import sizes_of
from .release.sizing import SizeCluster
from .status import ClusterView
from .steps import AwaitAWhile, AwaitServe, LabelHead, PinSelector, SendConfig

RETRY = "deploy failed"
EXCLUDES_HEAD = "excludeHeadPodFromServeSvc"
_REPLICA_SECONDS = 60.0
#: Yields steps, and returns the service as they leave it.
Stage = Generator[Step, None, ServiceRecord]


def reason_to_send(serve: ServeState, config: Json, last_sent: str | None, *, may_retry: bool) -> str:
    """Empty if the config must not be sent: that would cancel a build and start it again."""
    if not has_config(serve, config, last_sent):
        return CHANGED if serve.applications else MISSING
    return RETRY if may_retry and serve.with_status(DEPLOY_FAILED) else ""


def excludes_head(service: ServiceRecord, name: str) -> bool:
    state = service.state
    is_old = name == state.active and (state.pending or is_going_back(service))
    return bool({**service.spec, **(state.active_options if is_old else {})}.get(EXCLUDES_HEAD))


@dataclass
class Serving:
    observed: Observed
    terms: Terms
    rights: Rights
    now: float
    may_retry: bool
    #: Whether the keeper goes on with what a task leaves. That is known once the plan's `Assign` is done.
    is_kept: Callable[[], bool]
    _rung: tuple[str, int] | None = None
    _configs: dict[str, Json] = field(default_factory=dict)
    _sizes: dict[str, Sizes] = field(default_factory=dict)

    def is_foreseen(self, trial: Trial) -> bool:
        """Whether a preview has gone on from the rung that was observed."""
        self._rung = self._rung or (trial.cluster, trial.at)
        return self._rung != (trial.cluster, trial.at)

    def view(self, name: str) -> ClusterView | None:
        return self.observed.views.get(name)

    def answers(self, name: str) -> bool:
        view = self.view(name)
        return bool(view and view.answers)

    def keep(self, service: ServiceRecord, name: str, config: Json) -> Iterator[Step]:
        """For a cluster that has traffic and is not the one being deployed. Its trouble holds nothing up."""
        view = self.view(name)
        if name in self._configs:
            yield from self._send_again(service, name, config)
        elif view and view.serve:
            reason = reason_to_send(view.serve, config, service.state.sent.get(name), may_retry=False)
            yield from self._send(service, name, config, reason)
            yield from self._label(view, reason, excluded=excludes_head(service, name))

    def serve(self, service: ServiceRecord, name: str, config: Json) -> Generator[Step, None, str]:
        """Returns why the cluster cannot take traffic yet."""
        view, last_sent = self.view(name), service.state.sent.get(name)
        if view and view.serve:
            reason = reason_to_send(view.serve, config, last_sent, may_retry=self.may_retry)
        else:
            if view and view.is_refused:
                yield Fail(ServeRefused(view.silence))
            yield AwaitServe(name, view, f"Serve cannot be asked: {view.silence if view else 'there is no head'}")
            reason = "" if view and last_sent == config_id(config) else MISSING
        if name in self._configs:
            yield from self._send_again(service, name, config)
            return self.obstacle(service, name, config)
        yield from self._send(service, name, config, reason)
        if not reason and view and view.serve and view.serve.with_status(DEPLOY_FAILED):
            said = complaints(view.serve.applications)
            yield Fail(Stuck("\n".join([f"Serve failed on RayCluster {name}.", *said, "Correct that and run again."])))
        yield from self._label(view, reason, excluded=excludes_head(service, name))
        return self.obstacle(service, name, config)

    def obstacle(self, service: ServiceRecord, name: str, config: Json) -> str:
        view, excluded = self.view(name), excludes_head(service, name)
        return obstacle(view.serve, view.snapshot.pods, config, head_excluded=excluded) if view and view.serve else ""

    def await_fewer_replicas(self, service: ServiceRecord, name: str, config: Json) -> Iterator[Step]:
        """Not for long, since a drain also does without."""
        if self.answers(name) and self.obstacle(service, name, config):
            yield AwaitAWhile(_REPLICA_SECONDS, f"{name}: Serve is ending replicas")

    def built(self, name: str, sizes: Sizes) -> None:
        self._sizes[name] = sizes

    def size(
        self, spec: ClusterSpec, sizes: Sizes, *, shrinks: bool, force: bool = False, restored: Json | None = None
    ) -> Iterator[Step]:
        """A group that `sizes` lacks loses its workers."""
        before, view = self._sizes.get(spec.name) or sizes_of(spec), self.view(spec.name)
        sizes = {name: sizes.get(name, [0, 0]) for name in before}
        if spec.autoscaling:
            # Serve's own autoscaler may still need more replicas than the capacity says, and a drain would never end.
            kept = _busy_replicas(view) if shrinks else {name: count for name, (_, count) in before.items()}
            sizes = {
                name: [least, max(min(count, before[name][1]) if shrinks else count, kept.get(name, 0), least)]
                for name, (least, count) in sizes.items()
            }
        self._sizes[spec.name] = sizes
        yield SizeCluster(spec, before, sizes, force, restored or {})

    def heal(self, service: ServiceRecord, *names: str) -> Iterator[Step]:
        if self.rights.converges and not service.insists_on_keeper:
            yield from (HealCluster(self.observed.clusters[name]) for name in names if name in self.observed.clusters)

    def remove(self, service: ServiceRecord, names: list[str]) -> Stage:
        clusters, _, serve_service = self.observed
        for name in names:
            if serve_service and name in clusters and not clusters[name].deleting:
                yield PinSelector(serve_service, name)
            yield RemoveCluster(name)
            is_weighed = service.trial and service.trial.rung.traffic
            yield SyncObjects((), backends(service, name, "" if is_weighed else service.state.active))
            service = service.with_clusters(service.state.without([name]))
            yield Store(service)
            yield Await()
        return service

    def await_requests(self, name: str, due: float) -> Iterator[Step]:
        if due > self.now:
            yield Await(min(due - self.now, 3.0), f"{name}: finishing its requests until {timestamp(due)}")

    def _send(self, service: ServiceRecord, name: str, config: Json, reason: str) -> Iterator[Step]:
        self._configs[name] = config
        yield UploadCode(self.view(name), config, is_needed=bool(reason))
        if reason:
            yield SendConfig(name, self.view(name), config, reason)
            yield Store(service.with_state(sent={**service.state.sent, name: config_id(config)}))
            yield Await(0.2, f"{name}: sent the Serve config")

    def _send_again(self, service: ServiceRecord, name: str, config: Json) -> Iterator[Step]:
        if config != self._configs[name]:
            yield from self._send(service, name, config, CHANGED)

    def _label(self, view: ClusterView | None, reason: str, *, excluded: bool) -> Iterator[Step]:
        head = view.snapshot.pods.head if view else None
        does_now, serves = bool(head and head.serves), not excluded
        if view and view.serve and not (reason == MISSING and serves):
            serves = head_takes_traffic(view.serve, view.snapshot.pods, excluded=excluded, does_now=does_now)
        if serves != does_now:
            yield LabelHead(head, serves)
            yield Await()


def _busy_replicas(view: ClusterView | None) -> dict[str, int]:
    """By group, how many of its replicas hold one of Serve's."""
    if not (view and view.serve):
        return {}
    nodes = view.serve.replicas
    return {
        group: len({pod.replica_name or pod.uid for pod in pods if any(node.is_pod(pod) for node in nodes)})
        for group, pods in view.snapshot.pods.workers_by_group.items()
    }

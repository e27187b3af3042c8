"""The steps that bring the traffic to where a trial's rung has it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...._common.errors import RayOpsError
from ...._common.objects import Json
from ...._engine.actions import CHANGED
from ...._engine.context import Wait
from ...._engine.step import Await, Preview, Step, SyncObjects, services
from ...._kube.parallel import in_parallel
from ...._ray.pods import Pod
from ...._ray.serve_connections import limit_connections
from ...._render.labels import CLUSTER, SPLIT
from ...._render.objects.service_endpoints import selecting_both
from ...._render.ports import gcs_port
from ...._store.rayservice import ServiceRecord
from ...._store.trial import Trial
from ..serving import Serving
from ..status import ClusterView
from ..steps import label_pod
from .gateway import weigh_route
from .split import proxies_of, proxy_counts, split_label
from .watch import TRAFFIC

if TYPE_CHECKING:
    from ..kind import ServiceKind

#: For the controller of EndpointSlices to hear of new labels before it hears of the selector that needs them.
_LABEL_SECONDS = 1.0
_MOST_TRIES = 3


def route(serving: Serving, service: ServiceRecord, trial: Trial, new_service: Json | None) -> Iterator[Step]:
    """`new_service` is the serve Service as the new version has it; None once that is withdrawn."""
    (head_service, old_service), label = service.state.active_options["services"], split_label(service)
    views = [serving.view(name) for name in (service.state.active, trial.cluster)]
    old, new = (proxies_of(view, label) if view and view.answers else [] for view in views)
    share, is_foreseen = trial.rung.traffic, serving.is_foreseen(trial)
    if share and not is_foreseen and bool(old) != bool(new):
        # While one side cannot answer, the other has it all.
        share = 100 * bool(new)
    if 0 < share < 100:
        counts = proxy_counts(share, len(old), len(new)) if old and new else (len(old), len(new))
        chosen = [*old[: counts[0]], *new[: counts[1]]]
        joining = [pod for pod in chosen if pod.split != label]
        everyone = (pod for view in views if view for pod in view.snapshot.pods)
        leaving = [pod for pod in everyone if pod.split == label and pod not in chosen and not pod.terminating]
        if joining or leaving:
            yield LabelProxies(joining, leaving, label, is_repair=trial.has_passed)
        if joining and SPLIT not in (serving.observed.serve_service or {}).get("spec", {}).get("selector", {}):
            yield Await(_LABEL_SECONDS)
        yield SyncObjects([head_service, selecting_both(old_service, label)])
    elif share:
        yield SyncObjects([head_service, new_service or _selecting(old_service, trial.cluster)])
    else:
        yield SyncObjects([head_service, old_service], services(service.state.services) if not new_service else ())
    if trial.by_route:
        yield from weigh_route(service, trial, round(share))


def limit_both(service: ServiceRecord, trial: Trial, views: Mapping[str, ClusterView]) -> Iterator[Step]:
    """From just before the first move, so that the script's seconds delay no analysis and no withdrawal."""
    if trial.is_exposed:
        yield from (LimitConnections(views[name]) for name in (service.state.active, trial.cluster) if name in views)


def free_connections(service: ServiceRecord, views: Mapping[str, ClusterView]) -> Iterator[Step]:
    """Of the cluster that has all the traffic again."""
    if service.state.active in service.state.limited and service.state.active in views:
        yield LimitConnections(views[service.state.active], is_limited=False)


def _selecting(serve_service: Json, cluster: str) -> Json:
    selector = {**serve_service["spec"]["selector"], CLUSTER: cluster}
    return {**serve_service, "spec": {**serve_service["spec"], "selector": selector}}


@dataclass(frozen=True)
class LabelProxies(Step):
    joining: Sequence[Pod]
    leaving: Sequence[Pod]
    label: str
    #: Otherwise it is part of a step, whose own action stands for it.
    is_repair: bool

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        if self.is_repair:
            kind.context.log.add("update", TRAFFIC, CHANGED, kind.record.name)

    def apply(self, kind: ServiceKind) -> None:
        writer = kind.lock()
        in_parallel(lambda pod: label_pod(kind, writer, pod, {SPLIT: self.label}), self.joining)
        in_parallel(lambda pod: label_pod(kind, writer, pod, {SPLIT: None}), self.leaving)
        self.describe(kind, Preview())


@dataclass(frozen=True)
class LimitConnections(Step):
    """Where that keeps failing, the release goes on without it."""

    view: ClusterView
    is_limited: bool = True

    def apply(self, kind: ServiceKind) -> Wait | None:
        cluster, head, serve = self.view.snapshot.record, self.view.snapshot.pods.head, self.view.serve
        limited = dict(kind.record.state.limited)
        known = limited.pop(cluster.name, [])
        if not (head and serve):
            return None
        due = [proxy.actor_name for proxy in serve.proxies if (proxy.actor_id[:12] in known) != self.is_limited]
        if not due and self.is_limited:
            return None
        kind.lock()
        try:
            if due:
                dashboard = kind.observer.dashboard(self.view, head)
                limit_connections(dashboard, gcs_port(cluster.spec), due, is_limited=self.is_limited)
        except RayOpsError as error:
            kind.limit_failures += 1
            if kind.limit_failures % _MOST_TRIES:
                return Wait(1.0)
            cost = "stay with it until its Pods go" if self.is_limited else "go on being ended after a few seconds"
            kind.context.warnings.append(f"Kept-alive connections to RayCluster {cluster.name} {cost}: {error}.")
        if self.is_limited:
            limited[cluster.name] = sorted(proxy.actor_id[:12] for proxy in serve.proxies)
        kind.store(kind.record.with_state(limited=limited))
        return Wait()

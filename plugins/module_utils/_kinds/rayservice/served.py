"""Before an edit: what serves now, so that the new version can be compared with it and give way to it."""

from __future__ import annotations

from collections.abc import Mapping

from ..._engine.context import Context
from ..._engine.operation import DONE, FAILED, phase_of
from ..._ray.serve_metrics import report_seconds
from ..._ray.serve_state import has_config
from ..._render.objects.service_endpoints import render_stable_services, serve_http_port
from ..._store.history import current_revision, outcome_of, with_outcome
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord
from .observe import ServiceObserver
from .release.gauge import Gauge
from .release.watch import has_stood_up
from .serving import EXCLUDES_HEAD
from .target import target_of


def with_what_served(
    context: Context, live: ServiceRecord, service: ServiceRecord, clusters: Mapping[str, ClusterRecord]
) -> ServiceRecord:
    """Notes the active cluster's config and the outcome of its revision, which nobody may have waited for."""
    phase, name = phase_of(live), live.state.active
    if service.spec.get("suspend") and live.trial and outcome_of(live) == "running":
        # Or a resume would give all the traffic to a version that has not been accepted.
        is_good = not live.trial.ladder and name in clusters and _has_proved_itself(context, live, clusters)
        return with_outcome(service, "succeeded" if is_good else "failed")
    if name not in clusters or live.state.pending or phase == FAILED or (live.trial and live.trial.ladder):
        is_unproven = live.uid and not (phase or live.spec.get("suspend") or outcome_of(live))
        return with_outcome(service, "running") if is_unproven else service
    target = target_of(live, clusters)
    if phase != DONE:
        if not _has_proved_itself(context, live, clusters):
            return with_outcome(service, outcome_of(live) or "running")
        service = with_outcome(service, "succeeded").without_trial()
    options = {
        "revision": current_revision(live).number,
        "services": render_stable_services(live.document, target.spec()),
        "groups": {group.name: [group.max_replicas, group.suspended] for group in clusters[name].wanted().spec.groups},
        "port": serve_http_port(live.document),
        EXCLUDES_HEAD: bool(live.spec.get(EXCLUDES_HEAD)),
    }
    is_active = service.state.active == name
    return service.with_state(active_config=target.config, active_options=options) if is_active else service


def without_a_dead_end(context: Context, live: ServiceRecord, clusters: Mapping[str, ClusterRecord]) -> ServiceRecord:
    """Where the old cluster has failed to take the traffic back, the next version has to replace the one on trial."""
    trial, state = live.trial, live.state
    if not (trial and trial.is_stuck and trial.rung.traffic):
        return live
    answering = [name for name, view in ServiceObserver(context).views(live, clusters).items() if view.answers]
    if trial.cluster not in answering or (state.active in answering and trial.rung.old == 100):
        return live
    moved = live.with_clusters(state.promoting(trial.cluster, context.client.now(), live.deletion_delay))
    return moved.without_trial().with_state(active_config=state.trial_config, active_options={})


def _has_proved_itself(context: Context, live: ServiceRecord, clusters: Mapping[str, ClusterRecord]) -> bool:
    observer, name, trial = ServiceObserver(context), live.state.active, live.trial
    views = observer.views(live, clusters)
    serve = views[name].serve
    if not serve:
        # Of a record with no operation, nothing else is known.
        return not phase_of(live)
    if not (serve.all_run and has_config(serve, target_of(live, clusters).config, live.state.sent.get(name))):
        return False
    if not (trial and trial.is_exposed and live.release.analysis.seconds):
        return True
    comparison, lag = Gauge(observer).compare(live, trial, views), report_seconds(clusters[name].spec)
    return has_stood_up(live, comparison, lag, context.client.now())

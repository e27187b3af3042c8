"""What an edit stores about how its version is to be released."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ...._common.errors import RayOpsError
from ...._common.objects import Json
from ...._common.words import listed
from ...._engine.context import Context
from ...._manifest.raycluster.kueue import QUEUE
from ...._ray.pod_cache import PodCache
from ...._render.objects.service_endpoints import render_stable_services
from ...._store.raycluster import ClusterRecord
from ...._store.rayservice import ServiceRecord
from ...._store.trial import ALL_AT_ONCE, Release, Sizes
from ...raycluster.edit.preflight import QuotaExceeded
from ..outcome import has_a_way_back
from ..target import target_of
from .gateway import can_weigh
from .ladder import build_ladder, sizes_of
from .options import ReleaseOptions
from .peak import as_rendered, check_quota, peak_of, stages

_SETTLING_SECONDS = 30.0


def with_release(
    context: Context, service: ServiceRecord, clusters: Mapping[str, ClusterRecord], options: ReleaseOptions
) -> ServiceRecord:
    """A trial that has moved traffic or workers stays until it is undone. Any other makes way for the new one."""
    state, earlier, release = service.state, service.trial, Release(options.analysis)
    old_sizes = full_sizes(service, clusters)
    if state.pending and state.active in clusters and has_a_way_back(service):
        release = _on_a_new_cluster(context, service, clusters, options, old_sizes)
    elif state.pending and options.canary is not None:
        _do_without_steps(context, service, options.canary)
    service = service.with_state(release=release.to_json(), smoke_test=options.smoke_test or {}, findings={})
    if earlier and has_to_be_undone(service):
        return service.with_trial(is_withdrawn=True)
    service = with_next_trial(service, clusters, old_sizes)
    if earlier and earlier.is_exposed and service.trial and not service.trial.ladder:
        # What answers now is not the version that this one has to be as good as.
        return service.with_trial(is_tainted=True, began=context.client.now(), baseline=earlier.baseline)
    return service


def full_sizes(service: ServiceRecord, clusters: Mapping[str, ClusterRecord]) -> Sizes:
    """Of the active cluster, before any trial changed it."""
    active = clusters.get(service.state.active)
    return service.trial.old_sizes if service.trial else sizes_of(active.spec) if active else {}


def takes_more_care(context: Context, live: ServiceRecord, options: ReleaseOptions) -> bool:
    """Whether a run that finds its version under way has a smoke test or steps to add, while there is still time."""
    trial, release = live.trial, live.release
    has_steps = release.pause or release.in_steps
    canary = options.canary_for(live.spec) if options.canary is not None else None
    adds_steps = trial and canary and (canary.pause > release.pause or not has_steps)
    added = ["smoke_test"] * (options.smoke_test not in (None, live.state.smoke_test)) + ["canary"] * bool(adds_steps)
    if added and trial and trial.is_exposed:
        context.warnings.append(f"{listed(added)}: has no effect, since this version already gets traffic.")
        return False
    return bool(added)


def _do_without_steps(context: Context, service: ServiceRecord, canary: Json) -> None:
    if canary.get("pause") and service.state.active:
        raise RayOpsError(
            f"canary.pause cannot hold, since no version of RayService {service.name} is known to work. Nothing was "
            "changed. Deploy this one without the pause."
        )
    context.notes.append("canary has no effect on this deploy, since there is no working version to share the traffic.")


def has_to_be_undone(service: ServiceRecord) -> bool:
    trial = service.trial
    return bool(trial and trial.ladder and (trial.is_exposed or trial.in_steps))


def with_next_trial(service: ServiceRecord, clusters: Mapping[str, ClusterRecord], old_sizes: Sizes) -> ServiceRecord:
    """There is none for a change that leaves the version as it is, or where no other has served."""
    service, state, release = service.without_trial(), service.state, service.release
    if not has_a_way_back(service) or (state.pending and not release.ladder):
        return service
    config = target_of(service, clusters).config
    if not state.pending and config == state.active_config:
        return service
    return service.with_state(trial_config=config if state.pending else {}).with_trial(
        cluster=state.target,
        old_sizes=old_sizes,
        new_sizes=release.sizes,
        ladder=release.ladder,
        by_route=release.by_route,
        routed=0 if state.pending else None,
    )


def _on_a_new_cluster(
    context: Context, service: ServiceRecord, clusters: Mapping[str, ClusterRecord], options: ReleaseOptions, old: Sizes
) -> Release:
    active, canary = clusters[service.state.active], options.canary_for(service.spec)
    spec, sizes = target_of(service, clusters).spec(), _new_sizes(service.cluster_fields(), old)
    if not canary:
        peak = peak_of(stages(ALL_AT_ONCE, (active.spec, old), (spec, sizes)))
        return Release(options.analysis, ALL_AT_ONCE, sizes=sizes, peak=peak)
    _refuse_other_ports(service, render_stable_services(service.document, spec)[-1])
    if canary.max_surge < 100 and (active.spec.settings.kueue or QUEUE in spec.labels):
        context.warnings.append(
            "Both clusters keep their full size during the steps, since Kueue admits each as a whole."
        )
        canary = canary._replace(max_surge=100)
    ladder = build_ladder(canary.steps, canary.max_surge, [count for _, count in sizes.values()])
    on_the_way, by_route = stages(ladder, (active.spec, old), (spec, sizes)), can_weigh(context.client, service)
    _check_quota(context, on_the_way, active, [*map(context.pods, clusters)])
    return Release(options.analysis, ladder, canary.interval, canary.pause, by_route, sizes, peak_of(on_the_way))


def _check_quota(
    context: Context, on_the_way: list[Counter[str]], active: ClusterRecord, caches: list[PodCache]
) -> None:
    pods = {uid: pod for cache in caches for uid, pod in cache.pods.items()}
    try:
        check_quota(context.client, on_the_way, as_rendered(active.spec, pods.values()))
    except QuotaExceeded as error:
        # Another driver may have made a Pod since they were listed, which the quota would count as a stranger's.
        for cache in caches:
            cache.refresh()
        if pods.keys() != {uid for cache in caches for uid in cache.pods}:
            error.patience = _SETTLING_SECONDS
        raise


def _new_sizes(fields: Json, old: Sizes) -> Sizes:
    """Where the live count rules, a new cluster gets as large as the one whose traffic it takes."""
    sizes = {}
    for group in fields.get("workerGroupSpecs", ()):
        name, least, count = group["groupName"], group.get("minReplicas", 0), group.get("replicas", 0)
        if name in old and (fields.get("enableInTreeAutoscaling") or "replicas" not in group):
            count = old[name][1]
        sizes[name] = [least, min(max(count, least), group.get("maxReplicas", max(count, least)))]
    return sizes


def _refuse_other_ports(service: ServiceRecord, new_service: Json) -> None:
    old, new = (
        {str(port["targetPort"]) for port in one["spec"]["ports"]}
        for one in (service.state.active_options["services"][-1], new_service)
    )
    if old - new:
        raise RayOpsError(
            f"An upgrade in steps puts both versions behind one Service, and the new one does not serve on port "
            f"{min(old - new)}. Nothing was changed. Change the port in a deploy of its own, with no steps."
        )

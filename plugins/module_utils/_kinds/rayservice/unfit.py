"""Why a cluster will not do for an edit, although its spec may fit."""

from __future__ import annotations

from collections.abc import Mapping

from ..._common.errors import RayOpsError
from ..._common.words import listed
from ..._engine.context import Context
from ..._manifest.raycluster.kueue import QUEUE
from ..._manifest.rayservice.serve_config import PATH as SERVE_CONFIG
from ..._manifest.rayservice.serve_config import serve_config
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord
from ..raycluster.kueue.entry import has_kueue
from .release.begin import has_to_be_undone
from .release.options import ReleaseOptions
from .target import needs_another_workload

Clusters = Mapping[str, ClusterRecord]
#: By cluster.
Reasons = dict[str, list[str]]


def outgrown_clusters(context: Context, service: ServiceRecord, clusters: Clusters, stale: Reasons) -> Reasons:
    active, is_running = service.state.active, not service.spec.get("suspend")
    if active in stale and is_running and service.spec.get("upgradeStrategy", {}).get("type") == "None":
        raise RayOpsError(
            f"RayCluster {active} runs older code than {listed(stale[active])} has, and "
            "spec.upgradeStrategy.type: None allows no new cluster. Nothing was changed. Set it to NewCluster, or "
            "deploy with state: suspended and then resume. A ConfigMap that needs no new Pods can go in another file."
        )
    is_labelled = QUEUE in service.document["metadata"].get("labels", {})
    outgrown = {
        name: needs_another_workload(service, cluster, context.pods(name).pods.values())
        for name, cluster in clusters.items()
        if cluster.spec.settings.kueue or (is_labelled and has_kueue(context.client))
    }
    for name in clusters:
        # Only a new head brings it back, and only a new cluster does that with no failed request.
        if any(pod.is_head and pod.ended_sidecars for pod in context.pods(name).pods.values()):
            outgrown[name] = ["the end of its head's sidecar"]
    return {**outgrown, **stale}


def unfit_for_the_release(
    live: ServiceRecord, service: ServiceRecord, clusters: Clusters, options: ReleaseOptions, *, goes_on: bool
) -> Reasons:
    state, trial = live.state, live.trial
    if goes_on:
        # The same version is not begun anew, and needs none of the options that it was begun with.
        return {name: ["the upgrade that is under way"] for name in clusters if state.pending and name != state.pending}
    in_steps, unfit = bool(options.canary_for(service.spec)), {}
    # Undoing a trial gives its cluster up, also one that is only named yet.
    undone = [trial.cluster] if trial and has_to_be_undone(live) else []
    for name in {*undone, *(clusters if in_steps and state.active else ())} - {state.active}:
        unfit[name] = ["its part in an earlier upgrade"]
    served = state.active_config or serve_config(live.document)
    if options.needs_a_new_cluster and serve_config(service.document) != served:
        unfit[state.active] = [SERVE_CONFIG]
    return unfit

"""Chooses the cluster that is to run a RayService's spec, and what that cluster is given."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.words import listed
from ..._manifest.raycluster.kueue import QUEUE
from ..._manifest.raycluster.model import ClusterSpec, Settings, cluster_spec
from ..._manifest.rayservice.serve_config import serve_config
from ..._ray.pods import Pod
from ..._render.objects.service_cluster import private_cluster
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord, ServiceState
from ..raycluster.kueue.members import living_pod_group, misfits
from .fit import (
    fields_needing_a_new_cluster,
    shared_storage,
    start_options,
    with_counts,
    with_inherited_counts,
    with_start_options,
)


class Target(NamedTuple):
    #: The RayCluster.
    document: Json
    settings: Json
    #: What Serve is sent.
    config: Json

    @property
    def name(self) -> str:
        return str(self.document["metadata"]["name"])

    def spec(self) -> ClusterSpec:
        return cluster_spec(self.document, Settings.from_json(self.settings))


class Choice(NamedTuple):
    state: ServiceState
    #: The fields for which the active cluster does not fit.
    fields: list[str]


def choose_cluster(
    service: ServiceRecord,
    state: ServiceState,
    clusters: Mapping[str, ClusterRecord],
    outgrown: Mapping[str, list[str]] | None = None,
) -> Choice:
    """`clusters` are those of `state` that exist. `outgrown` says why one will not do, although its spec fits."""
    state = state.retiring([name for name, cluster in clusters.items() if cluster.deleting])
    if service.spec.get("suspend"):
        return Choice(state.without(set(state.names) - set(clusters)).retiring(list(clusters)), [])
    options = start_options(serve_config(service.document))
    # A pending cluster that is only named yet keeps its name: the run that named it may be about to make it.
    is_unmade = state.pending not in clusters and state.started_with.get(state.pending) == options
    unmade = [state.pending] if is_unmade else []
    state = state.without(set(state.names) - {*clusters, *unmade})
    usable = [name for name in state.names if name in clusters and not clusters[name].deleting]
    found = {name: _changed_fields(service, state, clusters[name]) for name in usable}
    of_active = found.get(state.active, [])
    if state.active and service.spec.get("upgradeStrategy", {}).get("type") == "None":
        return Choice(state.aiming_at(state.active), of_active)
    found = {name: fields or (outgrown or {}).get(name, []) for name, fields in found.items()}
    of_active = found.get(state.active, [])
    reusable = [
        *(name for name in usable if not found[name]),
        *(name for name in unmade if name not in (outgrown or {})),
    ]
    state = state.aiming_at(reusable[0]) if reusable else state.with_new_cluster(service, options)
    if state.pending and state.active:
        _refuse_shared_storage(service, clusters[state.active], of_active)
    return Choice(state, of_active)


def target_of(service: ServiceRecord, clusters: Mapping[str, ClusterRecord]) -> Target:
    state = service.state
    wanted, live = _wanted(service, state.target), clusters.get(state.target)
    if live and _changed_fields(service, state, live):
        # Upgrades are turned off, so this cluster stays as it was built.
        document = {**live.document, "spec": with_counts(live.wanted().document["spec"], wanted.document["spec"])}
        config = with_start_options(wanted.config, state.started_with.get(live.name, {}))
        return Target(document, live.state.settings, config)
    if not live and state.active in clusters:
        active = clusters[state.active]
        spec = with_inherited_counts(wanted.document["spec"], active.document["spec"])
        settings = {**wanted.settings, "avoided_nodes": active.state.settings.get("avoided_nodes")}
        return wanted._replace(document={**wanted.document, "spec": spec}, settings=settings)
    return wanted


def needs_another_workload(service: ServiceRecord, cluster: ClusterRecord, pods: Collection[Pod]) -> list[str]:
    """What Kueue cannot change for a cluster that it has admitted. One that still waits is changed in place."""
    wanted, live = _wanted(service, cluster.name), cluster.spec
    spec = wanted._replace(settings={**cluster.state.settings, **wanted.settings}).spec()
    pod_group = living_pod_group(pods)
    if not any(pod.ray_running for pod in pods):
        return []
    if not pod_group:
        return [f"the label {QUEUE}"] if spec.labels.get(QUEUE) and not live.labels.get(QUEUE) else []
    # A count that the manifest leaves out stays as it is.
    written = {group["groupName"] for group in spec.raw.get("workerGroupSpecs", ()) if "replicas" in group}
    counts = {group.name: group.replicas for group in live.groups if group.name not in written}
    groups = tuple(dataclasses.replace(one, replicas=counts.get(one.name, one.replicas)) for one in spec.groups)
    known = misfits(pod_group, live)
    return [cause for cause in misfits(pod_group, dataclasses.replace(spec, groups=groups)) if cause not in known]


def _wanted(service: ServiceRecord, name: str) -> Target:
    document = service.child_document("RayCluster", name, private_cluster(service.spec["rayClusterConfig"]))
    config = serve_config(service.document)
    head_only = {"head_only_proxy": True} if config.get("proxy_location") == "HeadOnly" else {}
    return Target(document, {**service.state.settings, **head_only}, config)


def _changed_fields(service: ServiceRecord, state: ServiceState, cluster: ClusterRecord) -> list[str]:
    wanted, live = _wanted(service, cluster.name), cluster.spec
    settings = {**cluster.state.settings, **wanted.settings}
    spec = dataclasses.replace(wanted._replace(settings=settings).spec(), uid=live.uid)
    return fields_needing_a_new_cluster(live, spec, state.started_with.get(cluster.name, {}), wanted.config)


def _refuse_shared_storage(service: ServiceRecord, active: ClusterRecord, causes: list[str]) -> None:
    field = shared_storage(_wanted(service, service.name).spec(), active.spec)
    if field:
        is_code = any(cause.startswith("ConfigMap ") for cause in causes)
        instead = " A ConfigMap that needs no new Pods can go in another file." if is_code else ""
        raise RayOpsError(
            f"The change to {listed(causes)} needs a new cluster, which {field} would make share its GCS state with "
            f"the active one, {active.name}. Nothing was changed. Remove that field, or give it a new value.{instead}"
        )

"""Chooses the cluster that is to run a RayService's spec, and what that cluster is given."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.words import listed
from ..._manifest.raycluster.model import ClusterSpec, Settings, cluster_spec
from ..._manifest.rayservice.serve_config import serve_config
from ..._render.service_cluster import private_cluster
from ..._store.raycluster import Record
from ..._store.workload import Workload
from .fit import misfits, shared_storage, start_options, with_counts, with_inherited_counts, with_start_options
from .roster import Roster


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
    roster: Roster
    #: The fields for which the active cluster does not fit.
    misfits: list[str]


def choose_cluster(workload: Workload, roster: Roster, clusters: Mapping[str, Record]) -> Choice:
    """`clusters` are those of the roster that exist."""
    roster = roster.retiring([name for name, cluster in clusters.items() if cluster.deleting])
    if workload.spec.get("suspend"):
        return Choice(roster.without(set(roster.names) - set(clusters)).retiring(list(clusters)), [])
    options = start_options(serve_config(workload.document))
    # A pending cluster that is only named yet keeps its name: the run that named it may be about to make it.
    is_unmade = roster.pending not in clusters and roster.started_with.get(roster.pending) == options
    unmade = [roster.pending] if is_unmade else []
    roster = roster.without(set(roster.names) - {*clusters, *unmade})
    usable = [name for name in roster.names if name in clusters and not clusters[name].deleting]
    found = {name: _misfits(workload, roster, clusters[name]) for name in usable}
    of_active = found.get(roster.active, [])
    if roster.active and workload.spec.get("upgradeStrategy", {}).get("type") == "None":
        return Choice(roster.aiming_at(roster.active), of_active)
    reusable = [*(name for name in usable if not found[name]), *unmade]
    roster = roster.aiming_at(reusable[0]) if reusable else roster.with_new_cluster(workload, options)
    if roster.pending and roster.active:
        _refuse_shared_storage(workload, clusters[roster.active], of_active)
    return Choice(roster, of_active)


def target_of(workload: Workload, clusters: Mapping[str, Record]) -> Target:
    roster = Roster.of(workload)
    wanted, live = _wanted(workload, roster.target), clusters.get(roster.target)
    if live and _misfits(workload, roster, live):
        # Upgrades are turned off, so this cluster stays as it was built.
        document = {**live.document, "spec": with_counts(live.wanted().document["spec"], wanted.document["spec"])}
        config = with_start_options(wanted.config, roster.started_with.get(live.name, {}))
        return Target(document, live.state.settings, config)
    if not live and roster.active in clusters:
        spec = with_inherited_counts(wanted.document["spec"], clusters[roster.active].document["spec"])
        return wanted._replace(document={**wanted.document, "spec": spec})
    return wanted


def _wanted(workload: Workload, name: str) -> Target:
    document = workload.cluster_document(name, private_cluster(workload.spec["rayClusterConfig"]))
    return Target(document, workload.state.get("settings", {}), serve_config(workload.document))


def _misfits(workload: Workload, roster: Roster, cluster: Record) -> list[str]:
    wanted, live = _wanted(workload, cluster.name), cluster.spec()
    settings = {**cluster.state.settings, **wanted.settings}
    spec = dataclasses.replace(wanted._replace(settings=settings).spec(), uid=live.uid)
    return misfits(live, spec, roster.started_with.get(cluster.name, {}), wanted.config)


def _refuse_shared_storage(workload: Workload, active: Record, causes: list[str]) -> None:
    field = shared_storage(_wanted(workload, workload.name).spec(), active.spec())
    if field:
        raise RayOpsError(
            f"The change to {listed(causes)} needs a new cluster, which {field} would make share its GCS state with "
            f"the active one, {active.name}. Nothing was changed. Remove that field, or give it a new value."
        )

"""How a task changes a RayService's record: the spec, and the cluster that is to run it."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import NamedTuple

from ..._common.words import listed
from ..._engine.context import Context, no_such
from ..._engine.objects.others import plan_others
from ..._engine.proposal import RecordEdit
from ..._engine.revisions import Cause, with_revision
from ..._manifest.raycluster.kueue import QUEUE
from ..._render.objects.service_endpoints import stable_service_names
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord
from ..._store.records import read_record
from ..owner.edit import OwnerChange
from ..owner.reconcile import begin
from ..raycluster.kueue.entry import has_kueue
from ..raycluster.observe.config import config_stamps, with_config
from .exposure import refuse_to_open, with_exposing_field_noted
from .observe import cluster_with_traffic, own_clusters
from .plan import ServicePolicy
from .reconcile import ServiceReconciler
from .target import choose_cluster, needs_another_workload, target_of


class ServiceEdit(NamedTuple):
    change: OwnerChange
    cause: Cause
    restart_on_config_change: bool


def begin_service(
    context: Context, name: str, asked: ServiceEdit, policy: ServicePolicy, *, check_mode: bool
) -> ServiceRecord:
    """Returns the service as it is stored or, in check mode, would be."""
    client, change = context.client, asked.change
    live = read_record(client, ServiceRecord, name)
    if not live and not change.document:
        raise no_such(ServiceRecord.KIND, client, name)
    active = own_clusters(client, live).get(live.state.active) if live and asked.restart_on_config_change else None
    if active:
        pods = context.pods(active.name).pods.values()
        stamps = config_stamps(with_config(client, active, change.others), pods, with_head=True)
        change = dataclasses.replace(change, settings={**change.settings, **stamps})
    service, fields = _edited(context, live or ServiceRecord(change.document or {}), change)
    service = with_revision(client, live, service, asked.cause)
    edit, state = RecordEdit(live, service, plan_others(client, change.others)), service.state
    service = begin(context, edit, partial(ServiceReconciler, policy=policy), check_mode=check_mode)
    if fields and state.pending:
        context.diff += f"Cluster {state.pending} replaces {state.active}, because of {listed(fields)}\n"
    elif fields:
        context.warnings += [
            f"{field}: is not applied, because that needs a new cluster and spec.upgradeStrategy.type is None. "
            "Set it to NewCluster, or suspend and resume the service."
            for field in fields
        ]
    return service


def _edited(context: Context, live: ServiceRecord, change: OwnerChange) -> tuple[ServiceRecord, list[str]]:
    """Also returns the fields for which the active cluster does not fit."""
    client = context.client
    service = change.apply(live, stays_suspended=bool(live.spec.get("suspend")))
    names = dict.fromkeys([*service.state.services, *stable_service_names(service.document)])
    service = with_exposing_field_noted(service.with_state(services=tuple(names)))
    clusters = own_clusters(client, service)
    state, now, delay = service.state, client.now(), service.deletion_delay
    with_traffic = cluster_with_traffic(client, service) if clusters else ""
    if with_traffic in clusters:
        state = state.promoting(with_traffic, now, delay)
    is_labelled = QUEUE in service.document["metadata"].get("labels", {})
    outgrown = {
        name: needs_another_workload(service, cluster, context.pods(name).pods.values())
        for name, cluster in clusters.items()
        if cluster.spec.settings.kueue or (is_labelled and has_kueue(client))
    }
    for name in clusters:
        # Only a new head brings it back, and only a new cluster does that with no failed request.
        if any(pod.is_head and pod.ended_sidecars for pod in context.pods(name).pods.values()):
            outgrown[name] = ["the end of its head's sidecar"]
    state, fields = choose_cluster(service, state.due_by(now + delay if delay else 0), clusters, outgrown)
    # Something else may have the name, such as a cluster that an earlier service of this name left behind.
    while state.pending and state.pending not in clusters:
        found = read_record(client, ClusterRecord, state.pending)
        if not found or service.owns(found.metadata):
            break
        state = choose_cluster(service, state.without([state.pending]), clusters, outgrown).state
    if not state.pending and state.active in clusters:
        refuse_to_open(live, service, clusters[state.active].spec)
    if state.pending and live.uid and live.state.target == state.active and state.active in clusters:
        state = dataclasses.replace(state, active_config=target_of(live, clusters).config)
    return service.with_clusters(state), fields

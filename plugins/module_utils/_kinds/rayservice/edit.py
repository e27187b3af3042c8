"""How a task changes a RayService's record: the spec, and the cluster that is to run it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from ..._common.words import listed
from ..._engine.context import Context, no_such
from ..._engine.driver import begin
from ..._engine.objects.others import plan_others
from ..._engine.operation import DONE, FAILED, Operation, phase_of, started
from ..._engine.proposal import Proposal
from ..._engine.revisions import Cause, with_revision
from ..._manifest.raycluster.kueue import QUEUE
from ..._ray.serve_state import RUNNING, has_config
from ..._render.objects.service_endpoints import stable_service_names
from ..._store.history import Revision, outcome_of, with_outcome
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord
from ..._store.records import read_record
from ..owner.edit import OwnerChange
from ..owner.kind import Terms
from ..raycluster.kueue.entry import has_kueue
from ..raycluster.observe.config import config_stamps, with_config
from ..raycluster.status.compute import holds
from .exposure import refuse_to_open, with_exposing_field_noted
from .kind import ServiceKind
from .observe import ServiceObserver, own_clusters, read_serve_service
from .outcome import following_the_traffic, selected_by
from .plan import EXCLUDES_HEAD
from .target import choose_cluster, needs_another_workload, target_of


class ServiceEdit(NamedTuple):
    change: OwnerChange
    cause: Cause
    restart_on_config_change: bool


def going_back(change: OwnerChange, live: ServiceRecord, revision: Revision) -> OwnerChange:
    settings = {
        key: value for key, value in revision.settings.items() if value is not None or key in live.state.settings
    }
    return dataclasses.replace(change, document=revision.document, settings={**settings, **change.settings})


def is_rolling(service: ServiceRecord) -> bool:
    return bool(service.state.pending or service.state.retired or not holds(service.status, "Ready"))


def begin_service(context: Context, name: str, asked: ServiceEdit, terms: Terms, *, check_mode: bool) -> ServiceKind:
    proposal, fields = _propose(context, name, asked, terms)
    kind = begin(context, proposal, partial(ServiceKind, terms=terms, may_retry=True), check_mode=check_mode)
    state = proposal.target.state
    if fields and state.pending:
        context.diff += f"Cluster {state.pending} replaces {state.active}, because of {listed(fields)}\n"
    elif fields:
        context.warnings += [
            f"{field}: is not applied, because that needs a new cluster and spec.upgradeStrategy.type is None. "
            "Set it to NewCluster, or suspend and resume the service."
            for field in fields
        ]
    return kind


def _propose(
    context: Context, name: str, asked: ServiceEdit, terms: Terms
) -> tuple[Proposal[ServiceRecord], list[str]]:
    """Also returns the fields for which the active cluster does not fit."""
    client, change = context.client, asked.change
    live = read_record(client, ServiceRecord, name)
    if not live and not change.document:
        raise no_such(ServiceRecord.KIND, client, name)
    clusters = own_clusters(context, live) if live else {}
    if live and asked.restart_on_config_change and (active := clusters.get(live.state.active)):
        pods = context.pods(active.name).pods.values()
        stamps = config_stamps(with_config(client, active, change.others), pods, with_head=True)
        change = dataclasses.replace(change, settings={**change.settings, **stamps})
    before = live or ServiceRecord(change.document or {})
    if clusters:
        before = following_the_traffic(before, selected_by(read_serve_service(client, before)), clusters, client.now())
    service, fields = _edited(context, before, change, clusters)
    others = plan_others(client, change.others)
    if Proposal(live, service).is_an_edit or phase_of(service) == FAILED:
        service = with_revision(client, live, _with_what_served(context, before, service, clusters), asked.cause)
        timeout = terms.timeout if terms.wait or service.state.pending else None
        only_stops = {"rolls": False} if service.spec.get("suspend") else {}
        service = started(service, Operation(timeout=timeout, terms=only_stops), client.now())
    return Proposal(live, service, others), fields


def _with_what_served(
    context: Context, live: ServiceRecord, service: ServiceRecord, clusters: Mapping[str, ClusterRecord]
) -> ServiceRecord:
    """Notes the active cluster's config and the outcome of its revision, which nobody may have waited for."""
    phase, name = phase_of(live), live.state.active
    if name not in clusters or live.state.pending or phase == FAILED:
        is_unproven = live.uid and not (phase or live.spec.get("suspend") or outcome_of(live))
        return with_outcome(service, "running") if is_unproven else service
    config = target_of(live, clusters).config
    if phase != DONE:
        serve = ServiceObserver(context).views(live, clusters)[name].serve
        runs = serve and serve.with_status(RUNNING) == sorted(serve.applications)
        # Of a record with no operation, nothing else is known while Serve cannot be asked.
        if not (runs and has_config(serve, config, live.state.sent.get(name)) if serve else not phase):
            return with_outcome(service, outcome_of(live) or "running")
        service = with_outcome(service, "succeeded")
    options = {EXCLUDES_HEAD: bool(live.spec.get(EXCLUDES_HEAD))}
    return service.with_state(active_config=config, active_options=options) if service.state.active == name else service


def _edited(
    context: Context, live: ServiceRecord, change: OwnerChange, clusters: Mapping[str, ClusterRecord]
) -> tuple[ServiceRecord, list[str]]:
    client = context.client
    service = change.apply(live, stays_suspended=bool(live.spec.get("suspend")))
    names = dict.fromkeys([*service.state.services, *stable_service_names(service.document)])
    service = with_exposing_field_noted(service.with_state(services=tuple(names)))
    state, now, delay = service.state, client.now(), service.deletion_delay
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
    return service.with_clusters(state), fields

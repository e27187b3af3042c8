"""How a task changes a RayService's record: the spec, and the cluster that is to run it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.words import listed
from ..._engine.context import Context, no_such
from ..._engine.driver import begin
from ..._engine.objects.others import plan_others
from ..._engine.operation import FAILED, RUNNING, Operation, phase_of, started
from ..._engine.proposal import Proposal
from ..._engine.revisions import Cause, with_revision
from ..._manifest.raycluster.kueue import QUEUE
from ..._manifest.rayservice.serve_config import PATH as SERVE_CONFIG
from ..._manifest.rayservice.serve_config import serve_config
from ..._render.objects.service_endpoints import stable_service_names
from ..._store.history import current_revision, outcome_of
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord
from ..._store.records import read_record
from ..owner.edit import OwnerChange
from ..owner.kind import Terms
from ..raycluster.kueue.entry import has_kueue
from ..raycluster.observe.config import config_stamps, with_config
from .code.config_maps import find_code_change, plan_copies
from .code.packages import Package, with_packages_noted
from .exposure import refuse_to_open, with_exposing_field_noted
from .kind import ServiceKind
from .observe import own_clusters, read_serve_service
from .outcome import following_the_traffic, has_a_way_back, selected_by
from .release.begin import has_to_be_undone, with_release
from .release.gateway import with_gateway
from .release.options import ReleaseOptions
from .release.report import describe_steps
from .served import with_what_served, without_a_dead_end
from .target import choose_cluster, needs_another_workload

Clusters = Mapping[str, ClusterRecord]
#: By cluster, why it will not do although its spec may fit.
Reasons = dict[str, list[str]]


class ServiceEdit(NamedTuple):
    change: OwnerChange
    cause: Cause
    restart_on_config_change: bool
    options: ReleaseOptions
    package: Package | None


class _Proposed(NamedTuple):
    proposal: Proposal[ServiceRecord]
    #: The fields for which the active cluster does not fit.
    fields: list[str]
    #: Whether it leaves a failed revision alone.
    only_heals: bool = False


def begin_service(context: Context, name: str, asked: ServiceEdit, terms: Terms, *, check_mode: bool) -> ServiceKind:
    proposal, fields, only_heals = _propose(context, name, asked, terms)
    make_kind = partial(ServiceKind, terms=terms, may_retry=True, package=asked.package)
    kind = begin(context, proposal, make_kind, check_mode=check_mode)
    kind.accepts_failure, service = only_heals, proposal.target
    if only_heals:
        context.warnings.append(
            f"Revision {current_revision(service).number} of RayService {name} has failed, so revision "
            f"{service.state.active_options['revision']} goes on serving. To try it again, deploy its manifest."
        )
    if fields and service.state.pending:
        steps = list(describe_steps(service))
        replaces = f"Cluster {service.state.pending} replaces {service.state.active}, because of {listed(fields)}"
        context.diff += "".join(f"{line}\n" for line in (replaces, *steps))
        context.notes += steps * check_mode
    elif fields:
        context.warnings += [
            f"{field}: is not applied, because that needs a new cluster and spec.upgradeStrategy.type is None. "
            "Set it to NewCluster, or suspend and resume the service."
            for field in fields
        ]
    return kind


def _propose(context: Context, name: str, asked: ServiceEdit, terms: Terms) -> _Proposed:
    client = context.client
    live = read_record(client, ServiceRecord, name)
    if not live and not asked.change.document:
        raise no_such(ServiceRecord.KIND, client, name)
    before, clusters = live or ServiceRecord(asked.change.document or {}), own_clusters(context, live) if live else {}
    if clusters:
        before = following_the_traffic(before, selected_by(read_serve_service(client, before)), clusters, client.now())
    code = find_code_change(context, before, clusters, asked.change.others)
    settings = {**asked.change.settings, **code.settings, **_restart_stamps(context, before, clusters, asked)}
    change = dataclasses.replace(asked.change, settings=settings)
    service = change.apply(before, stays_suspended=bool(before.spec.get("suspend")))
    has_failed = phase_of(before) == FAILED and outcome_of(before) == "failed" and has_a_way_back(before)
    if has_failed and not change.document and service.asks() == before.asks() and before.state.active in clusters:
        return _Proposed(Proposal(live, service), [], only_heals=True)
    asked.options.check_against(service.document)
    goes_on = phase_of(before) == RUNNING and _version(service) == _version(before)
    if not goes_on:
        before = without_a_dead_end(context, before, clusters)
        service = change.apply(before, stays_suspended=bool(before.spec.get("suspend")))
    outgrown = _outgrown(context, service, clusters, code.stale)
    for cluster, why in _unfit_for_the_release(before, service, clusters, asked.options, goes_on=goes_on).items():
        outgrown[cluster] = outgrown.get(cluster) or why
    service, fields = _with_cluster(context, before, with_gateway(context, service), clusters, outgrown)
    others = plan_others(client, change.others)
    if not (Proposal(live, service).is_an_edit or phase_of(service) == FAILED):
        return _Proposed(Proposal(live, service, others), fields)
    keeps_its_release = goes_on and service.state.target == before.state.target
    service = service if keeps_its_release else with_what_served(context, before, service, clusters)
    service, unused = with_packages_noted(client, with_revision(client, live, service, asked.cause), asked.package)
    copies = plan_copies(client, service, live, others) if live else []
    timeout = terms.timeout if terms.wait or service.state.pending else None
    only_stops = {"rolls": False} if service.spec.get("suspend") else {}
    service = started(service, Operation(timeout=timeout, terms=only_stops), client.now())
    service = service if keeps_its_release else with_release(context, service, clusters, asked.options)
    return _Proposed(Proposal(live, service, [*unused, *copies, *others]), fields)


def _version(service: ServiceRecord) -> object:
    """What a cluster that is on its way up has to stay."""
    spec = service.spec
    return spec["rayClusterConfig"], spec["serveConfigV2"], spec.get("suspend"), service.state.settings


def _restart_stamps(context: Context, live: ServiceRecord, clusters: Clusters, asked: ServiceEdit) -> Json:
    active = clusters.get(live.state.active)
    if not (active and asked.restart_on_config_change):
        return {}
    record = with_config(context.client, active, asked.change.others)
    return config_stamps(record, context.pods(active.name).pods.values(), with_head=True)


def _outgrown(context: Context, service: ServiceRecord, clusters: Clusters, stale: Reasons) -> Reasons:
    active, is_running = service.state.active, not service.spec.get("suspend")
    if active in stale and is_running and service.spec.get("upgradeStrategy", {}).get("type") == "None":
        raise RayOpsError(
            f"RayCluster {active} runs older code than {listed(stale[active])} has, and "
            "spec.upgradeStrategy.type: None allows no new cluster. Nothing was changed. Set it to NewCluster, or "
            "deploy with state: suspended and then resume."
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


def _unfit_for_the_release(
    live: ServiceRecord, service: ServiceRecord, clusters: Clusters, options: ReleaseOptions, *, goes_on: bool
) -> Reasons:
    state, trial = live.state, live.trial
    if goes_on:
        # The same version is not begun anew, and needs none of the options that it was begun with.
        return {name: ["the upgrade that is under way"] for name in clusters if state.pending and name != state.pending}
    in_steps, unfit = bool(options.canary_for(service.spec)), {}
    for name in clusters.keys() - {state.active}:
        if (in_steps and state.active) or (trial and name == trial.cluster and has_to_be_undone(live)):
            unfit[name] = ["its part in an earlier upgrade"]
    served = state.active_config or serve_config(live.document)
    if options.needs_a_new_cluster and serve_config(service.document) != served:
        unfit[state.active] = [SERVE_CONFIG]
    return unfit


def _with_cluster(
    context: Context, live: ServiceRecord, service: ServiceRecord, clusters: Clusters, outgrown: Reasons
) -> tuple[ServiceRecord, list[str]]:
    client = context.client
    names = dict.fromkeys([*service.state.services, *stable_service_names(service.document)])
    service = with_exposing_field_noted(service.with_state(services=tuple(names)))
    state, now, delay = service.state, client.now(), service.deletion_delay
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

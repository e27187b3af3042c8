"""How a task changes a RayService's record: the spec, and the cluster that is to run it."""

from __future__ import annotations

import dataclasses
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
from ..._ray.jobs import LocalCode
from ..._render.objects.service_endpoints import stable_service_names
from ..._store.history import current_revision, outcome_of
from ..._store.raycluster import ClusterRecord
from ..._store.rayservice import ServiceRecord
from ..._store.records import read_record
from ..owner.edit import OwnerChange
from ..owner.kind import Terms
from ..raycluster.observe.config import config_stamps, with_config
from .code.config_maps import find_code_change, plan_copies
from .code.packages import Package, with_code, with_packages_noted
from .exposure import refuse_to_open, with_exposing_field_noted
from .kind import ServiceKind
from .observe import own_clusters, read_serve_service
from .outcome import following_the_traffic, has_a_way_back, selected_by
from .release.begin import takes_more_care, with_release
from .release.gateway import with_gateway
from .release.options import ReleaseOptions
from .release.report import describe_steps
from .served import with_what_served, without_a_dead_end
from .target import choose_cluster
from .unfit import Clusters, Reasons, outgrown_clusters, unfit_for_the_release


class ServiceEdit(NamedTuple):
    change: OwnerChange
    cause: Cause
    restart_on_config_change: bool
    options: ReleaseOptions
    code: LocalCode | None


class _Proposed(NamedTuple):
    proposal: Proposal[ServiceRecord]
    #: The fields for which the active cluster does not fit.
    fields: list[str]
    #: Whether it leaves a failed revision alone.
    only_heals: bool = False


def begin_service(context: Context, name: str, asked: ServiceEdit, terms: Terms, *, check_mode: bool) -> ServiceKind:
    live = read_record(context.client, ServiceRecord, name)
    if not live and not asked.change.document:
        raise no_such(ServiceRecord.KIND, context.client, name)
    change, package = with_code(context.client, asked.change, live, asked.code)
    proposal, fields, only_heals = _propose(context, live, asked._replace(change=change), package, terms)
    make_kind = partial(ServiceKind, terms=terms, may_retry=True, package=package)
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
        context.notes += steps if check_mode else []
    elif fields:
        context.warnings += [
            f"{field}: is not applied, because that needs a new cluster and spec.upgradeStrategy.type is None. "
            "Set it to NewCluster, or suspend and resume the service."
            for field in fields
        ]
    return kind


def _propose(
    context: Context, live: ServiceRecord | None, asked: ServiceEdit, package: Package | None, terms: Terms
) -> _Proposed:
    client, options = context.client, asked.options
    before, clusters = live or ServiceRecord(asked.change.document or {}), own_clusters(context, live) if live else {}
    if clusters:
        before = following_the_traffic(before, selected_by(read_serve_service(client, before)), clusters, client.now())
    code = find_code_change(context, before, clusters, asked.change.others)
    settings = {**asked.change.settings, **code.settings, **_restart_stamps(context, before, clusters, asked)}
    change = dataclasses.replace(asked.change, settings=settings)
    service = change.apply(before, stays_suspended=bool(before.spec.get("suspend")))
    change = dataclasses.replace(change, keeper={**change.keeper, **context.default_keeper(context, service)})
    service = service.with_keeper_options(change.keeper)
    is_same_version = _version(service) == _version(before)
    if not (change.document or service.spec.get("suspend")):
        _refuse_a_release_by_the_way(before, is_needed=not (is_same_version and before.state.active in clusters))
        if _has_withdrawn(before):
            return _Proposed(Proposal(live, service), [], only_heals=True)
    options.check_against(service.document)
    is_under_way = phase_of(before) == RUNNING and is_same_version
    starts_anew = is_under_way and takes_more_care(context, before, options)
    if not is_under_way:
        before = without_a_dead_end(context, before, clusters)
        service = change.apply(before, stays_suspended=bool(before.spec.get("suspend")))
    goes_on, outgrown = is_under_way and not starts_anew, outgrown_clusters(context, service, clusters, code.stale)
    for cluster, why in unfit_for_the_release(before, service, clusters, options, goes_on=goes_on).items():
        outgrown[cluster] = outgrown.get(cluster) or why
    service, fields = _with_cluster(context, before, with_gateway(context, service), clusters, outgrown)
    others = plan_others(client, change.others)
    if not (Proposal(live, service).is_an_edit or phase_of(service) == FAILED or starts_anew):
        return _Proposed(Proposal(live, service, others), fields)
    keeps_its_release = goes_on and service.state.target == before.state.target
    service = service if keeps_its_release else with_what_served(context, before, service, clusters)
    service, unused = with_packages_noted(client, with_revision(client, live, service, asked.cause), package)
    copies = plan_copies(client, service, live, others) if live else []
    timeout = terms.timeout if terms.wait or service.state.pending or has_a_way_back(service) else None
    only_stops = {"rolls": False} if service.spec.get("suspend") else {}
    service = started(service, Operation(timeout=timeout, terms=only_stops), client.now())
    service = service if keeps_its_release else with_release(context, service, clusters, options)
    return _Proposed(Proposal(live, service, [*unused, *copies, *others]), fields)


def _has_withdrawn(service: ServiceRecord) -> bool:
    return phase_of(service) == FAILED and outcome_of(service) == "failed" and has_a_way_back(service)


def _refuse_a_release_by_the_way(live: ServiceRecord, *, is_needed: bool) -> None:
    """With no manifest, a new setting or a lost cluster would release the stored version without its safeguards."""
    if is_needed and (_has_withdrawn(live) or (live.trial and live.state.pending)):
        what = "has been withdrawn" if _has_withdrawn(live) else "is being released"
        raise RayOpsError(
            f"Revision {current_revision(live).number} of RayService {live.name} {what}, and this task would start "
            "that anew, for its settings or for want of a cluster. Nothing was changed. Give a manifest or a "
            "revision."
        )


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

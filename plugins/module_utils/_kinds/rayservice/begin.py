"""The start of a RayService's run: choose its cluster, check everything, and only then store the record."""

from __future__ import annotations

import dataclasses
import time
from dataclasses import dataclass
from functools import partial

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.words import listed
from ..._kube.errors import Conflict
from ..._kube.resources import SERVICE
from ..._manifest.raycluster.model import HEAD_GROUP
from ..._manifest.rayservice.serve_config import with_readable_config
from ..._ray.serve_state import config_id, head_takes_traffic
from ..._reconcile.actions import ActionLog
from ..._render.service_endpoints import render_stable_services, stable_service_names
from ..._store.raycluster import Record
from ..._store.records import read_record
from ..._store.workload import Workload
from ..._store.workload_record import write_workload
from ..raycluster import model
from ..raycluster.preflight import QuotaExceeded, try_create
from .applications import SERVE_CONFIG, SERVE_LABEL, reason_to_send
from .observe import cluster_with_traffic, own_clusters
from .roster import Roster, deletion_delay
from .run import TRIES, ServiceRun
from .target import Target, choose_cluster, target_of


@dataclass(frozen=True)
class ServiceRequest:
    #: None keeps the stored spec.
    document: Json | None = None
    others: tuple[Json, ...] | None = None
    #: present, suspended, or None to leave a suspension as it is.
    state: str | None = None
    wait: bool = True
    check_mode: bool = False


def begin_service(run: ServiceRun, request: ServiceRequest) -> Workload:
    """Returns the record as it is now stored or, in check mode, would be."""
    tries = 0
    while True:
        tries += 1
        try:
            return _attempt(run, request)
        except Conflict:
            if tries == TRIES:
                raise
            time.sleep(0.05 * tries)


def _attempt(run: ServiceRun, request: ServiceRequest) -> Workload:
    live = run.read()
    clusters = own_clusters(run.client, live) if live else {}
    workload, misfits = _with_roster(run, _edited(run, request, live), clusters)
    roster, foreseen = Roster.of(workload), ActionLog()
    run.log_record(foreseen, live, workload)
    for name in roster.due(float("inf") if request.wait else time.time()):
        run.remove_cluster(workload, name, preview_in=foreseen)
    if roster.target:
        _preview(run, request, workload, target_of(workload, clusters), foreseen)
    else:
        _preview_services(run, workload, [], set(), foreseen)
    run.describe(live and _readable(live), _readable(workload), foreseen)
    if misfits and roster.pending:
        run.cursor.diff += f"Cluster {roster.pending} replaces {roster.active}, because of {listed(misfits)}\n"
    elif misfits:
        run.cursor.warnings += [
            f"{field}: is not applied, because that needs a new cluster and spec.upgradeStrategy.type is None. "
            "Set it to NewCluster, or suspend and resume the service."
            for field in misfits
        ]
    if request.check_mode:
        if workload != live:
            write_workload(run.client.dry_run(), workload)
        run.log.extend(foreseen)
        return workload
    stored = run.store(live, workload)
    run.log_record(run.log, live, workload)
    run.adopt(stored)
    return stored


def _edited(run: ServiceRun, request: ServiceRequest, live: Workload | None) -> Workload:
    name = run.cursor.name
    if live and live.state.get("deleting"):
        raise RayOpsError(f"RayService {name} is being torn down. Run the teardown to its end, then deploy again.")
    document = request.document or (live.document if live else None)
    if not document:
        raise RayOpsError(
            f"There is no RayService {name} in namespace {run.client.namespace}. "
            "Check the name and the namespace, or deploy it from a manifest first."
        )
    spec = dict(document["spec"])
    written = spec.pop("suspend", live and live.spec.get("suspend"))
    if request.state == "suspended" if request.state else written:
        spec["suspend"] = True
    workload = (live or Workload(document)).with_document({**document, "spec": spec})
    state = workload.state
    others = [f"{other['kind']} {other['metadata']['name']}" for other in request.others or ()]
    return run.with_options(workload).with_state(
        # Listed before they are made, so that none is orphaned by a change of name.
        services=list(dict.fromkeys([*state.get("services", ()), *stable_service_names(document)])),
        others=list(dict.fromkeys([*state.get("others", ()), *others])) or None,
    )


def _with_roster(run: ServiceRun, workload: Workload, clusters: dict[str, Record]) -> tuple[Workload, list[str]]:
    roster, now, delay = Roster.of(workload), time.time(), deletion_delay(workload)
    with_traffic = cluster_with_traffic(run.client, workload) if clusters else ""
    if with_traffic in clusters:
        roster = roster.promoting(with_traffic, now, delay)
    roster, misfits = choose_cluster(workload, roster.due_by(now + delay if delay else 0), clusters)
    # Something else may have the name, such as a cluster that an earlier service of this name left behind.
    while roster.pending and roster.pending not in clusters and read_record(run.client, roster.pending):
        if run.own_cluster(workload, roster.pending):
            break
        roster = choose_cluster(workload, roster.without([roster.pending]), clusters).roster
    return roster.into(workload), misfits


def _preview(run: ServiceRun, request: ServiceRequest, workload: Workload, target: Target, foreseen: ActionLog) -> None:
    roster = Roster.of(workload)
    coming = {other["metadata"]["name"] for other in request.others or ()}
    _preview_services(run, workload, render_stable_services(workload.document, target.spec()), coming, foreseen)
    try:
        run.converge_target(workload, target, request.others, preview_in=foreseen)
    except QuotaExceeded:
        # The run removes those first, and then makes the check again.
        if not roster.due(time.time()):
            raise
    view = run.observer.view(workload, target.name)
    excluded = bool(workload.spec.get("excludeHeadPodFromServeSvc"))
    if view and view.serve:
        reason = reason_to_send(view.serve, target.config, roster.sent.get(target.name), may_retry=True)
        serves = head_takes_traffic(view.serve, view.snapshot.pods, excluded=excluded, does_now=view.head_serves)
        serves = serves or (reason == model.MISSING and not excluded)
    else:
        was_sent = view and roster.sent.get(target.name) == config_id(target.config)
        reason, serves = "" if was_sent else model.MISSING, not excluded
        if view and request.check_mode:
            run.cursor.notes.append(f"Serve's part of this plan is a guess, because {view.silence}.")
    if reason:
        foreseen.add("update", SERVE_CONFIG, reason, target.name)
    if serves != bool(view and view.head_serves):
        head = view.snapshot.pods.head if view else None
        foreseen.add("update", "Pod", SERVE_LABEL, head.name if head else "", HEAD_GROUP)
    if roster.pending and roster.active and (request.wait or not deletion_delay(workload)):
        run.remove_cluster(workload, roster.active, preview_in=foreseen)


def _preview_services(
    run: ServiceRun, workload: Workload, desired: list[Json], coming: set[str], foreseen: ActionLog
) -> None:
    trial = run.client.dry_run()
    for change in run.plan_services(workload, desired, workload.state["services"]):
        # Now, so that a mistake in serveService does not show only after a cluster has been built.
        if change.verb == "create":
            try_create(partial(trial.create, SERVICE, change.body), coming)
        elif change.verb == "update":
            trial.patch(SERVICE, change.ref.name, change.body)
        foreseen.add_object(change)


def _readable(workload: Workload) -> Workload:
    return dataclasses.replace(workload, document=with_readable_config(workload.document))

"""The modules ray_keeper and ray_crd."""

from __future__ import annotations

import time

from .._common.errors import RayOpsError
from .._common.objects import MANAGER, Json, owner_in
from .._engine.actions import ActionLog
from .._engine.context import Context, no_changes, no_cluster_to_change
from .._engine.diff import diff_line
from .._engine.objects.live import write_objects
from .._engine.objects.plan import ObjectChange
from .._engine.plan_items import items_of_actions
from .._keeper.install import keeper_owners, plan_keeper
from .._keeper.start import KeeperStart
from .._kinds.raycluster.crd import CRD_NAME, apply_crd, await_crd
from .._kinds.raycluster.edit.changes import ClusterChange
from .._kinds.raycluster.edit.propose import Request
from .._kinds.raycluster.plan.model import KEEPER_RIGHTS, Policy
from .._kube.client import Client
from .._store.assignment import Assignment, list_assignments
from .._store.raycluster import ClusterRecord
from .._store.records import list_records
from .clusters import converged
from .session import Session


def ray_crd(session: Session) -> Json:
    context, present = session.connect(), session.params["state"] == "present"
    client = context.client.dry_run() if session.check_mode else context.client
    foreign, since = session.until_done(lambda: apply_crd(client, context.log, present=present)), time.monotonic()
    if foreign:
        context.warnings.append(
            f"The CRD {CRD_NAME} was not installed by {MANAGER}, and is left as it is. Where no KubeRay operator runs, "
            "use it with record: custom_resource."
        )
    if not session.check_mode:
        session.until_done(lambda: await_crd(client, since, present=present, foreign=foreign))
    _describe(session, context)
    return {}


def ray_keeper(session: Session) -> Json:
    params, context, present = session.params, session.connect(), session.params["state"] == "present"
    # Once, below, and not for each cluster.
    client, context.plan_keeper = context.client, no_changes
    targets = {record.name: record for record in list_records(client, ClusterRecord) if not record.deleting}
    options = {name: params[name] for name in ("image", "service_account") if params[name] is not None}
    chosen = _chosen(client, list(targets.values()), params["clusters"], present=present)
    for record in chosen:
        # A cluster that has the keeper by `auto` keeps that choice.
        choice = {} if present and record.has_keeper else {"enabled": present, "with_owner": None}
        change = ClusterChange(keeper={**options, **choice})
        request = Request(change.apply, Policy(KEEPER_RIGHTS), wait=False, check_mode=session.check_mode)
        targets[record.name] = converged(session, context, record.name, request).record
    owners = {owner_in(record.metadata) for record in chosen} if params["clusters"] else None

    def install() -> bool:
        assignments, changes = _assignments(client, owners, options, present=present)
        clusters = targets.values() if session.check_mode else list_records(client, ClusterRecord)
        changes = [*plan_keeper(client, keeper_owners(clusters, assignments)), *changes]
        for change in changes if session.check_mode else ():
            context.log.add_object(change)
        write_objects(client, () if session.check_mode else changes, context.log)
        return bool(assignments)

    is_assigned = session.until_done(install)
    kept = [name for name, record in targets.items() if record.has_keeper]
    _describe(session, context)
    if (kept or is_assigned) and params["wait"] and not session.check_mode:
        session.until_done(KeeperStart(context, params["wait_timeout"], is_asked_for=True).run_pass)
    return {"clusters": kept}


def _assignments(
    client: Client, owners: set[str] | None, options: Json, *, present: bool
) -> tuple[list[Assignment], list[ObjectChange]]:
    """Those that remain, and the changes to those of `owners`, or to all."""
    remaining, changes = [], []
    for one in list_assignments(client):
        is_chosen = owners is None or owner_in(one.metadata) in owners
        edited = one._replace(options={**one.options, **options}) if is_chosen else one
        if is_chosen and not present:
            changes.append(ObjectChange("delete", one.ref, {}, {"metadata": one.metadata}))
            continue
        remaining.append(edited)
        changes += [ObjectChange("update", one.ref, {"data": edited.data()})] if edited != one else []
    return remaining, changes


def _chosen(
    client: Client, records: list[ClusterRecord], names: list[str] | None, *, present: bool
) -> list[ClusterRecord]:
    by_name = {record.name: record for record in records}
    for name in names or ():
        if present and name not in by_name:
            raise no_cluster_to_change(client, name)
    kept = [record for record in records if record.has_keeper]
    if names:
        return [by_name[name] for name in dict.fromkeys(names) if name in by_name]
    if kept or not present:
        return kept
    undecided = [record for record in records if "enabled" not in record.state.keeper]
    if not undecided and not list_assignments(client):
        raise RayOpsError(
            f"The keeper belongs to the clusters that it keeps, and namespace {client.namespace} has none that may "
            "have it. Deploy one first, or name those that have opted out in clusters."
        )
    return undecided


def _describe(session: Session, context: Context) -> None:
    context.diff = _lines(context.log)
    context.plan.add(items_of_actions(context.log.to_json()) if session.check_mode else ())


def _lines(log: ActionLog) -> str:
    return "".join(f"{diff_line(action)}\n" for action in log.to_json())

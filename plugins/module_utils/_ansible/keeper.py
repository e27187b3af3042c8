"""The modules ray_keeper and ray_crd."""

from __future__ import annotations

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._keeper.install import await_keeper, plan_keeper
from .._kinds.raycluster.begin import Request
from .._kinds.raycluster.converge import Convergence
from .._kinds.raycluster.crd import converge_crd
from .._kinds.raycluster.describe import diff_line
from .._kinds.raycluster.edits import ClusterChange
from .._kinds.raycluster.observe import no_such_cluster
from .._kube.client import Client
from .._reconcile.actions import ActionLog
from .._reconcile.companion import sync
from .._reconcile.cursor import Cursor, Progress
from .._store.raycluster import Record
from .._store.records import list_records
from .session import Session


def ray_crd(session: Session) -> Json:
    present = session.params["state"] == "present"
    session.cursor.warnings += converge_crd(
        session.client(), session.log, present=present, check_mode=session.check_mode
    )
    session.cursor.diff = _lines(session.log)
    return {}


def ray_keeper(session: Session) -> Json | None:
    params, client, present = session.params, session.client(), session.params["state"] == "present"
    records = [record for record in list_records(client) if not record.deleting]
    chosen = _chosen(client, records, params["clusters"], present=present)
    options = {name: params[name] for name in ("image", "service_account") if params[name] is not None}
    targets = {record.name: record for record in records}
    for record in chosen:
        # A cluster that has the keeper by `auto` keeps that choice.
        choice = {} if record.has_keeper == present else {"enabled": present}
        change = ClusterChange(keeper={**options, **choice})
        request = Request(change.apply, scope="keeper", wait=False, check_mode=session.check_mode)
        cursor = Cursor(record.name, client.namespace)
        done = Convergence(client, request, cursor, Progress(cursor, sliced=False), session.log).run()
        targets[record.name] = done.record if done else record
    if session.check_mode:
        for planned in plan_keeper(client, list(targets.values())):
            session.log.add_object(planned)
    else:
        sync(client, lambda: plan_keeper(client, list_records(client)), session.log)
    kept = [name for name, record in targets.items() if record.has_keeper]
    session.cursor.diff = _lines(session.log)
    if kept and params["wait"] and not session.check_mode:
        await_keeper(client, session.cursor, session.progress, params["wait_timeout"])
    return {"clusters": kept}


def _chosen(client: Client, records: list[Record], names: list[str] | None, *, present: bool) -> list[Record]:
    by_name = {record.name: record for record in records}
    for name in names or ():
        if present and name not in by_name:
            raise no_such_cluster(client, name)
    kept = [record for record in records if record.has_keeper]
    if names:
        return [by_name[name] for name in dict.fromkeys(names) if name in by_name]
    if kept or not present:
        return kept
    undecided = [record for record in records if "enabled" not in record.state.keeper]
    if not undecided:
        raise RayOpsError(
            f"The keeper belongs to the clusters that it keeps, and namespace {client.namespace} has none that may "
            "have it. Deploy one first, or name those that have opted out in clusters."
        )
    return undecided


def _lines(log: ActionLog) -> str:
    return "".join(f"{diff_line(action)}\n" for action in log.to_json())

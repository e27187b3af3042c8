"""What the cluster modules do about a cluster that is, was or will be KubeRay's."""

from __future__ import annotations

import dataclasses

from .._common.redact import secrets_in
from .._engine.actions import ActionLog
from .._engine.context import Context, no_such
from .._engine.driver import describe
from .._engine.plan import Item
from .._engine.plan_items import title_of
from .._engine.step import Preview, Step
from .._kinds.raycluster.edit.changes import ClusterChange, Editor
from .._kinds.raycluster.kind import DepartingCluster
from .._kinds.raycluster.kuberay.handback import HandBack, OperatorStart, without_stalled_handback
from .._kinds.raycluster.kuberay.takeover import TakeOver
from .._kinds.raycluster.kuberay.takeover_edit import Adoption
from .._store.kuberay import KubeRayCluster, read_cluster, read_kuberay
from .._store.raycluster import ClusterRecord
from .drive import drive
from .session import Session


def adopting(session: Session, context: Context, name: str, change: ClusterChange) -> Editor:
    theirs, may_restart = read_kuberay(context.client, name), session.params["allow_head_restart"]
    session.scrubber.add(secrets_in(theirs.document) if theirs else ())
    edit = Adoption(context.client, theirs, change, may_restart=may_restart) if theirs else change
    return lambda live, pods: edit.apply(live and without_stalled_handback(live, theirs), pods)


def preview(session: Session, context: Context, record: ClusterRecord, step: Step) -> None:
    """Makes the checks of a teardown or a handback, which store no edit first."""

    def attempt() -> ActionLog:
        kind = DepartingCluster(dataclasses.replace(context, log=ActionLog()), record, [step])
        describe(kind, Preview())
        return kind.context.log

    log = session.until_done(attempt)
    if session.check_mode:
        context.log.extend(log)


def finish_takeover(session: Session, context: Context, record: ClusterRecord) -> ClusterRecord:
    """What follows is checked against the cluster as the takeover leaves it."""
    kind = DepartingCluster(context, record, ())
    if record.state.takeover and not session.check_mode:
        drive(session, kind)
    return kind.record


def release(session: Session, context: Context, name: str) -> None:
    params, record = session.params, read_cluster(context.client, name)
    if not record:
        raise no_such(ClusterRecord.KIND, context.client, name)
    if isinstance(record, KubeRayCluster):
        return
    context.plan.add([Item(title_of(record), "is handed back to KubeRay", record.uid)])
    record = finish_takeover(session, context, record)
    if record.state.takeover:
        TakeOver().describe(DepartingCluster(context, record, ()), Preview())
        context.notes.append("A real run finishes the takeover first, and then hands the cluster back.")
        return
    handback = HandBack(context, record, may_restart=params["allow_head_restart"])
    preview(session, context, record, handback)
    context.notes.append(
        "Go on from `kubectl get raycluster --output yaml`, not from the manifest: the RayCluster also names the "
        "token and the Redis namespace that the running Pods use."
    )
    if not session.check_mode:
        drive(session, DepartingCluster(context, record, [handback]))
        if params["wait"]:
            session.until_done(OperatorStart(context.client, name, params["wait_timeout"]).run_pass)

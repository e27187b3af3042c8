"""What the cluster modules do about a cluster that is, was or will be KubeRay's."""

from __future__ import annotations

from functools import partial

from .._common.redact import secrets_in
from .._engine.actions import ActionLog
from .._engine.context import Context, no_such, read_again
from .._engine.diff import diff_line
from .._kinds.raycluster.edit.changes import ClusterChange, Editor
from .._kinds.raycluster.kuberay.handback import Handback, OperatorStart, without_stalled_handback
from .._kinds.raycluster.kuberay.takeover import Takeover
from .._kinds.raycluster.kuberay.takeover_edit import Adoption
from .._kinds.raycluster.steps.one_pass import Reconciler
from .._store.kuberay import KubeRayCluster, read_cluster, read_kuberay
from .._store.raycluster import ClusterRecord
from .session import Session


def adopting(session: Session, context: Context, name: str, change: ClusterChange) -> Editor:
    theirs, may_restart = read_kuberay(context.client, name), session.params["allow_head_restart"]
    session.scrubber.add(secrets_in(theirs.document) if theirs else ())
    edit = Adoption(context.client, theirs, change, may_restart=may_restart) if theirs else change
    return lambda live, pods: edit.apply(live and without_stalled_handback(live, theirs), pods)


def preview_takeover(context: Context, record: ClusterRecord) -> None:
    """Adds to a forecast what comes before it."""
    takeover, log = Takeover(context.client, record), ActionLog()
    takeover.preview(log)
    context.log.extend(log)
    deletions = [diff_line(action) for action in log.to_json() if action["verb"] == "delete"]
    lines = [f"~ {title} gets the owner {record.ref.kind} {record.ref.name}" for title in takeover.changing_owner()]
    context.diff += "".join(f"{line}\n" for line in [*lines, *deletions])


def finish_takeover(session: Session, context: Context, record: ClusterRecord) -> ClusterRecord:
    """For what runs no pass over the cluster, which would finish it by itself."""
    if not record.state.takeover:
        return record
    if session.check_mode:
        preview_takeover(context, record)
        return record
    reconciler = Reconciler(context, record.name, partial(read_again, context.client, record))
    return session.until_done(partial(reconciler.take_over, record))


def release(session: Session, context: Context, name: str) -> None:
    params, record = session.params, read_cluster(context.client, name)
    if not record:
        raise no_such(ClusterRecord.KIND, context.client, name)
    if isinstance(record, KubeRayCluster):
        return
    record = finish_takeover(session, context, record)
    if record.state.takeover:
        context.notes.append("A real run finishes the takeover first, and then hands the cluster back.")
        return
    handback = Handback(context, record, may_restart=params["allow_head_restart"])
    session.until_done(lambda: handback.preview(context.log if session.check_mode else ActionLog()))
    context.notes.append(
        "Go on from `kubectl get raycluster --output yaml`, not from the manifest: the RayCluster also names the "
        "token and the Redis namespace that the running Pods use."
    )
    if not session.check_mode:
        session.until_done(handback.run_pass)
        if params["wait"]:
            session.until_done(OperatorStart(context.client, name, params["wait_timeout"]).run_pass)

"""What the modules for the kinds that own clusters share."""

from __future__ import annotations

from collections.abc import Callable

from .._common.objects import Json
from .._engine.context import Context
from .._engine.proposal import RecordEdit
from .._kinds.owner.edit import OwnerChange
from .._kinds.owner.reconcile import OwnerReconciler, begin
from .._manifest.load import Manifest
from .._store.record import AnyRecord
from .._store.records import read_record
from .clusters import other_documents
from .options import given_keeper, given_settings
from .session import Session


def owner_change(session: Session, document: Json | None, manifest: Manifest | None, namespace: str) -> OwnerChange:
    params, others = session.params, other_documents(manifest, namespace)
    return OwnerChange(document, others, params["state"], given_settings(params), given_keeper(params))


def tear_down(
    session: Session,
    context: Context,
    kind: type[AnyRecord],
    name: str,
    reconciler: Callable[[Context, AnyRecord], OwnerReconciler[AnyRecord]],
) -> AnyRecord | None:
    """Returns the record that there was."""

    def mark() -> AnyRecord | None:
        live = read_record(context.client, kind, name)
        if not live:
            return None
        edit = RecordEdit(live, live.with_state(deleting=True))
        return begin(context, edit, reconciler, check_mode=session.check_mode)

    record = session.until_done(mark)
    if record and not session.check_mode:
        session.until_done(reconciler(context, record).run_pass)
    return record

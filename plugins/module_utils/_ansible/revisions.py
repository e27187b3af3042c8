"""The options `revision` and `change_cause`, and the `history` in results."""

from __future__ import annotations

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import secrets_in
from .._common.words import listed
from .._engine.context import Context
from .._engine.revisions import CONFIG_MAPS, Cause, rollback_target
from .._kube.client import Client
from .._store.history import Revision, read_history
from .._store.record import Record
from .session import Session

_SHOWN = ("revision", "time", "user", "cause", "changes", "outcome")


def wanted_revision(session: Session, *, has_manifest: bool) -> str:
    given = session.params["revision"]
    wanted = "" if given is None else str(given).strip()
    if wanted and has_manifest:
        raise RayOpsError("revision takes the spec from the stored history. Give name with it, and no manifest.")
    return wanted


def roll_back(session: Session, context: Context, live: Record, wanted: str, *, is_rolling: bool) -> Revision:
    revision = rollback_target(context.client, live, wanted, is_rolling=is_rolling)
    session.scrubber.add(secrets_in([live.readable(), live.with_document(revision.document).readable()]))
    restored = {f"ConfigMap {name}" for name in live.state.settings.get(CONFIG_MAPS, ())}
    left = [title for title in live.state.others if title not in restored]
    if left or not restored:
        context.notes.append(
            f"The manifest's other documents are not rolled back{f': {listed(left, 100)}' if left else ''}."
        )
    return revision


def cause_of(session: Session, revision: Revision | None) -> Cause:
    return Cause(session.scrubber.scrub(session.params["change_cause"] or ""), revision.number if revision else 0)


def history_of(client: Client, record: Record) -> list[Json]:
    return [{key: entry.get(key) for key in _SHOWN} for entry in read_history(client, record)]

"""A person's word on a release that is under way: promote it, or abort it."""

from __future__ import annotations

import dataclasses
from functools import partial

from ...._engine import operation
from ...._engine.context import Context, no_such
from ...._engine.driver import begin
from ...._engine.proposal import Proposal
from ...._store.rayservice import ServiceRecord
from ...._store.records import read_record
from ...owner.kind import Terms
from ..kind import ServiceKind

PROMOTED, ABORTED = "promoted", "aborted"


def begin_decision(
    context: Context, name: str, decision: str, cause: str, terms: Terms, *, check_mode: bool
) -> ServiceKind:
    """A promotion of a release that has failed meanwhile fails with its message."""
    live = read_record(context.client, ServiceRecord, name)
    if not live or live.deleting:
        raise no_such(ServiceRecord.KIND, context.client, name)
    service, phase = live, operation.phase_of(live)
    is_under_way = phase == operation.RUNNING and bool(
        live.state.pending or (live.trial and not live.trial.is_withdrawn)
    )
    if is_under_way and decision == ABORTED:
        service = operation.failed(live, f"The release was aborted{f': {cause}' if cause else '.'}")
    elif is_under_way and live.release.pause:
        service = live.with_state(release=dataclasses.replace(live.release, pause=False).to_json())
    elif not is_under_way and phase != operation.FAILED:
        way_back = " To leave the version that serves, roll back." * (decision == ABORTED)
        context.notes.append(f"RayService {name} has no release under way.{way_back}")
    kind = begin(context, Proposal(live, service), partial(ServiceKind, terms=terms), check_mode=check_mode)
    kind.accepts_failure = decision == ABORTED
    return kind

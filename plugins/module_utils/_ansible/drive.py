"""A task as the driver of one record."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

from .._common.errors import RayOpsError
from .._diagnose.diagnoser import Stuck
from .._engine.context import Context, Wait
from .._engine.driver import AnyKind, begin, run_pass, store_failure
from .._engine.kind import Kind
from .._engine.proposal import Proposal
from .._store.record import AnyRecord
from .session import Session


def change(
    session: Session,
    context: Context,
    propose: Callable[[], Proposal[AnyRecord]],
    make_kind: Callable[[Context, AnyRecord], AnyKind],
) -> AnyKind:
    """Proposes again for as long as other runs get in between."""
    kind = session.until_done(lambda: begin(context, propose(), make_kind, check_mode=session.check_mode))
    if not session.check_mode:
        drive(session, kind)
    return kind


def drive(session: Session, kind: Kind[Any]) -> None:
    """A failure is stored before it is reported, so that nothing goes on with the change afterwards."""
    try:
        session.until_done(partial(_staying, kind, run_pass))
        if kind.stored_failure:
            raise Stuck(kind.stored_failure)
    except RayOpsError as error:
        if error.is_interruption:
            raise
        kind.failure = error
        with contextlib.suppress(RayOpsError):
            if session.until_done(partial(_staying, kind, store_failure)):
                # What follows a failure, such as going back to the config that served.
                session.until_done(partial(_staying, kind, run_pass))
        raise kind.explained(error) from None
    finally:
        kind.context.locks.release()


def _staying(kind: Kind[Any], work: Callable[[Kind[Any]], Any]) -> Any:
    """Keeps the record's Lease through the wait that follows."""
    try:
        outcome = work(kind)
    except RayOpsError as error:
        if error.patience:
            kind.context.locks.stay(kind.record)
        raise
    if isinstance(outcome, Wait) and outcome.seconds:
        kind.context.locks.stay(kind.record)
    return outcome

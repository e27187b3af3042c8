"""How a change begins, and one pass over a record and its children. A task and the keeper both drive with these."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from .._common.errors import RayOpsError
from .._store.record import AnyRecord
from .actions import ActionLog
from .context import Context, Superseded, Wait
from .diff import describe_edit
from .kind import Kind, Stale
from .objects.others import created, refuse_taken_names
from .operation import operations_of
from .plan_items import items_of, title_of
from .proposal import Proposal
from .step import Preview

AnyKind = TypeVar("AnyKind", bound=Kind[Any])
Result = TypeVar("Result")


def begin(
    context: Context,
    proposal: Proposal[AnyRecord],
    make_kind: Callable[[Context, AnyRecord], AnyKind],
    *,
    check_mode: bool,
) -> AnyKind:
    """Describes the whole way, which makes every check, and only then stores the edit."""
    client, record = context.client, proposal.target
    aside = dataclasses.replace(context, log=ActionLog(), notes=[], say=lambda _line: None)
    if not record.deleting:
        proposal.preview(client, aside.log, check_mode=check_mode)
    preview = Preview(created(proposal.others), {record.ref})
    if record.selected_cluster in context.coming_clusters:
        aside.notes.append(f"The steps of {title_of(record)} can be planned only once its cluster runs.")
    else:
        describe(make_kind(aside, record), preview)
    context.plan.add([*items_of(proposal, aside.log.to_json()), *make_kind(aside, record).plan_items()])
    refuse_taken_names(preview.generated, proposal.written(client))
    context.diff = describe_edit(proposal, client.namespace, aside.log.to_json())
    if check_mode:
        context.log.extend(aside.log)
        context.notes += aside.notes
    else:
        if record.uid and aside.log.to_json():
            # The keeper would otherwise be the first to act on the edit.
            context.locks.stay(record)
        # The mark of a teardown is no action of its own.
        record = proposal.store(client, ActionLog() if record.deleting else context.log)
    kind = make_kind(context, record)
    kind.claims, kind.expects_work = {} if record.deleting else record.asks(), bool(aside.log.to_json())
    return kind


def describe(kind: Kind[Any], preview: Preview) -> None:
    for step in kind.plan():
        step.describe(kind, preview)


def run_pass(kind: Kind[Any]) -> Wait | None:
    """None once there is nothing left to do, or to wait for."""
    try:
        if kind.failure:
            store_failure(kind)
        wait = _observing_again(kind, _take_steps)
    except RayOpsError as error:
        if not (error.patience or error.is_interruption) and (error.is_verdict or _has_lasted(kind)):
            kind.failure = error
        raise
    kind.ended("trouble")
    return wait


def store_failure(kind: Kind[Any]) -> bool:
    """Ends the operation for every driver. False if none was running."""

    def store(kind: Kind[Any]) -> bool:
        record = kind.failed(kind.failure) if kind.read() and kind.failure else None
        if record:
            kind.store(record)
        kind.failure = None
        return bool(record)

    return _observing_again(kind, store)


def _has_lasted(kind: Kind[Any]) -> bool:
    operation = operations_of(kind.record).get(kind.operation)
    return kind.lasted("trouble") > ((operation.timeout if operation else None) or kind.timeout)


def _observing_again(kind: Kind[Any], work: Callable[[Kind[Any]], Result]) -> Result:
    while True:
        try:
            return work(kind)
        except Stale as stale:
            if stale.kind is not kind:
                raise


def _take_steps(kind: Kind[Any]) -> Wait | None:
    if kind.expects_work:
        with contextlib.suppress(Stale):
            kind.lock()
        kind.expects_work = False
    if not kind.read():
        return None
    # Children come first, so that the parent decides by how they stand now.
    for key, child in list(kind.children.items()):
        child.is_needed = False
        try:
            child.wait, child.error = run_pass(child.kind), None
        except Superseded:
            del kind.children[key]
        except RayOpsError as error:
            child.error = error
    kind.later = None
    wait = next(filter(None, map(kind.take, kind.plan())), None)
    kind.children = {key: child for key, child in kind.children.items() if child.is_needed}
    return kind.conclude(wait)

"""Objects that several clusters share, such as the keeper's, kept in step with one cluster's record."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from .._kinds.raycluster.model import ObjectChange
from .._kinds.raycluster.observe import resource_of
from .._kube.client import Client
from .._kube.errors import Conflict
from .._store.raycluster import Record
from .actions import ActionLog

#: Given a record as it is about to be, the changes that the shared objects need.
Companion = Callable[[Client, Record], Sequence[ObjectChange]]

_TRIES = 8


def no_companion(_client: Client, _record: Record) -> Sequence[ObjectChange]:
    return ()


def write_change(client: Client, change: ObjectChange) -> None:
    resource, name = resource_of(client, change.ref), change.ref.name
    if change.live and change.verb in ("delete", "replace"):
        # On condition of the version, so that a cluster which has just opted in keeps it.
        client.delete(resource, name, change.live["metadata"]["uid"], change.live["metadata"]["resourceVersion"])
    if change.verb in ("create", "replace"):
        client.create(resource, change.body)
    elif change.verb == "update":
        client.patch(resource, name, change.body)


def sync(client: Client, plan: Callable[[], Sequence[ObjectChange]], log: ActionLog) -> None:
    """No Lease covers these objects, so a conflict means planning again."""
    for tries_left in reversed(range(_TRIES)):
        try:
            for change in plan():
                write_change(client, change)
                log.add_object(change)
        except Conflict:
            if not tries_left:
                raise
            time.sleep(0.2)
        else:
            return

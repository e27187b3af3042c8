"""The end of a teardown."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.lease import LeaseLost
from .._store.record import Record
from .._store.records import delete_record
from .actions import TEARDOWN, ActionLog
from .objects.live import write_object
from .objects.plan import ObjectChange


def delete_before_its_keeper(
    client: Client,
    record: Record,
    of_keeper: Sequence[ObjectChange],
    log: ActionLog,
    rights: Sequence[ObjectChange] = (),
) -> None:
    """The keeper and its rights go after the record, so that it can finish a teardown wherever that is interrupted."""
    # A job that deletes itself may have been started anew since it was read.
    delete_record(client, record, unless_changed=not record.deleting)
    log.add("delete", record.ref.kind, TEARDOWN, record.ref.name)
    for changes, reason in ((rights, TEARDOWN), (of_keeper, "")):
        for change in changes:
            # The garbage collector is at the same objects by now.
            with contextlib.suppress(ApiError, LeaseLost):
                write_object(client, change)
            log.add_object(change, reason)

"""Whether the keeper is in charge of all of a cluster, or only replaces its lost Pods."""

from __future__ import annotations

import math
import time

from .._engine.operation import FAILED, WHOLE, phase_of
from .._kinds.raycluster.edit.operation import unfinished
from .._kube.client import Client
from .._kube.lease import RENEW_EVERY, is_overdue
from .._kube.resources import LEASE, POD, SERVICE
from .._render.names import head_service_name
from .._store.raycluster import ClusterRecord

_PAUSE_SECONDS = 30.0


class Mandate:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._paused_until = -math.inf
        self._has_rights = False

    def seconds_until_in_charge(self, record: ClusterRecord) -> float:
        """0 if it is now. Otherwise, when to ask again."""
        if (left := self._paused_until - time.monotonic()) > 0:
            return left
        if phase_of(record, WHOLE) == FAILED and not record.state.head_created:
            # To build it now would be to go on with a first deploy that has failed.
            return math.inf
        if unfinished(record) and self._is_attended(record):
            return RENEW_EVERY
        self._has_rights = self._has_rights or self._ask_for_rights(record)
        return 0.0 if self._has_rights else self.pause()

    def pause(self) -> float:
        self._paused_until, self._has_rights = time.monotonic() + _PAUSE_SECONDS, False
        return _PAUSE_SECONDS

    def _is_attended(self, record: ClusterRecord) -> bool:
        """A task holds the Lease of the cluster, or that of its owner, which has the name of the owner's record."""
        owners = record.metadata.get("ownerReferences", ()) if record.is_kept_with_its_owner else ()
        leases = (self._client.get(LEASE, name) for name in (*(owner["name"] for owner in owners), record.lease_name))
        return any(lease and not is_overdue(lease, self._client.now()) for lease in leases)

    def _ask_for_rights(self, record: ClusterRecord) -> bool:
        """A Role of an earlier release lacks them, and so may an account that was made beforehand."""
        may = self._client.may
        return (
            may("patch", SERVICE, name=head_service_name(record.spec))
            and may("patch", POD)
            and may("create", POD, "proxy")
        )

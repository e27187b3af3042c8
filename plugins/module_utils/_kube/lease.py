"""The lock that lets one driver at a time act on a record.

A holder either acts or waits. One that waits writes nothing until it has marked the Lease as its own again, so the
Lease can be taken from it at any moment.
"""

from __future__ import annotations

import contextlib
import secrets
import socket
import threading
import time
from datetime import datetime, timezone
from typing import cast

from .._common.clock import parse_time
from .._common.errors import Interrupted, RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json
from .client import Client
from .errors import ApiError, Conflict
from .resources import LEASE

DURATION = 15
RENEW_EVERY = 3.0
_WAITING = "rayops.k8s/waiting"
#: Writing stops this long before another run may take over, to cover requests under way.
_MARGIN = 3.0
_TRIES = 5


class LeaseLost(Interrupted):
    """Another run has taken the lock."""


class LeaseLapsed(LeaseLost):
    """The lock could not be renewed in time. It can be taken again, and the cluster observed anew."""

    patience = 120.0


class LeaseBusy(Interrupted):
    """Another run holds the lock."""

    patience = 60.0


def lease_body(name: str, owner: Json | None, holder: str = "", now: float = 0.0) -> Json:
    renewed = datetime.fromtimestamp(now, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "apiVersion": LEASE.api_version,
        "kind": LEASE.kind,
        "metadata": {"name": name, "labels": {MANAGED_BY: MANAGER}, "ownerReferences": [owner] if owner else []},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": DURATION, "renewTime": renewed},
    }


def refuse_foreign(lease: Json | None) -> None:
    if lease and lease["metadata"].get("labels", {}).get(MANAGED_BY) != MANAGER:
        raise RayOpsError(
            f"Lease {lease['metadata']['name']} exists and was not made by {MANAGER}, which needs that name "
            "for its lock. Remove it, or choose another name."
        )


def try_lease(client: Client, name: str) -> None:
    """Raises what taking the lock would, and writes nothing."""
    try:
        client.dry_run().create(LEASE, lease_body(name, None))
    except Conflict:
        refuse_foreign(client.get(LEASE, name))


def is_waiting(lease: Json) -> bool:
    return _WAITING in lease["metadata"].get("annotations", {})


def is_overdue(lease: Json, now: float) -> bool:
    """By the holder's clock, which will do only where no safety depends on it."""
    return bool(now - parse_time(lease["spec"].get("renewTime")) > lease["spec"].get("leaseDurationSeconds", DURATION))


class Lock:
    """Never waits. It remembers how long another's Lease has stood still, so that a later try can take it over."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self._name = name
        self._version = ""
        self._unchanged_since = 0.0
        self._holder = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._lease: _Lease | None = None

    @property
    def has_a_rival(self) -> bool:
        return bool(self._version)

    def take(self, owner: Json, *, from_a_waiting_holder: bool) -> bool:
        """Whether somebody else may have acted since this holder last did. Raises LeaseBusy."""
        if self._lease and self._lease.mark(waits=False):
            return False
        self._claim(owner, waits=False, from_a_waiting_holder=from_a_waiting_holder)
        return True

    def stay(self, owner: Json) -> None:
        """Keeps it as one that waits, or takes it if nobody has it."""
        with contextlib.suppress(RayOpsError):
            if not (self._lease and self._lease.mark(waits=True)):
                self._claim(owner, waits=True, from_a_waiting_holder=False)

    def writer(self) -> Client:
        """Once it is taken: a client that refuses to write when the Lease is lost."""
        return self._client.fenced(cast(_Lease, self._lease).check)

    def release(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            lease.release()

    def _claim(self, owner: Json, *, waits: bool, from_a_waiting_holder: bool) -> None:
        self.release()
        lease = _Lease(self._client, self._name, owner, self._holder, waits=waits)
        if self._version or not lease.take(None):
            live = self._client.get(LEASE, self._name)
            refuse_foreign(live)
            if not (self._is_free(live, from_a_waiting_holder=from_a_waiting_holder) and lease.take(live)):
                holder = live["spec"].get("holderIdentity") if live else "a newcomer"
                raise LeaseBusy(
                    f"Lease {self._name} is held by {holder}, another run that is changing the same thing. "
                    "Run again when it has finished."
                )
        self._lease, self._version = lease, ""

    def _is_free(self, live: Json | None, *, from_a_waiting_holder: bool) -> bool:
        if not live or live["spec"].get("holderIdentity") == self._holder:
            return True
        if is_waiting(live) and (from_a_waiting_holder or is_overdue(live, self._client.now())):
            return True
        if live["metadata"]["resourceVersion"] != self._version:
            self._version, self._unchanged_since = live["metadata"]["resourceVersion"], time.monotonic()
        # Expiry is judged on our own clock, so clocks that disagree cannot break the lock.
        return bool(time.monotonic() - self._unchanged_since > live["spec"].get("leaseDurationSeconds", DURATION))


class _Lease:
    def __init__(self, client: Client, name: str, owner: Json, holder: str, *, waits: bool) -> None:
        self._client = client
        self._name = name
        self._owner = owner
        self._holder = holder
        self._waits = waits
        self._held: Json = {}
        #: 0 once another holder has it.
        self._valid_until = 0.0
        self._writing = threading.Lock()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep, daemon=True)

    def take(self, live: Json | None) -> bool:
        taken = self._write(live)
        if taken:
            self._renewer.start()
        return taken

    def mark(self, *, waits: bool) -> bool:
        """Whether it is still ours."""
        if waits == self._waits == is_waiting(self._held) and time.monotonic() < self._valid_until:
            return True
        with self._writing:
            self._waits = waits
            return self._renew()

    def check(self) -> None:
        if time.monotonic() > self._valid_until:
            error = LeaseLapsed if self._valid_until else LeaseLost
            raise error(f"This run lost Lease {self._name} and stopped writing. Run again to finish the change.")

    def release(self) -> None:
        self._released.set()
        self._renewer.join(DURATION)
        # A Lease left behind only delays the next run, so it is not worth a failure.
        with contextlib.suppress(RayOpsError):
            for _ in range(_TRIES if self._valid_until else 0):
                metadata = self._held["metadata"]
                try:
                    self._client.delete(LEASE, self._name, metadata["uid"], metadata["resourceVersion"])
                except Conflict:
                    if self._is_still_ours():
                        continue
                return

    def _renew(self) -> bool:
        for _ in range(_TRIES if self._valid_until else 0):
            if self._write(self._held):
                return True
            if not self._is_still_ours():
                break
        return False

    def _is_still_ours(self) -> bool:
        """After a conflict, which is either our own renewal, whose answer was lost, or a takeover."""
        live = self._client.get(LEASE, self._name)
        if live and live["spec"].get("holderIdentity") == self._holder:
            self._held = live
            return True
        self._valid_until = 0.0
        return False

    def _write(self, live: Json | None) -> bool:
        body, sent = lease_body(self._name, self._owner, self._holder, self._client.now()), time.monotonic()
        body["metadata"]["annotations"] = {_WAITING: "true"} if self._waits else {}
        try:
            if live:
                body["metadata"].update({key: live["metadata"][key] for key in ("uid", "resourceVersion")})
            self._held = self._client.update(LEASE, body) if live else self._client.create(LEASE, body)
        except ApiError as error:
            if isinstance(error, Conflict) or (live and error.status == 404):
                return False
            raise
        self._valid_until = sent + DURATION - _MARGIN
        return True

    def _keep(self) -> None:
        while self._valid_until and not self._released.wait(RENEW_EVERY):
            with contextlib.suppress(RayOpsError), self._writing:
                self._renew()

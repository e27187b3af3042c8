"""The lock that lets one run at a time change a cluster."""

from __future__ import annotations

import contextlib
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from datetime import datetime, timezone

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json
from .client import Client
from .errors import ApiError, Conflict
from .resources import LEASE

DURATION = 15
_RENEW_EVERY = 3.0
#: Writing stops this long before another run may take over, to cover requests under way.
_MARGIN = 3.0
_RELEASE_TRIES = 5


class LeaseLost(RayOpsError):
    """Another run has taken the lock."""


class LeaseLapsed(LeaseLost):
    """The lock could not be renewed in time. It can be taken again, and the cluster observed anew."""

    patience = 120.0


class LeaseBusy(RayOpsError):
    """Another run holds the lock."""

    patience = 60.0


def lease_body(name: str, owner: Json | None, holder: str = "") -> Json:
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "apiVersion": LEASE.api_version,
        "kind": LEASE.kind,
        "metadata": {"name": name, "labels": {MANAGED_BY: MANAGER}, "ownerReferences": [owner] if owner else []},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": DURATION, "renewTime": now},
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


class Lock:
    """Never waits. It remembers how long another's Lease has stood still, so that a later try can take it over."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self._name = name
        self._version = ""
        self._unchanged_since = 0.0
        self._holder = f"{socket.gethostname()}-{secrets.token_hex(4)}"

    @contextlib.contextmanager
    def held(self, owner: Json) -> Iterator[Client]:
        """Yields a client that refuses to write once the Lease is lost, or raises LeaseBusy."""
        lease = _Lease(self._client, self._name, owner, self._holder)
        if self._version or not lease.take(None):
            live = self._client.get(LEASE, self._name)
            refuse_foreign(live)
            if not (self._is_free(live) and lease.take(live)):
                holder = live["spec"].get("holderIdentity") if live else "a newcomer"
                raise LeaseBusy(
                    f"Lease {self._name} is held by {holder}, another run that is changing this cluster. "
                    "Run again when it has finished."
                )
        self._version = ""
        try:
            yield self._client.fenced(lease.check)
        finally:
            lease.release()

    def _is_free(self, live: Json | None) -> bool:
        if not live or live["spec"].get("holderIdentity") == self._holder:
            return True
        if live["metadata"]["resourceVersion"] != self._version:
            self._version, self._unchanged_since = live["metadata"]["resourceVersion"], time.monotonic()
        # Expiry is judged on our own clock, so clocks that disagree cannot break the lock.
        return bool(time.monotonic() - self._unchanged_since > live["spec"].get("leaseDurationSeconds", DURATION))


class _Lease:
    def __init__(self, client: Client, name: str, owner: Json, holder: str) -> None:
        self._client = client
        self._name = name
        self._owner = owner
        self._holder = holder
        self._held: Json = {}
        self._valid_until = 0.0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep, daemon=True)

    def take(self, live: Json | None) -> bool:
        taken = self._write(live)
        if taken:
            self._renewer.start()
        return taken

    def check(self) -> None:
        if time.monotonic() > self._valid_until:
            error = LeaseLapsed if self._valid_until else LeaseLost
            raise error(f"This run lost Lease {self._name} and stopped writing. Run again to finish the change.")

    def release(self) -> None:
        self._released.set()
        self._renewer.join(DURATION)
        # A Lease left behind only delays the next run, so it is not worth a failure.
        with contextlib.suppress(RayOpsError):
            for _ in range(_RELEASE_TRIES if self._valid_until else 0):
                metadata = self._held["metadata"]
                try:
                    self._client.delete(LEASE, self._name, metadata["uid"], metadata["resourceVersion"])
                except Conflict:
                    if self._is_still_ours():
                        continue
                return

    def _is_still_ours(self) -> bool:
        """After a conflict, which is either our own renewal, whose answer was lost, or a takeover."""
        live = self._client.get(LEASE, self._name)
        if live and self._is_ours(live):
            self._held = live
            return True
        self._valid_until = 0.0
        return False

    def _is_ours(self, live: Json) -> bool:
        return bool(live["spec"].get("holderIdentity") == self._holder)

    def _write(self, live: Json | None) -> bool:
        body, sent = lease_body(self._name, self._owner, self._holder), time.monotonic()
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
        while not self._released.wait(_RENEW_EVERY):
            with contextlib.suppress(RayOpsError):
                if not self._write(self._held) and not self._is_still_ours():
                    return

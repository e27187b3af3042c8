"""The Leases of one driver.

It takes a record's before it acts on that record. A task also stays on the root's while it waits, which keeps the
keeper away. Another task may take that one from it, so tasks take turns pass by pass.
"""

from __future__ import annotations

import time
from functools import cached_property

from .._kube.client import Client
from .._kube.lease import RENEW_EVERY, Lock, is_overdue
from .._kube.resources import LEASE
from .._store.raycluster import ClusterRecord
from .._store.record import Record


class Locks:
    """For a driver that holds no Lease between passes, and leaves alone what a task waits for."""

    TAKES_FROM_A_WAITING_HOLDER = False

    def __init__(self, client: Client) -> None:
        self._client = client
        self._locks: dict[str, Lock] = {}
        #: The names of those under which it acts.
        self._taken: set[str] = set()
        self._may_take: bool | None = None

    @property
    def is_acting(self) -> bool:
        return bool(self._taken)

    def take(self, record: Record) -> bool:
        """Whether another driver may have acted since this one last did. Raises LeaseBusy."""
        name, lock = record.lease_name, self._lock(record)
        ousts = self.TAKES_FROM_A_WAITING_HOLDER
        is_new = lock.take(record.owner_reference(), from_a_waiting_holder=ousts) if lock else name not in self._taken
        self._taken.add(name)
        return is_new

    def writer(self, record: Record) -> Client:
        lock = self._locks.get(record.lease_name)
        return lock.writer() if lock else self._client

    def stay(self, root: Record) -> None:
        """A task keeps only the root's, as one that waits: the keeper stays away, and other tasks may act."""

    def release(self, but: str = "") -> None:
        for name, lock in reversed(list(self._locks.items())):
            if name != but:
                lock.release()
        self._locks = {name: lock for name, lock in self._locks.items() if name == but or lock.has_a_rival}
        self._taken.clear()
        self._may_take = self._may_take or None

    def _lock(self, record: Record) -> Lock | None:
        """A job on an existing cluster can do without the right to Leases: each of its writes has a precondition."""
        name = record.lease_name
        if record.KIND != ClusterRecord.KIND:
            if self._may_take is None:
                self._may_take = self._client.may("update", LEASE, name=name)
            if not self._may_take:
                return None
        if name not in self._locks:
            self._locks[name] = Lock(self._client, name)
        return self._locks[name]


class TaskLocks(Locks):
    TAKES_FROM_A_WAITING_HOLDER = True

    def stay(self, root: Record) -> None:
        lock, may_take = self._lock(root), self._may_take
        self.release(but=root.lease_name)
        self._may_take = may_take
        if lock:
            lock.stay(root.owner_reference())
        else:
            self._taken.add(root.lease_name)


class Attendance:
    """Finds out whether a task that is alive holds a record's Lease."""

    def __init__(self, client: Client, record: Record) -> None:
        self._client = client
        self._name = record.lease_name
        self._first_seen = ""
        self._is_attended = False

    @cached_property
    def _deadline(self) -> float:
        return time.monotonic() + 1.5 * RENEW_EVERY

    def look(self) -> bool | None:
        """None while it cannot tell yet."""
        if self._is_attended:
            return True
        lease = self._client.get(LEASE, self._name)
        if not lease or is_overdue(lease, self._client.now()):
            return False
        self._first_seen = self._first_seen or lease["metadata"]["resourceVersion"]
        if lease["metadata"]["resourceVersion"] != self._first_seen:
            self._is_attended = True
            return True
        return None if time.monotonic() < self._deadline else False

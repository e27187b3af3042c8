"""The namespace's records, as the informers have them, so that a pass with nothing to do costs no request."""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast

from .._engine.lock import Locks
from .._engine.reader import Reader
from .._kube.client import Client
from .._store.placeholders import placeholders_in, with_credentials
from .._store.raycluster import ClusterRecord
from .._store.rayjob import JobRecord
from .._store.record import AnyRecord, Record
from .._store.withheld import completed, is_withholding


class RecordCache:
    """It holds no log."""

    def __init__(self) -> None:
        self._by_uid: dict[str, Record] = {}
        self._uids: dict[tuple[str, str], str] = {}

    def by_uid(self, uid: str) -> Record | None:
        return self._by_uid.get(uid)

    def get(self, kind: type[AnyRecord], name: str) -> AnyRecord | None:
        return cast("AnyRecord | None", self._by_uid.get(self._uids.get((kind.KIND, name), "")))

    def all(self) -> list[Record]:
        return list(self._by_uid.values())

    def set(self, uid: str, record: Record | None) -> None:
        if record:
            self._by_uid[uid], self._uids[record.KIND, record.name] = record.without_log(), uid
        elif (gone := self._by_uid.pop(uid, None)) and self._uids.get((gone.KIND, gone.name)) == uid:
            del self._uids[gone.KIND, gone.name]


class CachedReader(Reader):
    """The cache is enough to decide whether to take a Lease. Under one, records are read afresh."""

    def __init__(self, client: Client, cache: RecordCache, locks: Locks) -> None:
        super().__init__(client, locks)
        self._cache = cache
        #: By UID, the credentials of the records that this reader has given.
        self._withheld: dict[str, dict[str, object]] = {}

    def get(self, kind: type[AnyRecord], name: str, holder: str = "") -> AnyRecord | None:
        record = None if self._locks.is_acting else self._cache.get(kind, name)
        return self._whole(record) if record else super().get(kind, name, holder)

    def cluster_names(self, owner: Record) -> set[str]:
        return {cluster.name for cluster in self._children(owner, ClusterRecord)}

    def jobs(self, cron: Record) -> list[JobRecord]:
        return super().jobs(cron) if self._locks.is_acting else list(self._children(cron, JobRecord))

    def _children(self, owner: Record, kind: type[AnyRecord]) -> Iterable[AnyRecord]:
        return (one for one in self._cache.all() if isinstance(one, kind) and owner.owns(one.metadata))

    def _whole(self, record: AnyRecord) -> AnyRecord:
        """Its Secret is read only when there is a new placeholder."""
        if not is_withholding(record):
            return record
        known = with_credentials(record, self._withheld.get(record.uid, {}))
        record = completed(self._client, record) if placeholders_in(known) else known
        self._withheld = {uid: kept for uid, kept in self._withheld.items() if self._cache.by_uid(uid)}
        self._withheld[record.uid] = record.withheld
        return record

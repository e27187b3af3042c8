"""Where a pass gets records from. A task asks the API server, and the keeper its informers."""

from __future__ import annotations

import math
import time

from .._kube.client import Client
from .._manifest.raycluster.model import ORIGIN_NAME_LABEL
from .._store.raycluster import ClusterRecord
from .._store.rayjob import CRON_JOB_LABEL, JobRecord
from .._store.record import AnyRecord, Record
from .._store.records import list_jobs, list_records, read_record
from .lock import Locks

#: Only a driver that an edit has overtaken makes a cluster that its owner does not name, so a wait seldom lists.
_LIST_SECONDS = 30.0
#: Each holds the end of its log, and all the keeper's workers may be listing at the same tick.
_JOBS_IN_A_PAGE = 2


class Reader:
    def __init__(self, client: Client, locks: Locks) -> None:
        self._client = client
        self._locks = locks
        self._clusters: dict[str, tuple[float, set[str]]] = {}

    def get(self, kind: type[AnyRecord], name: str, holder: str = "") -> AnyRecord | None:
        return read_record(self._client, kind, name, holder)

    def cluster_names(self, owner: Record) -> set[str]:
        """Of the clusters that it owns, or did a moment ago."""
        listed_at, names = self._clusters.get(owner.uid, (-math.inf, set()))
        if owner.uid and (self._locks.is_acting or time.monotonic() - listed_at > _LIST_SECONDS):
            found = list_records(self._client, ClusterRecord, label=f"{ORIGIN_NAME_LABEL}={owner.name}")
            names = {cluster.name for cluster in found if owner.owns(cluster.metadata)}
            self._clusters[owner.uid] = time.monotonic(), names
        return names

    def jobs(self, cron: Record) -> list[JobRecord]:
        """Without their logs and credentials, so they are for looking at and not for storing."""
        found = list_jobs(self._client, f"{CRON_JOB_LABEL}={cron.name}", _JOBS_IN_A_PAGE)
        return [job for job in found if cron.owns(job.metadata)]

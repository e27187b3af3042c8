"""What the keeper does around every pass: it backs off after errors, and reports in Events and metrics."""

from __future__ import annotations

import logging
import time

from .._common.errors import RayOpsError
from .._common.redact import Scrubber
from .._engine.context import Context, Patience, Rights, Superseded
from .._engine.diff import describe_action
from .._engine.lock import Locks
from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.events import record_event
from .._kube.lease import LeaseBusy, LeaseLost
from .._ray.pod_cache import PodCache
from .._render.objects.keeper_rights import KEEPER
from .._store.placeholders import credentials_in
from .._store.record import Record
from .cache import RayPods
from .metrics import Metrics
from .records import CachedReader, RecordCache

_PAST = {"stop": "Stopped", "submit": "Submitted", "drain": "Drained", "skip": "Skipped", "suspend": "Suspended"}
_RIGHTS_SECONDS, _LEASE_SECONDS = 5.0, 2.0
_log = logging.getLogger("keeper")


class Upkeep:
    LONGEST_BACKOFF = 30.0

    def __init__(self, client: Client, pods: RayPods, records: RecordCache, metrics: Metrics) -> None:
        locks, rights = Locks(client), Rights(converges=False, has_files=False)
        self.context = Context(client, self._pods_of, locks, CachedReader(client, records, locks), rights)
        #: As last seen; None until the first pass has read it.
        self.record: Record | None = None
        self._all_pods = pods
        self._caches: dict[str, PodCache] = {}
        self._metrics = metrics
        self._rights_due = time.monotonic() + _RIGHTS_SECONDS
        self._patience = Patience()
        self._failures = self._errors = self._refusals = 0
        self._last_error = ""

    def run_pass(self) -> float:
        """Returns the seconds until the next pass, if nothing happens before."""
        raise NotImplementedError

    def run(self) -> tuple[float, float]:
        """The shortest and the longest time until the next pass."""
        errors = self._errors
        try:
            longest = self.run_pass()
            shortest = 0.05 + sum(len(cache.pods) for cache in self._caches.values()) / 2000
            self._patience, self._failures, self._refusals = Patience(), 0, 0
            self._last_error = self._last_error if self._errors > errors else ""
            self._count("passes_total")
        except LeaseBusy:
            # A task has the record, for however long it waits.
            self._refusals += 1
            shortest = longest = min(0.3 * self._refusals, _LEASE_SECONDS)
        except Exception as error:  # noqa: BLE001 - a broken record must not end a worker
            shortest = longest = 0.3
            if isinstance(error, LeaseLost):
                self._count("leases_lost_total")
            # A task stores a record a moment before the Role that goes with it.
            is_early = isinstance(error, ApiError) and error.is_permission and time.monotonic() < self._rights_due
            if not (is_early or isinstance(error, Superseded) or self._patience.bears(error)):
                self._failures += 1
                shortest = longest = min(0.5 * 2 ** min(self._failures, 10), self.LONGEST_BACKOFF)
                self.report_error(error)
        self.context.locks.release()
        self._caches.clear()
        self.context.warnings.clear()
        self.context.notes.clear()
        for action in self.context.log.take():
            verb, kind = action["verb"], action["kind"]
            self._count("actions_total", action["count"], verb=verb, kind=kind)
            self.record_event("Normal", _PAST.get(verb, f"{verb.title()}d") + kind, describe_action(action))
        return shortest, longest

    def record_event(self, kind: str, reason: str, message: str) -> None:
        _log.info("%s: %s", self.record.name if self.record else KEEPER, message)
        if self.record:
            record_event(self.context.client, self.record.owner_reference(), KEEPER, kind, reason, message)

    def _pods_of(self, cluster: str) -> PodCache:
        """From the informer, which is enough to decide whether to take the Lease. Under it they are listed afresh."""
        if cluster not in self._caches:
            self._caches[cluster] = PodCache(self.context.client, cluster)
            self._caches[cluster].pods = self._all_pods.of_cluster(cluster)
            self._caches[cluster].gone = self._all_pods.gone
        return self._caches[cluster]

    def _count(self, name: str, amount: int = 1, **labels: str) -> None:
        if self.record:
            self._metrics.count(name, amount, **{_label_of(self.record): self.record.name}, **labels)

    def close(self) -> None:
        """A cron job's clusters would otherwise fill the memory with their counters."""
        if self.record:
            self._metrics.forget(_label_of(self.record), self.record.name)

    def report_error(self, error: Exception) -> None:
        self._count("errors_total")
        self._errors += 1
        text = str(error) if isinstance(error, RayOpsError) else f"Unexpected {error!r}"
        text = Scrubber(credentials_in(self.record) if self.record else ()).scrub(text)
        # Pod names differ from try to try, so only the end tells whether it is news.
        if text[-80:] != self._last_error:
            self._last_error = text[-80:]
            self.record_event("Warning", "UpkeepFailed", text)


def _label_of(record: Record) -> str:
    return record.KIND.removeprefix("Ray").lower()

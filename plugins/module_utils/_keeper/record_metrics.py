"""Gauges of what the records hold, which therefore outlast a restart and include what tasks have done."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._common.clock import parse_time
from .._kinds.overview.past import failure_of, last_result, past_of
from .._kinds.owner.family import Family, families
from .._store.history import stored_history
from .._store.raycronjob import CronRecord
from .._store.record import Record
from .metrics import Gauge

#: A child counts towards its root, so neither a job's clusters nor a cron job's jobs add any series.
MOST_RECORDS = 500


def record_gauges(records: Iterable[Record]) -> Iterator[Gauge]:
    kept = [family for family in families(records) if family.record.has_keeper]
    # Jobs pile up, so the oldest of those are left out first.
    kept.sort(key=lambda one: (one.record.KIND != "RayJob", one.record.metadata["creationTimestamp"]), reverse=True)
    yield Gauge("records_left_out", max(len(kept) - MOST_RECORDS, 0))
    for family in kept[:MOST_RECORDS]:
        labels = {"kind": family.record.KIND, "name": family.record.name}
        yield from (gauge._replace(labels={**labels, **gauge.labels}) for gauge in _gauges(family))


def _gauges(family: Family) -> Iterator[Gauge]:
    record = family.record
    yield Gauge("record_state", 1, {"state": record.standing})
    for reason, time in {incident["reason"]: incident["time"] for incident in family.incidents()}.items():
        yield Gauge("last_incident_time_seconds", parse_time(time), {"reason": reason})
    yield from _of_jobs(family) if record.KIND in ("RayJob", "RayCronJob") else _of_changes(family)
    if isinstance(record, CronRecord):
        yield Gauge("last_success_time_seconds", parse_time(record.status.get("lastSuccessfulTime")))


def _of_jobs(family: Family) -> Iterator[Gauge]:
    past = past_of(family)
    # An attempt that is tried again is no outcome of its job.
    is_over = family.record.KIND == "RayCronJob" or family.record.standing in ("Succeeded", "Failed", "Stopped")
    if is_over and (last := last_result(past)):
        yield Gauge("last_job_end_time_seconds", parse_time(last.time), {"outcome": last.outcome, "cause": last.cause})


def _of_changes(family: Family) -> Iterator[Gauge]:
    yield Gauge("change_failed", bool(failure_of(family)))
    history = stored_history(family.record)
    # A service goes back by itself from a version that fails, if one has served before it.
    served = next((one["revision"] for one in history if one["outcome"] == "succeeded"), None)
    withdraws = family.record.KIND == "RayService" and served is not None
    back = [
        one
        for one in history
        if "rollback_to" in one or (withdraws and one["outcome"] == "failed" and one["revision"] > served)
    ]
    if back:
        yield Gauge("last_rollback_time_seconds", parse_time(back[-1]["time"]))
